"""The t-test of one coefficient of a linear model, for many responses at once."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import linalg

from jcoexp.errors import InputError

ROUNDING = 1e-6
"""What is left of a column, as a share of its length, where float32 inputs explain all of it."""


class Coefficient(NamedTuple):
    """An estimate for each response, with its 95% interval and two-sided p-value."""

    effect: Float[np.ndarray, " responses"]
    lower: Float[np.ndarray, " responses"]
    upper: Float[np.ndarray, " responses"]
    p: Float[np.ndarray, " responses"]


def fit_coefficient(
    y: Float[np.ndarray, "replicates responses"],
    x: Float[np.ndarray, " replicates"],
    covariates: Float[np.ndarray, "replicates covariates"],
    blocks: Int[np.ndarray, " replicates"],
    *,
    welch: bool = False,
) -> Coefficient:
    """Least squares for b in y = b x + covariates @ c + a[block] + error.

    The blocks and covariates are projected out of x and y first (Frisch and Waugh), so those that
    repeat each other cost nothing. With blocks of two and no covariate this is the paired t-test.
    ``welch`` gives each value of x its own variance: for two groups alone, that is Welch's test.
    A response that the model fits exactly has no interval and no p-value.
    """
    from scipy import stats

    n_blocks, size = len(np.unique(blocks)), np.linalg.norm(y, axis=0)
    others = _centred(covariates, blocks)
    lengths = np.linalg.norm(others, axis=0)
    varying = lengths > ROUNDING * np.linalg.norm(covariates, axis=0)
    basis = others[:, varying] / lengths[varying]
    basis = linalg.orth(basis, ROUNDING) if basis.size else basis
    freedom = len(x) - n_blocks - basis.shape[1] - 1
    if freedom < 1:
        raise InputError(
            f"The model is saturated: {len(x):,} replicates for {len(x) - freedom:,} coefficients "
            "leave none to estimate the error. Use fewer covariates, or more samples."
        )
    centred, y = _centred(x[:, None], blocks)[:, 0], _centred(y, blocks)
    free, y = centred - basis @ (basis.T @ centred), y - basis @ (basis.T @ y)
    if np.linalg.norm(free) <= ROUNDING * np.linalg.norm(centred):
        raise InputError(
            "What is tested is confounded with the covariates: they predict it in every replicate. "
            "Leave out the one that does."
        )
    weights = free / (free @ free)
    effect = weights @ y
    squares = (y - np.outer(free, effect)) ** 2

    # Each stratum has its own error variance, and Satterthwaite's formula joins their freedom.
    strata = np.unique(x)[:, None] == x if welch else np.ones((1, len(x)), bool)
    freedoms = strata.sum(axis=1, keepdims=True) - 1 if welch else np.array([[freedom]])
    parts = (strata @ weights**2)[:, None] * (strata @ squares) / freedoms
    parts[:, np.sqrt(squares.sum(axis=0)) <= ROUNDING * size] = np.nan
    variance = parts.sum(axis=0)
    t, error = stats.t(variance**2 / (parts**2 / freedoms).sum(axis=0)), np.sqrt(variance)
    reach = t.ppf(0.975) * error
    return Coefficient(effect, effect - reach, effect + reach, 2 * t.sf(np.abs(effect) / error))


def _centred(
    values: Float[np.ndarray, "replicates columns"], blocks: Int[np.ndarray, " replicates"]
) -> Float[np.ndarray, "replicates columns"]:
    return values - pd.DataFrame(values).groupby(blocks).transform("mean").to_numpy()
