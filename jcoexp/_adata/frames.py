"""Whether groups of cells share one frame of coordinates, judged from their nearest neighbours."""

import numpy as np
from scipy.spatial import cKDTree

MAX_CELLS, N_NEIGHBOURS = 2**15, 32


def own_frames(places: np.ndarray, groups: np.ndarray, slices: np.ndarray) -> bool:
    """Whether groups within slices lie on top of each other, as those with own origins do."""
    near, far, shuffled = _mixing(places, groups, slices)
    # Domains of one slice mix only along their borders, so far less at short range than at long.
    return near > 0.15 * shuffled > 0 and near > 0.7 * far


def stand_apart(places: np.ndarray, groups: np.ndarray, slices: np.ndarray) -> bool:
    """Whether groups within slices do not touch, as the cores of a tissue array do not."""
    _, far, shuffled = _mixing(places, groups, slices)
    return far < 1e-3 * shuffled


def _mixing(places: np.ndarray, groups: np.ndarray, slices: np.ndarray) -> list[float]:
    """The share of neighbours in another group, summed over cells: near, far and by chance."""
    sums = np.zeros(3)
    for number in np.unique(slices):
        cells = np.flatnonzero(slices == number)
        cells = cells[:: len(cells) // MAX_CELLS + 1]
        if len(cells) > N_NEIGHBOURS:
            nearest = cKDTree(places[cells]).query(places[cells], N_NEIGHBOURS + 1)[1][:, 1:]
            own = groups[cells]
            other = (own[nearest] != own[:, None]).sum(axis=0)
            sums += (
                other[:2].mean(),
                other.mean(),
                len(own) - (np.bincount(own) ** 2).sum() / len(own),
            )
    return sums.tolist()
