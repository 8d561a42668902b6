"""An AnnData as the pytree that a pure estimator takes."""

from dataclasses import replace
from typing import Any

import anndata as ad
import jax

from jcoexp._adata.cohorts import read_cohort
from jcoexp._adata.tissues import read_tissue
from jcoexp.cssn import Tissue
from jcoexp.devices import Backend, dense, require_memory
from jcoexp.errors import InputError
from jcoexp.options import CssnOptions, DeviceOptions, SclmOptions, takes
from jcoexp.progress import backend_for
from jcoexp.sclm import Cohort
from jcoexp.sclm.start import sampled_start


@takes(CssnOptions)
def cssn_data(adata: ad.AnnData, **options: Any) -> Tissue:
    """The argument of ``jx.cssn.estimate``, on the device. Its ``values`` are cells × genes, dense.

    They are normalised and standardised within types as ``jx.tl.cssn`` would with these options.
    """
    settings = CssnOptions.parse(options)
    backend = _backend(settings)
    tissue = read_tissue(adata, settings, backend).tissue
    n_cells, n_genes = tissue.values.shape
    subject = f"Dense values of {n_cells:,} cells × {n_genes:,} genes"
    require_memory(24 * n_cells * n_genes, subject, "Pass fewer cells or genes, or use jx.tl.cssn.")
    values: Any = tissue.values[:]
    with backend.active():
        return jax.device_put(backend.cast(replace(tissue, values=values)))


@takes(SclmOptions)
def sclm_data(adata: ad.AnnData, **options: Any) -> Cohort:
    """The data of ``jx.sclm.em``, on the device. Its ``counts`` are cells × genes, dense.

    Counts, genes, datasets and covariates are found as ``jx.tl.sclm`` would with these options.
    """
    settings = SclmOptions.parse(options)
    backend = _backend(settings)
    read = read_cohort(adata, settings, backend)
    counts, given = read.counts, (read.priority, read.size_factors)
    subject = f"Dense counts of {counts.n_cells:,} cells × {counts.n_genes:,} genes"
    remedy = "Pass fewer cells or genes, or use jx.tl.sclm."
    require_memory(12 * counts.n_cells * counts.n_genes, subject, remedy)
    starts = {
        method: sampled_start(counts, settings.replace(method=method), *given)
        for method in ("adaptive", "paper")
    }
    values = backend.on_first(counts.gathered(dense(counts.matrix, backend.dtype)))
    return replace(counts.cohort(starts, read.size_factors), counts=values)


def _backend(settings: DeviceOptions) -> Backend:
    """The caller's own JAX code gets these arrays, so it must be able to hold their type."""
    if settings.precision == "float64" and not jax.enable_x64.value:
        raise InputError(
            "precision='float64' needs jax.config.update('jax_enable_x64', True) here."
        )
    return backend_for(settings)
