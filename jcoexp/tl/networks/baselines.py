"""The methods that CSSN is compared with: ``jx.tl.cts``, ``jx.tl.wgcna`` and ``jx.tl.csn``."""

from functools import partial
from typing import Any

import anndata as ad
import numpy as np

from jcoexp import baselines, get
from jcoexp._adata.columns import labels
from jcoexp._adata.dense_values import Dense, dense_values
from jcoexp.errors import InputError
from jcoexp.options import DeviceOptions, takes
from jcoexp.options.baselines import BoxOptions, CsnOptions, CtsOptions, WgcnaOptions
from jcoexp.tl.networks.fit import cssn

CERTAIN = 1e30
"""A ν at which the cell's own values add nothing to the prior, in either precision."""
MOST_COMPARISONS = 2e14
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


def boxed(adata: ad.AnnData, data: Dense, groups: np.ndarray, settings: BoxOptions) -> get.Networks:
    """CSN of values that are ready."""
    if float(data.values.size) ** 2 > MOST_COMPARISONS:
        raise InputError(
            f"CSN compares every cell with every other, and takes at most {MOST_COMPARISONS**0.5:,.0f} "
            f"cells × genes; found {data.values.size:,}. Pass fewer cells, genes or n_top_genes."
        )
    boxes = baselines.Boxes.of(data.values, groups, settings.box)
    device = {name: getattr(settings, name) for name in DeviceOptions.model_fields}
    return get.scored(adata, boxes, 1 - settings.alpha, genes=data.genes, **device)
