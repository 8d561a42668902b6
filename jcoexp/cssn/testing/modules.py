"""The test of whole modules for a difference of mean correlation between two groups of cells.

A module's sum over pairs in a cell is (Σ x)² − Σ x², so no genes × genes array is needed. The sums
are kept for units of neighbouring cells, and a jackknife over units gives their sampling variance.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import special

from jcoexp.cssn.testing.deviations import DeviationModel, Deviations, Local, deviation
from jcoexp.cssn.testing.differences import Comparison, Difference, p_of_samples
from jcoexp.devices import Segments, bucket, compiled, pad_rows, spans

MAX_UNITS, MODULES_A_PASS = 1024, 512
ALPHA = 0.05
"""Intervals hold the effects that a test at this level would not reject."""
CLOSURE_ERROR = 0.5
"""Dividing by the total correlates two genes by about −√(p p′), for their shares p. What the
correction leaves differs between groups, by up to this share of it, and no pairs average it out."""
LEAST_VARIANCE = 0.25
"""Of the two sides' mean. Few counts can put the estimate of a side's variance below zero."""


class Estimates(NamedTuple):
    """Blocks × modules: each mean correlation, and its variance from the cells alone."""

    estimate: np.ndarray
    variance: np.ndarray
    degrees: np.ndarray
    """The degrees of freedom of that variance."""
    size: np.ndarray
    """Those of the block's cells."""


@compiled
def module_sums(
    values: Float[Array, "cells genes"],
    cells: tuple[Local, Int[Array, " cells"]],
    model: DeviationModel,
    weights: Float[Array, "strata genes"],
    members: Float[Array, "genes modules"],
    like: Float[Array, "units 0"],
) -> tuple[Segments, None]:
    """For each unit and module: the numerators and denominators of its covariance and variance.

    For counts, a denominator is what the products of the local means add up to, so that a level
    which changes within a group does not pass for covariance.
    """
    (local, units), weight = cells, weights[cells[0].stratum]
    found = deviation(values, local, model)

    def over_pairs_and_genes(x: Array) -> Array:
        squares = x**2 @ members
        return jnp.stack([(x @ members) ** 2 - squares, squares], axis=1)

    moments, freedom = over_pairs_and_genes(weight * found.centred), found.freedom[:, None, None]
    if found.level is None or found.noise is None:
        flat = means = freedom * over_pairs_and_genes((weight > 0).astype(weight.dtype))
    else:
        flat = freedom * over_pairs_and_genes(weight * local.weight[:, None])
        means = freedom * over_pairs_and_genes(weight * found.level) - moments
        moments = moments.at[:, 1].add(-freedom[:, 0] * ((weight**2 * found.noise) @ members))
    return Segments(
        jnp.stack([moments, means, flat], 1).reshape(len(values), -1), units, like
    ), None


