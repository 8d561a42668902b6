"""The methods that scLM is compared with."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import special
from scipy.spatial.distance import squareform

from jcoexp import baselines
from jcoexp._adata.cohorts import read_cohort
from jcoexp._adata.dense_values import LogValues, dense_values
from jcoexp._adata.samples import read_samples
from jcoexp.devices import require_memory
from jcoexp.errors import InputError
from jcoexp.get import Programs
from jcoexp.options import SclmOptions, takes
from jcoexp.options.baselines import (
    CsnModuleOptions,
    LtmgModuleOptions,
    TreeOptions,
    WgcnaModuleOptions,
)
from jcoexp.progress import backend_for
from jcoexp.sclm.adaptive import MAX_LATENT
from jcoexp.sclm.inference.initial import varimax
from jcoexp.sclm.programs import count_programs, support
from jcoexp.sclm.residuals import Residuals
from jcoexp.sclm.spectrum import spectrum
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


@takes(LtmgModuleOptions)
def ltmg_modules(adata: ad.AnnData, **options: Any) -> pd.Series:
    """Each gene's branch of the tree of shared states of expression (Wan et al., 2019).

    The states are those of each gene's left-truncated Gaussian mixture. The authors then bicluster
    them with QUBIC. Here genes are clustered by the correlation of their states over all cells, so
    modules do not overlap and have no cells of their own.
    """
    settings = LtmgModuleOptions.parse(options)
    data = dense_values(adata, settings)
    if data.values.min() < 0:
        raise InputError("LTMG needs counts, or their logarithms with the zeros kept.")
    with backend_for(settings).active():
        states = baselines.expression_states(np.expm1(data.values))[1]
    return _modules(adata, data, data._replace(values=1.0 * states).correlation(), settings)


@takes(SclmOptions)
def pca_programs(adata: ad.AnnData, **options: Any) -> Programs:
    """Varimax of the principal axes of Pearson residuals: where ``jx.tl.sclm`` starts, with no fit.

    The loadings are correlations, and the usages have unit variance. Nothing is stored.
    """
    settings = SclmOptions.parse(options)
    read = read_cohort(adata, settings, backend := backend_for(settings))
    subject = f"Dense residuals of {adata.n_obs:,} cells × {len(read.genes):,} genes"
    require_memory(32 * adata.n_obs * len(read.genes), subject, "Pass fewer cells or genes.")
    residuals = Residuals.from_counts(
        read.counts.subset(np.ones(adata.n_obs, bool)), read.size_factors
    )
    found = spectrum(residuals.values, settings.n_latent or MAX_LATENT)
    count = settings.n_latent or count_programs(found, residuals.n_effective)
    loadings = (found.axes * np.sqrt(found.eigenvalues))[:, :count]
    with backend.active():
        loadings = np.asarray(varimax(backend.on_first(loadings))) if count else loadings
    usage = residuals.values @ np.linalg.pinv(loadings).T / np.sqrt(residuals.weight)[:, None]
    names, sd = [f"P{k + 1}" for k in range(count)], 0 * loadings + residuals.n_effective**-0.5
    by_gene = loadings, sd, special.erf(np.abs(loadings) / sd / np.sqrt(2))
    z = loadings / (residuals.slope[:, None] + 1e-30)
    tables = [pd.DataFrame(each, adata.var_names[read.genes], names) for each in by_gene]
    shares = support(z, residuals, len(read.batches.names))
    tables += [
        pd.DataFrame(usage, adata.obs_names, names),
        pd.DataFrame(shares, names, read.batches.names),
    ]
    return Programs(*tables)


def _corrected(adata: ad.AnnData, settings: TreeOptions) -> LogValues:
    data = dense_values(adata, settings)
    key = None if settings.correction == "none" else settings.batch_key
    batches = read_samples(adata, key, "batch_key").codes
    if not batches.any():
        return data
    return data._replace(values=baselines.mutual_neighbours(data.values, batches))


def _modules(
    adata: ad.AnnData, data: LogValues, similarity: Any, settings: TreeOptions
) -> pd.Series:
    codes = np.full(adata.n_vars, -1)
    codes[data.genes] = baselines.tree_modules(similarity, settings.n_modules, settings.least_size)
    names = [f"M{number + 1}" for number in range(codes.max() + 1)]
    return pd.Series(pd.Categorical.from_codes(codes, names), adata.var_names, name="module")
