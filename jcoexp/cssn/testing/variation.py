"""A test of every pair for a change of correlation across types, niches and space."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import special

from jcoexp.cssn.neighbours import Neighbourhoods
from jcoexp.cssn.testing import features
from jcoexp.cssn.testing.groups import group_sums
from jcoexp.cssn.testing.scatter import Scatter, Units, totals
from jcoexp.cssn.tissue import Tissue
from jcoexp.devices import bucket, compiled, spans

MAX_NICHES, MAX_WAVES, MAX_TYPE_WAVES = 8, 9, 8
"""Each feature costs the test a degree of freedom, so it takes fewer than the prior does."""


class Design(NamedTuple):
    """The units' labels, and the features that may explain their departures from their groups."""

    types: Int[Array, " units"]
    slices: Int[Array, " units"]
    groups: Int[Array, " units"]
    """Types within slices."""
    type_freedom: Float[Array, ""]
    bases: Float[Array, "3 units features"]
    """The bases for niches, gradients and waves. Each is orthonormal, and padded with zeros."""

    @classmethod
    def from_tissue(
        cls, tissue: Tissue, around: Neighbourhoods, sample: np.ndarray, units: Units
    ) -> "Design":
        """Space has two tests: of a gradient, which has more power if there is one, and of any pattern."""
        types, freedom, unit = np.asarray(tissue.types), units.freedom, units.blocks.groups
        gradient, waves = (
            features.fields(around, around.slices, sample, most * len(around.radius))
            for most in (2, MAX_WAVES)
        )
        niches = []
        if types.any():
            waves += features.fields(around, units.groups, sample, MAX_TYPE_WAVES)
            niches.append(features.niches(np.asarray(tissue.composition()), sample, MAX_NICHES))

        def of_units(block: features.Block) -> np.ndarray:
            sums = np.zeros((len(freedom), block.width))
            for part in spans(len(unit), 2**15):
                values = block.of(np.arange(part.start, part.stop))
                sums += group_sums(values, unit[part], len(freedom), units.kept[part])
            return sums / (freedom[:, None] + 1e-12)

        own, slices, groups = map(units.numbered, (types, around.slices, units.groups))
        bases = [
            _basis(of_units(features.joined(each)), groups, freedom)
            for each in (niches, gradient, waves)
        ]
        width = bucket(max(32, *(basis.shape[1] for basis in bases)))
        padded = np.array([np.pad(each, ((0, 0), (0, width - each.shape[1]))) for each in bases])
        rank = _basis(np.eye(own.max() + 1)[own], slices, freedom).shape[1]
        return cls(own, slices, groups, np.float64(rank), padded)  # type: ignore[arg-type]

    @property
    def possible(self) -> np.ndarray:
        """Whether there is anything to compare, for types, niches, gradients and waves."""
        return np.append(self.type_freedom > 0, self.bases.any(axis=(1, 2)))


def _basis(design: np.ndarray, groups: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Units × directions: an orthonormal basis of what ``design`` varies by within groups."""
    groups = groups + 1
    sums = group_sums(design, groups, groups.max() + 1, freedom)
    centred = design - (sums / (np.bincount(groups, freedom)[:, None] + 1e-12))[groups]
    weight = np.sqrt(freedom / freedom.sum())[:, None]
    left, size, _ = np.linalg.svd(weight * centred, full_matrices=False)
    return left[:, size > 1e-3]


@compiled
def variation(scatter: Scatter, design: Design) -> tuple[Array, Float[Array, "4 5 pairs"]]:
    """Each pair's correlation, and for each test the arguments of `effect_and_p`."""
    slices, groups = design.slices, design.groups
    overall = scatter.correlation(jnp.minimum(groups, 0))[0]

    # Cochran's Q of the types, each measured from the weighted mean of its slices.
    variance = scatter.departures(slices, scatter.correlation(slices)[slices])[1]
    weight = (totals(scatter.exposure, groups) / (totals(variance, groups) + 1e-12))[groups]
    score, information = weight * scatter.products, weight * scatter.exposure
    score -= information * (totals(score, slices) / (totals(information, slices) + 1e-12))[slices]
    score, information = totals(score, design.types), totals(information, design.types)
    n_known = (information > 1e-6).sum(axis=0, dtype=score.dtype)
    freedom = jnp.clip(n_known - 1, 0, design.type_freedom)
    explained = (score**2 / (information + 1e-6)).sum(axis=0)
    drift = scatter.drift + scatter.trend
    tests = [(explained, freedom, freedom, information.sum(axis=0), drift + scatter.contamination)]

    # The squared length of the departures' projection. Each group's are scaled to its own noise.
    departure, variance = scatter.departures(groups, scatter.correlation(groups)[groups])
    usual = totals(variance, groups) / (totals(scatter.freedom, groups) + 1e-12)
    scale = (groups >= 0)[:, None] / (scatter.freedom * usual[groups] + 1e-12)
    departure, variance = departure * jnp.sqrt(scale), variance * scale
    information = (scatter.exposure**2 * scale).sum(axis=0)
    # A type has one model of contamination, whose error varies less within it: half as much.
    within = drift + scatter.contamination / 4
    for basis in design.bases:
        explained, mean = (
            ((basis.T @ departure) ** 2).sum(axis=0),
            (basis**2).sum(axis=1) @ variance,
        )
        # Fused with the sum, this product gives results that differ from run to run (JAX 0.12, CPU).
        overlap = jax.lax.optimization_barrier((basis @ basis.T) ** 2 @ variance)
        half_variance = (overlap * variance).sum(axis=0)
        tests.append((explained, mean, half_variance, information, within))
    return overall, jnp.array(tests)


def effect_and_p(
    explained: np.ndarray,
    mean: np.ndarray,
    half_variance: np.ndarray,
    information: np.ndarray,
    drift: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Compare a sum of squares with the scaled χ² of its null mean and variance (Satterthwaite, 1946).

    The effect is the standard deviation of the correlation that is explained beyond chance.
    """
    drift = drift * information  # counted as one more direction of noise
    null = mean + drift + 1e-9
    half_variance = half_variance + drift * (drift + 2 * half_variance / (mean + 1e-9)) + 1e-18
    p = special.chdtrc(null**2 / half_variance, explained * null / half_variance)
    effect = np.sqrt(np.maximum(explained - mean, 0) / (information + 1e-9))
    return effect, np.where(mean > 1e-6, p, 1)


def simes(p: np.ndarray) -> np.ndarray:
    """One p-value from each column of ``tests × pairs``, which holds under positive dependence."""
    ranks = np.arange(1, len(p) + 1)[:, None]
    return (np.sort(p, axis=0) * len(p) / ranks).min(axis=0)
