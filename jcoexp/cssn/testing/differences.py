"""Tests of every pair for a difference of correlation between two groups of cells."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import special

from jcoexp.cssn.testing.scatter import PRIOR_VARIANCE, Scatter, totals
from jcoexp.devices import compiled

MAX_PRIOR_FREEDOM = 50.0


class Comparison(NamedTuple):
    """Two sides, in blocks. A block is one side's cells in one sample."""

    blocks: np.ndarray
    """Each cell's or unit's block, or −1. If paired, either side's k-th is of the same sample."""
    first: np.ndarray
    """Whether each block is of the group, and not of its reference."""
    replicates: str
    """paired samples, samples, cells or none."""

    @property
    def sides(self) -> np.ndarray:
        """0 for a cell of the group, 1 for one of the reference, and −1 for any other."""
        return np.where(self.blocks < 0, -1, ~self.first[self.blocks])

    @property
    def paired(self) -> bool:
        return self.replicates == "paired samples"


class Difference(NamedTuple):
    """For each pair: both correlations, and their difference."""

    correlation: np.ndarray
    reference: np.ndarray
    shift: np.ndarray
    sampling: np.ndarray
    """The variance that ``shift`` has from the cells alone."""
    scatter: np.ndarray
    """The replicates' variance, as a multiple of what the cells alone would give."""
    drift: np.ndarray
    """The variance that ``shift`` has from errors of the model, which no replicate averages out."""


@compiled
def difference(
    scatter: Scatter,
    blocks: Int[Array, " units"],
    sides: Float[Array, "2 units"],
    replicates: Int[Array, " units"],
    regions: Bool[Array, ""],
) -> tuple[Array, ...]:
    """The fields of a `Difference` between two ``sides``, which mark blocks of units.

    Each block counts alike. ``replicates`` has each block's sample, which paired blocks share.
    Trends differ between ``regions`` of a sample; between whole samples they add to the scatter.
    """
    shares = sides / sides.sum(axis=1, keepdims=True)
    correlation = scatter.correlation(blocks)
    own, reference = shares @ correlation
    variance = scatter.departures(blocks, (own + reference)[None] / 2)[1]
    # Where a gene does not vary its correlation is not known to be zero, but unknown.
    variance = (totals(variance, blocks) + 1e-9) / (totals(scatter.exposure, blocks) ** 2 + 1e-12)
    variance = jnp.minimum(variance, PRIOR_VARIANCE)
    signs = (sides[0] - sides[1])[:, None]
    residual = signs * (correlation - sides.T @ jnp.stack([own, reference]))
    observed = (totals(residual, replicates) ** 2).sum(axis=0)
    expected = (sides - shares).sum(axis=0) @ variance
    sampling = (shares**2).sum(axis=0) @ variance
    # Two sides lie two deviations apart.
    drift = 4 * (scatter.drift + scatter.contamination + regions * scatter.trend)
    ratio = (sampling < 1) * observed / (expected + 1e-12)  # an unknown pair informs no prior
    return own, reference, own - reference, sampling, ratio, drift


def p_of_cells(found: Difference) -> np.ndarray:
    """Two-sided p-values with the cells as the replicates."""
    return 2 * special.ndtr(-np.abs(found.shift) / np.sqrt(found.sampling + found.drift))


def p_of_samples(found: Difference, freedom: int) -> np.ndarray:
    """Two-sided p-values of the moderated t (Smyth, 2004), with the samples as the replicates.

    Each pair's variance among samples is shrunk towards that of all pairs, as far as they agree,
    and is never below what the cells alone give.
    """
    informative = found.scatter[found.scatter > 1e-4]
    prior_freedom, prior = 0.0, 1.0
    if len(informative) >= 20:
        half = freedom / 2
        logged = np.log(informative) - special.digamma(half) + np.log(half)
        halves = np.geomspace(0.05, MAX_PRIOR_FREEDOM / 2, 200)
        excess = logged.var() - special.polygamma(1, half)
        prior_half = np.interp(-excess, -special.polygamma(1, halves), halves)
        prior_freedom = 2 * prior_half
        prior = np.exp(logged.mean() + special.digamma(prior_half) - np.log(prior_half))
    moderated = (prior_freedom * prior + freedom * found.scatter) / (prior_freedom + freedom)
    error = np.sqrt(np.maximum(moderated, 1) * found.sampling + found.drift)
    return 2 * special.stdtr(prior_freedom + freedom, -np.abs(found.shift) / error)
