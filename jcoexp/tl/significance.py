"""The correction for many tests that every analysis uses."""

import numpy as np
from numpy.typing import ArrayLike


def fdr_bh(p: ArrayLike) -> np.ndarray:
    """Benjamini and Hochberg's q of the p-values that there are, and NaN for the others."""
    from scipy import stats  # slow to load

    values = np.asarray(p, float)
    q, known = np.full(len(values), np.nan), ~np.isnan(values)
    q[known] = stats.false_discovery_control(values[known].clip(0, 1))
    return q
