"""Whether a group of genes correlates more than a search among independent genes would find."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from jcoexp.sclm.grouping.partition import members, pair_products, sizes
from jcoexp.sclm.residuals import Residuals


@dataclass(frozen=True)
class SphericityTest:
    """The likelihood ratio of equal correlation against independence, given depth.

    For m genes of mean correlation r, with n degrees of freedom, its logarithm is

        −n/2 · (log(1 + (m − 1) r) + (m − 1) log(1 − r))

    which is set against the number of sets of m genes.
    """

    depth_trend: np.ndarray
    """Cells × axes. Under dropout a mean is not proportional to depth, so each gene's own trend
    with the measured depth is removed first."""
    false_modules: float
    n_outliers: int
    """Counts have heavy tails, so r is taken without this many cells that add most to it."""

    def evidence(self, residuals: Residuals, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Of each group in nats, beyond the orthonormal cells × axes ``known``. Positive passes."""
        size, member = sizes(labels), members(labels)[labels >= 0]
        left = values = residuals.values[:, labels >= 0]
        for basis in (known, self.depth_trend):
            left = left - basis @ (basis.T @ left)
        products, squares = pair_products(left, member), values**2 @ member
        kept = np.argsort(-products, axis=0)[self.n_outliers :]
        product, square = (
            np.take_along_axis(each, kept, axis=0).sum(axis=0, dtype=float)
            for each in (products, squares)
        )
        r = np.clip(product / (square * (size - 1) + 1e-12), 0, 1 - 1e-6)
        spent = residuals.n_fitted + self.depth_trend.shape[1] + self.n_outliers
        n = max(residuals.n_effective - spent, 0)
        log_ratio = -n / 2 * (np.log1p((size - 1) * r) + (size - 1) * np.log1p(-r))
        log_sets = gammaln(len(labels) + 1) - gammaln(size + 1) - gammaln(len(labels) - size + 1)
        return log_ratio - log_sets + np.log(self.false_modules)
