"""Operations on the eigenvalues of genes × genes covariances."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from jcoexp.pairs.squares import leading_axes

MOST_AXES = 64


class Whitening(NamedTuple):
    """A symmetric map that scales down the strongest axes of a correlation, and no others.

    Under strong correlation the errors of the pairs' slopes are correlated too, and would pass
    for structure. After this map they are nearly independent.
    """

    axes: np.ndarray
    """Genes × axes, the strongest first."""
    factors: np.ndarray

    @classmethod
    def of(cls, correlation: np.ndarray, n_cells: int) -> "Whitening":
        """Bring eigenvalues down to the largest that noise gives (Marchenko and Pastur)."""
        spread, axes = leading_axes(correlation, MOST_AXES)
        edge = (1 + np.sqrt(len(correlation) / n_cells)) ** 2
        return cls(axes, np.sqrt(edge / np.maximum(spread, edge)).astype(axes.dtype))

    def inverse(self) -> "Whitening":
        return Whitening(self.axes, 1 / self.factors)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Map the last axis."""
        return values + ((values @ self.axes) * (self.factors - 1)) @ self.axes.T

    def both_sides(self, covariance: np.ndarray) -> np.ndarray:
        return self(self(covariance).T)


def floored(covariance: np.ndarray, least: float) -> np.ndarray:
    """The nearest covariance with no eigenvalue below ``least``."""
    try:
        linalg.cholesky(covariance - least * np.eye(len(covariance), dtype=covariance.dtype))
    except linalg.LinAlgError:
        spread, axes = linalg.eigh(covariance, driver="evd")
        low = spread < least
        raised = axes[:, low] * np.sqrt(least - spread[low])
        return covariance + raised @ raised.T
    return covariance


def unit_diagonal(covariance: np.ndarray) -> np.ndarray:
    """The correlation of a covariance whose variances are positive."""
    scale = 1 / np.sqrt(np.diagonal(covariance))
    return covariance * scale[:, None] * scale
