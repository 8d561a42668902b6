"""The methods that scLM is compared with: ``jx.tl.wgcna_modules`` and ``jx.tl.csn_modules``."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

from jcoexp import baselines
from jcoexp._adata.dense_values import Dense, dense_values
from jcoexp._adata.samples import read_samples
from jcoexp.options import takes
from jcoexp.options.baselines import CsnModuleOptions, TreeOptions, WgcnaModuleOptions
from jcoexp.progress import backend_for
from jcoexp.tl.networks.baselines import boxed


@takes(WgcnaModuleOptions)
def wgcna_modules(adata: ad.AnnData, **options: Any) -> pd.Series:
    """Each gene's branch of the tree of topological overlaps; missing for a gene in none."""
    settings = WgcnaModuleOptions.parse(options)
    data = _corrected(adata, settings)
    correlation = data.correlation()
    power = settings.power or baselines.soft_power(correlation, signed=settings.signed)
    with backend_for(settings).active():
        adjacent = baselines.adjacency(correlation, power, signed=settings.signed)
        overlap = np.asarray(baselines.topological_overlap(adjacent))
    return _modules(adata, data, overlap, settings)


@takes(CsnModuleOptions)
def csn_modules(adata: ad.AnnData, **options: Any) -> pd.Series:
    """Each gene's branch of the tree of CSN's edge frequencies; missing for a gene in none."""
    settings = CsnModuleOptions.parse(options)
    data = _corrected(adata, settings)
    frequency = boxed(adata, data, np.zeros(adata.n_obs, int), settings).edge_frequency()
    return _modules(adata, data, squareform(frequency["all"]), settings)


def _corrected(adata: ad.AnnData, settings: TreeOptions) -> Dense:
    data = dense_values(adata, settings)
    key = None if settings.correction == "none" else settings.batch_key
    batches = read_samples(adata, key, "batch_key").codes
    if not batches.any():
        return data
    return data._replace(values=baselines.mutual_neighbours(data.values, batches))


def _modules(adata: ad.AnnData, data: Dense, similarity: Any, settings: TreeOptions) -> pd.Series:
    codes = np.full(adata.n_vars, -1)
    codes[data.genes] = baselines.tree_modules(similarity, settings.n_modules, settings.least_size)
    names = [f"M{number + 1}" for number in range(codes.max() + 1)]
    return pd.Series(pd.Categorical.from_codes(codes, names), adata.var_names, name="module")
