"""Whether a group of genes correlates more than a search among independent genes would find."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import gammaln

from jcoexp.sclm.grouping.partition import pair_products, sizes
from jcoexp.sclm.residuals import CLIP, Residuals


@dataclass(frozen=True)
class SphericityTest:
    """The likelihood ratio of equal correlation against independence, given depth.

    For m genes of mean correlation r, with n degrees of freedom, its logarithm is

        −n/2 · (log(1 + (m − 1) r) + (m − 1) log(1 − r))

    which is set against the number of sets of m genes. That assumes normal tails, so r is
    winsorized: by value, for genes seen in few cells, and by cell, for a few odd cells.
    """

    depth_trend: np.ndarray
    """Cells × axes. Under dropout a mean is not proportional to depth, so each gene's own trend
    with the measured depth is removed first."""
    false_modules: float
    n_outliers: int
    """This many cells that add most to r are weighted down, to add as much as the next."""

    def evidence(self, residuals: Residuals, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Each group's evidence in nats, beyond the orthonormal cells × axes ``known``. Positive passes."""
        datasets = residuals.batch[:, None] == np.unique(residuals.batch)
        design = np.hstack([datasets / np.sqrt(datasets.sum(axis=0)), self.depth_trend, known])
        basis, size = linalg.orth(design, 1e-5), sizes(labels)
        limit, r = CLIP * np.sqrt(residuals.weight)[:, None], np.zeros(len(size))
        for group in range(len(size)):
            values = residuals.values[:, labels == group]
            clipped = np.clip(values, -limit, limit)
            discount = self._discount(clipped - known @ (known.T @ clipped))
            squares = (1 - discount) @ (values**2).sum(axis=1) + 1e-12
            r[group] = _partial_products(clipped, basis, discount) / (squares * (size[group] - 1))
        r = np.clip(r, 0, 1 - 1e-6)
        n = max(residuals.n_effective - residuals.n_fitted - self.depth_trend.shape[1], 0)
        log_ratio = -n / 2 * (np.log1p((size - 1) * r) + (size - 1) * np.log1p(-r))
        log_sets = gammaln(len(labels) + 1) - gammaln(size + 1) - gammaln(len(labels) - size + 1)
        return log_ratio - log_sets + np.log(self.false_modules)

    def _discount(self, values: np.ndarray) -> np.ndarray:
        """The share of its weight that each cell loses."""
        products = pair_products(values, np.ones(values.shape[1]))
        most = max(np.sort(products)[max(len(values) - 1 - self.n_outliers, 0)], 1e-12)
        return 1 - most / np.maximum(products, most)


def _partial_products(values: np.ndarray, basis: np.ndarray, discount: np.ndarray) -> float:
    """The summed products of the columns' pairs, after weighted regression on ``basis``.

    An outlier that kept its weight in the regression would pass its values on to other cells.
    Few weights differ from 1, so Woodbury's identity corrects the unweighted regression.
    """
    left, rows = values - basis @ (basis.T @ values), np.flatnonzero(discount)
    root = np.sqrt(discount[rows])[:, None]
    leverage, outlying = basis[rows] * root, left[rows] * root
    solved = np.linalg.lstsq(np.eye(len(rows)) - leverage @ leverage.T, outlying)[0]
    lost = outlying.sum(axis=1) @ solved.sum(axis=1) - (outlying * solved).sum()
    return float(pair_products(left, np.ones(values.shape[1])).sum() - lost)
