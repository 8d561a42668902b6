"""Allowing for changes of correlation that all of a gene's pairs share.

Where depth is a small panel's own total, a change in the panel's make-up changes every correlation a
little, which enough cells make significant. As in genomic control (Devlin and Roeder, 1999), most
pairs are taken not to change, and their median statistic sets the scale of the null.
"""

import numpy as np
from scipy import special
from scipy.spatial.distance import squareform

NULL_MEDIAN, MEDIAN_ERROR = 0.455, 2.33
"""The median of χ²₁, and the relative error of that of n values, times √n."""


def deflated(p: np.ndarray) -> np.ndarray:
    """The p-values of all pairs, in the order of a triangle, at the scale of their two genes.

    A gene has its own scale if that is two errors above 1, and otherwise that of all pairs.
    """
    statistic = special.ndtri(np.clip(p, 1e-300, 1) / 2) ** 2
    square = squareform(statistic)
    np.fill_diagonal(square, np.inf)
    own = np.median(np.sort(square)[:, :-1], axis=1) / NULL_MEDIAN
    clear = own > 1 + 2 * MEDIAN_ERROR / np.sqrt(len(own) - 1)
    scale = np.where(clear, own, np.maximum(np.median(statistic) / NULL_MEDIAN, 1))
    larger = squareform(np.maximum.outer(scale, scale), checks=False)
    return 2 * special.ndtr(-np.sqrt(statistic / larger))
