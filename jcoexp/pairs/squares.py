"""What both methods ask of a symmetric genes × genes array."""

import numpy as np
from scipy import linalg


def by_connectivity(square: np.ndarray) -> np.ndarray:
    """The genes by their sum of squared entries, the best connected first.

    Every k-th of them is an even sample that does not depend on the order of the genes.
    """
    return np.argsort(-np.einsum("gh,gh->g", square, square, dtype=np.float64), kind="stable")


def leading_axes(square: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The ``count`` largest eigenvalues, falling, and their genes × axes eigenvectors."""
    top = max(len(square) - count, 0), len(square) - 1
    values, axes = linalg.eigh(square, subset_by_index=top)
    return values[::-1], oriented(axes[:, ::-1])


def oriented(axes: np.ndarray) -> np.ndarray:
    """Columns with the sign that makes them skew to the right, so that no library chooses it."""
    return np.where((axes**3).sum(axis=0) < 0, -axes, axes)