def find_units(patches: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Each cell's unit: consecutive patches within one of the ``parts``."""
    runs = patches // -(-(patches.max() + 1) // MAX_UNITS)
    combined = parts.astype(np.int64) * (runs.max() + 1) + runs
    return np.unique(combined, return_inverse=True)[1].astype(np.int32)


def compare_modules(
    data: Deviations,
    units: np.ndarray,
    comparison: Comparison,
    members: np.ndarray,
    left_out: np.ndarray,
) -> dict[str, np.ndarray]:
    """The table's columns of numbers, for ``members`` of modules × genes.

    The cells that are ``left_out`` make up whole units. A module with under two genes that both sides express has NaN.
    """
    weights, scale = data.gene_weights(comparison.sides)
    sizes = members @ (scale > 0).astype(int)
    tested = sizes > 1
    if not tested.any():
        return {"n_genes": sizes}
    members, n_genes = members[tested] & (scale > 0), sizes[tested]
    blocks = np.zeros(units.max() + 1, int)
    blocks[units] = np.where(left_out, -1, comparison.blocks)
    sums = _unit_sums(data, units, weights, members)[: len(blocks)]
    by_block = [sums[blocks == block] for block in range(len(comparison.first))]

    per_gene, per_pair = members @ scale**2 / n_genes, _pair_means(members, scale)
    sides = np.array([sums[np.isin(blocks, np.flatnonzero(s))].sum(0) for s in _both(comparison)])
    typical = _ratios(sides)[:, 1].mean(axis=0)

    def correlation(totals: np.ndarray) -> np.ndarray:
        """Covariance ÷ variance, with the counting noise that the two sides have on average."""
        covariance, variance = np.moveaxis(_ratios(totals), -2, 0)
        relative = 1 + (variance - typical) * per_gene
        return covariance * per_pair / np.maximum(relative, LEAST_VARIANCE)

    freedom = np.bincount(units, data.freedom)
    estimates = [
        _jackknife(correlation, each, freedom[blocks == k]) for k, each in enumerate(by_block)
    ]
    drift = (CLOSURE_ERROR * _pair_means(members, np.sqrt(data.shares))) ** 2
    found = _test(Estimates(*np.stack(estimates, axis=1)), drift, comparison)
    columns = {name: np.full(len(sizes), np.nan) for name in found}
    for name, column in columns.items():
        column[tested] = found[name]
    return {"n_genes": sizes} | columns


def _pair_means(members: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each module, the mean over its pairs of the product of the two genes' ``values``."""
    sizes = members.sum(axis=1)
    return ((members @ values) ** 2 - members @ values**2) / (sizes * (sizes - 1))


def _both(comparison: Comparison) -> tuple[np.ndarray, np.ndarray]:
    return comparison.first, ~comparison.first


def _unit_sums(
    data: Deviations, units: np.ndarray, weights: np.ndarray, members: np.ndarray
) -> np.ndarray:
    """Units × (products, products of local means, of flat means) × (covariance, variance) × modules."""
    dtype, parts = data.blocks.backend.dtype, []
    like, everything = np.empty((bucket(units.max() + 1), 0), dtype), np.zeros_like(units)
    for part in spans(len(members), MODULES_A_PASS):
        own = members[part]
        padded = pad_rows(own.astype(dtype), bucket(max(len(own), 16))).T
        shared = weights.astype(dtype), padded, like
        sums = data.sum_by(module_sums, units, *shared, by=everything, label="Modules").value
        parts.append(sums.reshape(len(like), 3, 2, -1)[..., : len(own)])
    return np.concatenate(parts, axis=-1, dtype=float)


def _ratios(totals: np.ndarray) -> np.ndarray:
    """Relative covariances and variances. A few large counts can put the local means' sum near zero."""
    moments, means = totals[..., 0, :, :], totals[..., 1:, :, :].max(axis=-3)
    return np.divide(moments, means, np.zeros_like(moments), where=means > 1e-9)


def _jackknife(
    statistic: Callable[[np.ndarray], np.ndarray], sums: np.ndarray, freedom: np.ndarray
) -> np.ndarray:
    """One block's `Estimates`, from leaving out each of its units in turn."""
    sums, total = sums[freedom > 1e-3], sums.sum(axis=0)
    estimate, n_units = statistic(total), len(sums)
    squares = (statistic(total - sums) - estimate) ** 2
    variance = squares.sum(axis=0) * (n_units - 1) / max(n_units, 1)
    # Satterthwaite's, with Σ d⁴ / 3 for the sum of the units' squared variances.
    degrees = 3 * squares.sum(axis=0) ** 2 / ((squares**2).sum(axis=0) + 1e-300)
    known = (variance > 0) & (total[2, 0] > 1e-9)  # otherwise it is not zero, but unknown
    size = np.full(len(estimate), freedom.sum())
    return np.array(
        [estimate, np.where(known, variance, 1), degrees.clip(1, max(n_units - 1, 1)), size]
    )


def _test(found: Estimates, drift: np.ndarray, comparison: Comparison) -> dict[str, np.ndarray]:
    """Compare the sides' blocks, each of which counts alike."""
    estimate, variance, degrees, size = found
    first, second = _both(comparison)
    own, reference = estimate[first].mean(axis=0), estimate[second].mean(axis=0)
    effect, unknown = own - reference, np.full(len(own), np.nan)
    # Products are skewed: a small block that lacks the large ones seems both low and precise.
    pooled = (variance * size**2).sum(axis=0) / size.sum(axis=0) / np.maximum(size, 1)
    variance = np.maximum(variance, pooled)
    shares = variance / np.where(first, first.sum(), second.sum())[:, None] ** 2
    sampling = shares.sum(axis=0)

    if comparison.replicates.endswith("samples"):
        sides = [(estimate[side], variance[side]) for side in (first, second)]
        if comparison.paired:
            sides = [(sides[0][0] - sides[1][0], sides[0][1] + sides[1][1])]
            signs = np.sign(sides[0][0])
        else:
            signs = np.sign(np.vstack([estimate[first] - reference, own - estimate[second]]))
        observed = sum(len(values) * values.var(axis=0) for values, _ in sides)
        expected = sum((len(noise) - 1) * noise.mean(axis=0) for _, noise in sides)
        freedom = sum(len(values) - 1 for values, _ in sides)
        agreement = (signs == np.sign(effect)).mean(axis=0)

        difference = Difference(
            own, reference, effect, sampling, np.divide(observed, expected), drift
        )

        def p_of(shift: np.ndarray) -> np.ndarray:
            return p_of_samples(difference._replace(shift=shift), freedom)

        p, margin = p_of(effect), _margin(p_of, np.sqrt(sampling))
    elif comparison.replicates == "cells":
        error = np.sqrt(sampling + drift)
        welch = error**4 / (shares**2 / degrees).sum(axis=0)
        p = 2 * special.stdtr(welch, -np.abs(effect) / error)
        margin, agreement = special.stdtrit(welch, 1 - ALPHA / 2) * error, unknown
    else:
        p = margin = agreement = unknown
    return {
        "correlation": own,
        "reference_correlation": reference,
        "effect": effect,
        "lower": effect - margin,
        "upper": effect + margin,
        "p": p,
        "agreement": agreement,
    }


def _margin(p_of: Callable[[np.ndarray], np.ndarray], error: np.ndarray) -> np.ndarray:
    """The effect whose p-value is `ALPHA`, by bisection. It is over one sampling ``error``."""
    low, high = error, 1e6 * error
    for _ in range(32):
        middle = np.sqrt(low * high)
        rejected = p_of(middle) < ALPHA
        low, high = np.where(rejected, low, middle), np.where(rejected, middle, high)
    return high
