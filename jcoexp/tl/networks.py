"""``jx.tl.cssn``."""

from dataclasses import replace
from typing import Any, NamedTuple

import anndata as ad
import numpy as np

from jcoexp.cssn import (
    PRIORS,
    Expression,
    FactoredNetworks,
    Neighbourhoods,
    Tissue,
    calibration,
    fit,
)
from jcoexp.devices import Backend, Matrix, in_memory, require_memory
from jcoexp.errors import InputError
from jcoexp.io.columns import Labels, labels, name_fractions, numbers, require_key
from jcoexp.io.matrices import Linked
from jcoexp.io.progress import backend_for
from jcoexp.io.record import new_record, require_free, store
from jcoexp.io.stored_networks import network_slots
from jcoexp.options import CssnOptions, Part, takes
from jcoexp.tl.genes import choose_genes
from jcoexp.tl.normalization import NAMES, normalization, normalized
from jcoexp.tl.slices import read_neighbourhoods, read_slices
from jcoexp.tl.values import read_values

PAPER_THRESHOLD = 0.1
GENE_LIMIT, GENE_FALLBACK = 6000, 500
"""The largest targeted panels pass whole. Of a transcriptome the paper kept 500 genes."""
SAMPLE_SEED = 2**31
"""Orders the cells of the fit's own samples. No user's seed is as large, so none splits alike."""
MOST_GENES = np.iinfo(np.int16).max


@takes(CssnOptions)
def cssn(adata: ad.AnnData, *, copy: bool = False, **options: Any) -> ad.AnnData | None:
    """Give every cell its own gene network (Yu and Luo, 2021).

    Expression x̃ᵢ, standardised within types, is N(0, Σᵢ). Σᵢ has an inverse-Wishart prior whose
    mean is Σₖ ωᵢₖ Cₖ. Under ``method="paper"`` the Cₖ are the types' covariances, and ωᵢ their
    shares of the cell's neighbours. By default both are learned, from how the products x̃_g x̃_h
    change with a cell's type, its neighbours' types and its place.
    An edge is a correlation of the posterior mean that exceeds the threshold in size.

    Parameters
    ----------
    adata
        Cells × genes, with coordinates and cell types.
    copy
        Return a copy that holds the result, and leave ``adata`` as it is.
    **options
        The fields of `jcoexp.options.CssnOptions`.

    Returns
    -------
    The result stays factored; query it with ``jx.get.networks(adata)``. It is stored in
    ``uns["cssn"]``, ``var["cssn_gene"]``, ``obsm["cssn_cells"]``, ``obsm["cssn_weights"]`` and
    ``obsm["cssn_values"]``. The last is a copy of the analysed values; those of a backed file
    are not copied, but checked whenever they are read.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.paper_tissue(n_cells=200, n_genes=20)
    >>> jx.tl.cssn(adata)
    >>> jx.get.networks(adata).degree().shape
    (200, 20)
    """
    settings = CssnOptions.parse(options)
    require_free(adata, settings.key_added, "cssn", copy)
    fitted = fit_networks(adata, settings, backend_for(settings))
    result = store(adata, network_slots(adata, settings.key_added, *fitted), copy)
    return result if copy else None


class Fitted(NamedTuple):
    """A result that is not stored yet."""

    genes: np.ndarray
    networks: FactoredNetworks
    neighbourhoods: Neighbourhoods
    record: dict[str, Any]


def fit_networks(
    adata: ad.AnnData, settings: CssnOptions, backend: Backend, hidden: np.ndarray | None = None
) -> Fitted:
    """Check the input and fit it, without the values of the ``hidden`` cells."""
    adaptive = settings.method == "adaptive"
    built_in = PRIORS if adaptive else PRIORS | {"auto": PRIORS["neighbourhood"]}
    prior = Part.resolve(settings.prior, built_in, "prior")
    types = _types(adata, settings.cell_type_key)
    coordinates, slices = read_slices(adata, settings)
    sizes = calibration.SIZES if settings.m_info == "auto" else [settings.m_info]
    candidates = [read_neighbourhoods(adata, settings, coordinates, slices, m) for m in sizes]
    nu = numbers(adata.obs, settings.nu, "nu") if isinstance(settings.nu, str) else settings.nu
    values = read_values(adata, settings.layer, backend)
    kind = normalization(values, settings)
    genes = choose_genes(
        adata, values, settings, slices.codes, limit=GENE_LIMIT, fallback=GENE_FALLBACK
    )
    _require_room(adata.n_obs, len(genes), len(types.names), backend.dtype, adaptive)

    source: Matrix = Linked(values.matrix, genes)
    if in_memory(values.matrix):
        source = values.load(genes, backend.dtype, slice(None), copy=True)
    draw = name_fractions(adata.obs_names, SAMPLE_SEED)
    expression = normalized(
        Expression(source, types.codes, hidden=hidden),
        kind,
        adata=adata,
        values=values,
        genes=genes,
        slices=slices.codes,
        draw=draw,
        settings=settings,
        backend=backend,
    )
    tissue = Tissue.of(expression, candidates[0], backend, draw)
    if len(candidates) > 1:
        tissue = replace(tissue, neighbourhoods=calibration.best_of(candidates, tissue))
    networks, threshold = fit(tissue, nu=nu, prior=prior), settings.threshold
    if adaptive and nu is None:
        networks = calibration.with_learned_strength(networks, tissue)
    if threshold is None:
        threshold = (
            calibration.threshold_at(settings.fdr, networks, tissue)
            if adaptive
            else PAPER_THRESHOLD
        )

    record = new_record(
        "cssn",
        settings,
        threshold=threshold,
        normalization=NAMES[kind],
        types=np.array(types.names, object),
        slices=np.array(slices.names, object),
    )
    return Fitted(genes, networks, tissue.neighbourhoods, record)


def _types(adata: ad.AnnData, key: str | None) -> Labels:
    if key is None:
        return Labels(np.zeros(adata.n_obs, np.int32), ["all"])
    remedy = "Pass the right name as cell_type_key, or cell_type_key=None if there are no labels."
    require_key(adata.obs, key, "cell_type_key", "adata.obs", remedy)
    return labels(adata.obs, key, "cell_type_key")


def _require_room(
    n_cells: int, n_genes: int, n_types: int, dtype: np.dtype, adaptive: bool
) -> None:
    if n_genes > MOST_GENES:
        raise InputError(f"CSSN takes at most {MOST_GENES:,} genes. Pass genes or n_top_genes.")
    require_memory(
        dtype.itemsize * (n_types * (n_genes**2 + n_cells) + (32 if adaptive else 8) * n_genes**2),
        f"Networks of {n_genes:,} genes in {n_types:,} cell types",
        "Pass genes or n_top_genes, or a cell_type_key with fewer types.",
    )
