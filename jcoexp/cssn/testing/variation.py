"""A test of every pair for a change of correlation across types, niches and space."""

from typing import NamedTuple

import numpy as np
from scipy import special

from jcoexp.cssn.neighbours import Neighbourhoods
from jcoexp.cssn.testing import features
from jcoexp.cssn.testing.groups import group_means, group_sums
from jcoexp.cssn.testing.patches import Scatter, Units
from jcoexp.cssn.tissue import Tissue
from jcoexp.devices import spans

MOST_NICHES, MOST_WAVES, MOST_TYPE_WAVES = 8, 9, 8
"""Each feature costs the test a degree of freedom, so it takes fewer than the prior does."""


class Contrast(NamedTuple):
    """A test of whether some features explain the units' departures from their groups."""

    groups: np.ndarray
    basis: np.ndarray
    """Units × features, orthonormal."""
    overlap: np.ndarray
    """Units × units: the squares of the projection onto the basis."""

    @classmethod
    def of(cls, design: np.ndarray, groups: np.ndarray, freedom: np.ndarray) -> "Contrast":
        groups = np.unique(groups, return_inverse=True)[1]
        weight = freedom[:, None]
        design = design - group_means(weight * design, groups) / group_means(weight, groups)
        left, size, _ = np.linalg.svd(np.sqrt(weight / weight.sum()) * design, full_matrices=False)
        basis = left[:, size > 1e-3].astype(np.float32)
        return cls(groups, basis, (basis @ basis.T) ** 2)

    def __call__(self, scatter: Scatter) -> np.ndarray:
        """Each pair's effect and p-value; NaN if there is nothing to test.

        Q is the squared length of the departures' projection. It is compared with the scaled χ²
        that has its mean and variance (Satterthwaite, 1946). The effect is the standard deviation
        of the correlation that the features explain beyond chance.
        """
        if not self.basis.size:
            return np.full((2, scatter.products.shape[1]), np.nan)
        departure, variance = scatter.departures(self.groups)
        variance /= scatter.freedom
        explained = ((self.basis.T @ (departure / np.sqrt(scatter.freedom))) ** 2).sum(axis=0)
        mean = ((self.basis**2).sum(axis=1) @ variance).astype(np.float64) + 1e-9
        half_variance = np.einsum("up,up->p", self.overlap @ variance, variance) + np.float64(1e-18)
        spread = (scatter.lengths**2 / scatter.freedom).sum(axis=0) + 1e-9
        drift = scatter.drift * spread  # counted as one more direction of noise
        half_variance += drift * (drift + 2 * half_variance / mean)
        null = mean + drift
        p = special.chdtrc(null**2 / half_variance, explained * null / half_variance)
        return np.array([np.sqrt(np.maximum(explained - mean, 0) / spread), p])


def contrasts(
    tissue: Tissue, around: Neighbourhoods, sample: np.ndarray, units: Units
) -> dict[str, list[Contrast]]:
    """Types within slices; then niches, and space, within each type of each slice.

    Space has two tests: of a gradient, which has more power if there is one, and of any pattern.
    """
    types = np.asarray(tissue.types)
    groups, n_units = features.type_slices(types, around.slices), len(units.freedom)
    gradient, waves = (
        features.fields(around, around.slices, sample, most * len(around.radius))
        for most in (2, MOST_WAVES)
    )
    niches = []
    if types.any():
        waves += features.fields(around, groups, sample, MOST_TYPE_WAVES)
        niches.append(features.niches(np.asarray(tissue.composition()), sample, MOST_NICHES))

    def of_units(blocks: list[features.Block]) -> np.ndarray:
        design, share = features.joined(blocks), 1 / np.bincount(units.unit)[units.unit]
        means = np.zeros((n_units, design.width))
        for part in spans(len(share), 2**15):
            means += group_sums(
                design.of(units.cells[part]), units.unit[part], n_units, share[part]
            )
        return means

    indicators = np.eye(types.max() + 1)[units.label(types)]
    slices, within = units.label(around.slices), units.label(groups)
    return {
        "type": [Contrast.of(indicators, slices, units.freedom)],
        "niche": [Contrast.of(of_units(niches), within, units.freedom)],
        "space": [Contrast.of(of_units(each), within, units.freedom) for each in (gradient, waves)],
    }


def simes(p: np.ndarray) -> np.ndarray:
    """One p-value from each column of ``tests × pairs``, which holds under positive dependence."""
    ranks = np.arange(1, len(p) + 1)[:, None]
    return (np.sort(p, axis=0) * len(p) / ranks).min(axis=0)
