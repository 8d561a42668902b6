"""An AnnData as the pytree that a pure estimator takes."""

from dataclasses import replace
from typing import Any

import anndata as ad
import jax

from jcoexp._adata.tissues import read_tissue
from jcoexp.cssn import Tissue
from jcoexp.devices import require_memory
from jcoexp.options import CssnOptions, takes
from jcoexp.progress import backend_for


@takes(CssnOptions)
def cssn_data(adata: ad.AnnData, **options: Any) -> Tissue:
    """The argument of ``jx.cssn.estimate``, on the device. Its ``values`` are cells × genes, dense.

    They are normalised and standardised within types as ``jx.tl.cssn`` would with these options.
    """
    settings = CssnOptions.parse(options)
    backend = backend_for(settings)
    tissue = read_tissue(adata, settings, backend).tissue
    n_cells, n_genes = tissue.values.shape
    subject = f"Dense values of {n_cells:,} cells × {n_genes:,} genes"
    require_memory(24 * n_cells * n_genes, subject, "Pass fewer cells or genes, or use jx.tl.cssn.")
    with backend.active():
        return jax.device_put(backend.cast(replace(tissue, values=tissue.values[:])))
