"""Whether groups of cells share one frame of coordinates, judged from their nearest neighbours."""

import numpy as np
from scipy.spatial import cKDTree

MAX_CELLS, N_NEIGHBOURS = 2**15, 8
MIN_MIXING = 0.5
"""As a share of the mixing of shuffled labels. Layers and domains of one slice have far less."""


def own_frames(places: np.ndarray, groups: np.ndarray, slices: np.ndarray) -> bool:
    """Whether groups within slices lie on top of each other, as those with own origins do."""
    observed, shuffled = _mixing(places, groups, slices)
    return observed > MIN_MIXING * shuffled > 0


def stand_apart(places: np.ndarray, groups: np.ndarray, slices: np.ndarray) -> bool:
    """Whether groups within slices do not touch, as the cores of a tissue array do not."""
    observed, shuffled = _mixing(places, groups, slices)
    return observed < 1e-3 * shuffled


def _mixing(places: np.ndarray, groups: np.ndarray, slices: np.ndarray) -> tuple[float, float]:
    """How many cells' neighbours are of another group, and how many would be by chance."""
    observed = shuffled = 0.0
    for number in np.unique(slices):
        cells = np.flatnonzero(slices == number)
        cells = cells[:: len(cells) // MAX_CELLS + 1]
        if len(cells) > N_NEIGHBOURS:
            nearest = cKDTree(places[cells]).query(places[cells], N_NEIGHBOURS + 1)[1][:, 1:]
            own = groups[cells]
            observed += (own[nearest] != own[:, None]).mean(axis=1).sum()
            shuffled += len(own) - (np.bincount(own) ** 2).sum() / len(own)
    return float(observed), float(shuffled)
