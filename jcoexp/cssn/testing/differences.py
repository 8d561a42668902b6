"""Tests of every pair for a difference of correlation between two groups of cells."""

from typing import NamedTuple

import numpy as np
from scipy import special

from jcoexp.cssn.testing.groups import group_sums
from jcoexp.cssn.testing.patches import Scatter

LARGEST_CORRELATION = 0.995
MOST_PRIOR_FREEDOM = 50.0


class Difference(NamedTuple):
    """For each pair: both correlations, and the difference of their Fisher transforms."""

    correlation: np.ndarray
    reference: np.ndarray
    shift: np.ndarray
    sampling: np.ndarray
    """The variance that ``shift`` has from the cells alone."""
    scatter: np.ndarray
    """The replicates' variance, as a multiple of what the cells alone would give."""
    drift: np.ndarray
    """The variance that ``shift`` has from a small panel's total, which no replicate averages out."""


def _transformed(scatter: Scatter, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Blocks × pairs: the Fisher transform of each block of units' correlation, and its variance."""
    n_blocks = blocks.max() + 1
    correlation = np.clip(
        scatter.correlation(blocks, n_blocks), -LARGEST_CORRELATION, LARGEST_CORRELATION
    )
    variance = group_sums(scatter.departures(blocks)[1], blocks, n_blocks)
    lengths = group_sums(scatter.lengths, blocks, n_blocks) * (1 - correlation**2)
    # Where a gene does not vary its correlation is not known to be zero, but unknown.
    return np.arctanh(correlation), np.where(lengths > 1e-3, variance / (lengths + 1e-12) ** 2, 1e3)


def difference(scatter: Scatter, blocks: np.ndarray, first: np.ndarray, paired: bool) -> Difference:
    """Compare the blocks that are ``first`` with the others; each block counts alike.

    If they are ``paired``, the k-th block of either side comes from the same sample.
    """
    transform, variance = _transformed(scatter, blocks)
    sides = [(transform[side], variance[side]) for side in (first, ~first)]
    means = [values.mean(axis=0) for values, _ in sides]
    sampling = np.add(*(noise.mean(axis=0) / len(noise) for _, noise in sides))
    if paired:
        sides = [(sides[0][0] - sides[1][0], sides[0][1] + sides[1][1])]
    observed = sum(len(values) * values.var(axis=0) for values, _ in sides)
    expected = sum((len(noise) - 1) * noise.mean(axis=0) for _, noise in sides)
    own, reference = means
    ratio = np.divide(observed, expected + 1e-12)
    drift = 4 * scatter.drift  # two sides lie two deviations apart
    return Difference(np.tanh(own), np.tanh(reference), own - reference, sampling, ratio, drift)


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
        halves = np.geomspace(0.05, MOST_PRIOR_FREEDOM / 2, 200)
        excess = logged.var() - special.polygamma(1, half)
        prior_half = np.interp(-excess, -special.polygamma(1, halves), halves)
        prior_freedom = 2 * prior_half
        prior = np.exp(logged.mean() + special.digamma(prior_half) - np.log(prior_half))
    moderated = (prior_freedom * prior + freedom * found.scatter) / (prior_freedom + freedom)
    error = np.sqrt(np.maximum(moderated, 1) * found.sampling + found.drift)
    return 2 * special.stdtr(prior_freedom + freedom, -np.abs(found.shift) / error)
