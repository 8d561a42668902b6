"""The genes that follow nothing but depth, where there are such genes.

α + β · z is unchanged if every z moves by one vector and α makes up for it, so the fit does not
say what "no change" is. Usually that is left to the total count. But if modules make much of the
total, the genes in none all fall as it rises, and look like one more module.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from jcoexp.sclm.grouping.records import GroupingData

LEVEL = 1e-3
"""Of the test that a group is at z₀."""
MEDIAN_STEPS = 20
EMPTY = 0.5
"""The depth of a cell with no counts."""


def background_depth(data: GroupingData, labels: np.ndarray, max_distance: float) -> np.ndarray:
    """The depth as the background measures it; if no group of ``labels`` is one, as z₀ does.

    If depth is independent of the cells' states, the genes that follow it alone sit at the z₀ for
    which α + β · z₀ is uncorrelated with β. The background is the largest group, be it the
    genes in none, that is there within sampling error. Since depth need not be quite independent,
    it is otherwise the group that is clearly nearest to z₀.
    """
    residuals, alpha, beta, z = data.residuals, data.alpha, data.beta, data.z
    seen = residuals.depth > EMPTY  # an empty cell's α is far below the rest, and means nothing
    of_seen = replace(residuals, batch=residuals.batch[seen])
    states = of_seen.centred(beta[seen])
    level = of_seen.centred(alpha[seen])
    neutral = np.linalg.lstsq(states, -level)[0]
    metric = states.T @ states / len(states)  # distances become changes of the log mean
    groups = [labels == label for label in np.unique(labels)]
    centres = np.array([_median(z[genes], residuals.slope[genes], metric) for genes in groups])
    distances = _lengths(centres - neutral, metric)
    error = np.var(level + states @ neutral) / len(states)
    if (within := distances**2 < error * chdtri(len(neutral), LEVEL)).any():
        return np.exp(alpha + beta @ centres[np.argmax(within * np.sum(groups, axis=1))])
    nearest = distances.argmin()
    rest = np.delete(distances, nearest)
    clear = not rest.size or distances[nearest] < max_distance * np.median(rest)
    return np.exp(alpha + beta @ (centres[nearest] if clear else neutral))


def _median(z: np.ndarray, slope: np.ndarray, metric: np.ndarray) -> np.ndarray:
    """The spatial median, by Weiszfeld's steps, in which a better measured gene counts more."""
    distance = np.ones(len(z))
    for _ in range(MEDIAN_STEPS):
        centre = np.average(z, axis=0, weights=(slope**2 + 1e-9) / distance)
        distance = _lengths(z - centre, metric) + 1e-3
    return centre


def _lengths(vectors: np.ndarray, metric: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(((vectors @ metric) * vectors).sum(axis=1), 0))
