"""The methods that CSSN is compared with."""

from functools import partial
from typing import Any

import anndata as ad
import numpy as np
from scipy import special

from jcoexp import baselines, get
from jcoexp._adata.columns import labels
from jcoexp._adata.dense_values import LogValues, dense_values
from jcoexp._adata.genes import choose_genes
from jcoexp._adata.tissues import read_types
from jcoexp._adata.values import not_counts, read_values, size_factors
from jcoexp.devices import bucket, dense, pad_rows, read_rows, require_memory
from jcoexp.errors import InputError
from jcoexp.options import DeviceOptions, takes
from jcoexp.options.baselines import BoxOptions, CsCoreOptions, CsnOptions, CtsOptions, WgcnaOptions
from jcoexp.pairs import Dense
from jcoexp.progress import backend_for
from jcoexp.tl.networks.fit import cssn
from jcoexp.tl.significance import fdr_bh

CERTAIN = 1e30
"""A ν at which the cell's own values add nothing to the prior, in either precision."""
MAX_COMPARISONS = 2e14
"""CSN makes (cells × genes)² of them; this many take minutes on two cores."""


@takes(CtsOptions)
def cts(adata: ad.AnnData, *, copy: bool = False, **options: Any) -> ad.AnnData | None:
    """Give each cell the Pearson correlations of its type.

    Query the result with ``jx.get.networks(adata, "cts")``.
    """
    return _by_type(adata, baselines.own_type, dict(CtsOptions.parse(options)), copy)


@takes(WgcnaOptions)
def wgcna(adata: ad.AnnData, *, copy: bool = False, **options: Any) -> ad.AnnData | None:
    """Give each cell the unsigned topological overlap of its type (Zhang and Horvath, 2005).

    Query the result with ``jx.get.networks(adata, "wgcna")``, whose ``correlation`` is the overlap.
    """
    settings = dict(WgcnaOptions.parse(options))
    prior = partial(baselines.type_overlap, power=settings.pop("power"))
    return _by_type(adata, prior, settings, copy)


def _by_type(adata: ad.AnnData, prior: Any, settings: dict[str, Any], copy: bool) -> Any:
    one_slice = settings["sample_key"] is None
    return cssn(
        adata, method="paper", prior=prior, nu=CERTAIN, one_slice=one_slice, copy=copy, **settings
    )


@takes(CsnOptions)
def csn(adata: ad.AnnData, **options: Any) -> get.Networks:
    """Cell-specific networks from the overlap of boxes of similar cells (Dai et al., 2019).

    With boxes of n_x and n_y of the n cells, and n_xy in both, the statistic is
    √(n − 1) (n n_xy − n_x n_y) / √(n_x n_y (n − n_x)(n − n_y)). Raw counts are normalised first.

    Returns
    -------
    Networks whose ``correlation`` is 1 − p. Nothing is stored in ``adata``.
    """
    settings = CsnOptions.parse(options)
    groups = np.zeros(adata.n_obs, int)
    if settings.groupby is not None:
        groups = labels(adata.obs, settings.groupby, "groupby").codes
    return boxed(adata, dense_values(adata, settings), groups, settings)


@takes(CsCoreOptions)
def cscore(adata: ad.AnnData, **options: Any) -> get.Networks:
    """Give each cell the CS-CORE correlations of its type, from counts (Su et al., 2023).

    Returns
    -------
    Networks whose edges are the significant pairs. Nothing is stored in ``adata``.
    """
    settings = CsCoreOptions.parse(options)
    backend, types = backend_for(settings), read_types(adata, settings.cell_type_key).codes
    values = read_values(adata, settings.layer, backend)
    if values.flaw:
        raise not_counts(values, "load the raw data")
    genes = choose_genes(adata, values, settings, np.zeros(adata.n_obs, np.int32))
    key, n_genes = settings.size_factor_key, len(genes)
    depth = values.totals if key is None else size_factors(adata, key, values)
    n_bytes = 8 * n_genes * ((types.max() + 8) * n_genes + 8 * np.bincount(types).max())
    require_memory(n_bytes, f"CS-CORE of {n_genes:,} genes", "Pass fewer cells or genes.")
    scores, pairs = (
        np.zeros((types.max() + 1, n_genes, n_genes), backend.dtype),
        np.triu_indices(n_genes, 1),
    )
    for kind, score in enumerate(scores):
        cells = np.flatnonzero(types == kind)
        given = dense(read_rows(values.matrix, cells, genes), backend.dtype), depth[cells]
        with backend.active():
            size = bucket(max(len(cells), 256))
            found = baselines.cs_core(*backend.cast([pad_rows(each, size) for each in given]))
        correlation, z = (np.nan_to_num(np.asarray(each)[pairs]) for each in found)
        kept = fdr_bh(2 * special.ndtr(-np.abs(z))) <= settings.fdr
        score[pairs] = score.T[pairs] = correlation * kept
    device = {name: getattr(settings, name) for name in DeviceOptions.model_fields}
    return get.scored(adata, Dense(scores, types), 0.0, genes=genes, **device)


def boxed(
    adata: ad.AnnData, data: LogValues, groups: np.ndarray, settings: BoxOptions
) -> get.Networks:
    """CSN of values that are ready."""
    if float(data.values.size) ** 2 > MAX_COMPARISONS:
        raise InputError(
            f"CSN compares every cell with every other, and takes at most {MAX_COMPARISONS**0.5:,.0f} "
            f"cells × genes; found {data.values.size:,}. Pass fewer cells, genes or n_top_genes."
        )
    boxes = baselines.Boxes.from_values(data.values, groups, settings.box)
    device = {name: getattr(settings, name) for name in DeviceOptions.model_fields}
    return get.scored(adata, boxes, 1 - settings.alpha, genes=data.genes, **device)
