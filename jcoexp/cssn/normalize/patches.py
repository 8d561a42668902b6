"""Patches of neighbouring cells of one group, found with a k-d tree on the host.

Genes whose means change together over a tissue correlate, though no cell co-regulates them. Taking
each patch's mean from its cells removes such trends at every larger scale, with no model of them.
"""

import numpy as np
from scipy.spatial import cKDTree


def find_patches(coordinates: np.ndarray, groups: np.ndarray, most: int) -> np.ndarray:
    """Each cell's patch. A group is cut at the median of its longest side until none has over ``most``.

    The patches of a group have consecutive numbers, and close numbers lie close together.
    """
    patches, number = np.empty(len(groups), np.int32), 0
    order = np.argsort(groups, kind="stable")
    for cells in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        tree = cKDTree(coordinates[cells], most)
        nodes, starts = [tree.tree], np.zeros(len(cells), np.int32)
        while nodes:
            node = nodes.pop()
            starts[node.start_idx] = 1
            nodes += [] if node.lesser is None else [node.lesser, node.greater]
        patches[cells[tree.indices]] = number + np.cumsum(starts) - 1
        number += int(starts.sum())
    return patches
