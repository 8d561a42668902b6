"""An AnnData as the checked counts that scLM works on."""

from typing import NamedTuple

import anndata as ad
import numpy as np

from jcoexp._adata.columns import name_fractions
from jcoexp._adata.covariates import Covariates
from jcoexp._adata.genes import choose_genes
from jcoexp._adata.samples import Samples, read_samples
from jcoexp._adata.values import Values, not_counts, read_values, require_some, size_factors
from jcoexp.devices import Backend, processes
from jcoexp.options import SclmOptions
from jcoexp.sclm import Counts

MAX_COVARIATES = 32
"""Each is one more dimension of every gene's chain."""


class ReadCohort(NamedTuple):
    """Counts of the chosen genes, and what was found on the way to them."""

    counts: Counts
    genes: np.ndarray
    values: Values
    batches: Samples
    covariates: Covariates
    size_factors: np.ndarray | None
    priority: np.ndarray
    """A number for each cell, from its name and the seed. Samples take the cells with the lowest."""


def read_cohort(adata: ad.AnnData, settings: SclmOptions, backend: Backend) -> ReadCohort:
    """Find the datasets and the counts, and choose the genes."""
    taken = np.atleast_1d(settings.covariates or []).tolist()
    batches = read_samples(adata, settings.batch_key, "batch_key", ignore=taken)
    covariates, values = covariates_of(adata, settings), read_counts(adata, settings, backend)
    key = settings.size_factor_key
    factors = None if key is None else size_factors(adata, key, values)
    genes = choose_genes(
        adata, values, settings, batches.codes, shared=settings.method == "adaptive"
    )
    matrix = values.load(
        genes, backend.dtype, processes.own_rows(adata.n_obs), copy=False, narrow=True
    )
    counts = Counts(matrix, batches.codes, backend, covariates=covariates.standardised)
    priority = name_fractions(adata.obs_names, settings.seed)
    return ReadCohort(counts, genes, values, batches, covariates, factors, priority)


def read_counts(adata: ad.AnnData, settings: SclmOptions, backend: Backend) -> Values:
    """The counts to fit. The published method takes unlogged values as they are."""
    search = settings.method == "adaptive" and not settings.assume_counts
    values = read_values(adata, settings.layer, backend, search=search)
    if settings.method == "paper" and not (values.linear or settings.assume_counts):
        values = read_values(adata, settings.layer, backend)
    require_some(values)
    if settings.assume_counts and values.lowest >= 0:
        return values
    if not values.linear:
        raise not_counts(values, "load the raw data")
    if values.flaw and settings.method == "adaptive":
        raise not_counts(values, "pass assume_counts=True if these are counts")
    return values


def covariates_of(adata: ad.AnnData, settings: SclmOptions) -> Covariates:
    """The columns that ``settings`` name."""
    return Covariates.from_obs(adata.obs, settings.covariates, MAX_COVARIATES, "batch_key")
