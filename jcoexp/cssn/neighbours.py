"""Neighbourhoods, found with a k-d tree on the host in float64."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from jcoexp.devices import Backend

PAIRS_A_BLOCK = 2**16
BALL = {1: 1.0, 2: 2 / np.sqrt(np.pi), 3: np.cbrt(6 / np.pi)}
"""By dimension, the radius of the ball that is as large as a box of half side 1."""
TIE = 1 + 1e-7
"""Distances within this ratio are equal, so that rounding does not choose among them."""


def half_sides(coordinates: np.ndarray, m_info: float) -> np.ndarray:
    """Half the side, along each axis, of a box that holds ``m_info`` cells on average.

    In a plane this is the paper's r = ½ √(m_info A / n), with A the area of the bounding
    rectangle. In a volume it is the cube's ½ ∛(m_info V / n), unless the tissue is thinner than
    that cube, which then holds no more than the square does. A flat axis sets no limit.
    """
    extent = np.ptp(coordinates, axis=0)
    spread = np.sort(extent[extent > 0])[::-1]
    share = m_info / len(coordinates)
    dimensions = range(min(2, len(spread)), len(spread) + 1) if len(spread) else ()
    radius = max((0.5 * (share * spread[:d].prod()) ** (1 / d) for d in dimensions), default=np.inf)
    return np.where(extent > 0, radius, np.inf)


@dataclass(frozen=True)
class Neighbourhoods:
    """Cells in slices. A neighbour is in the same slice, and near in one of these ways.

    ``square``: nearer than r along every axis. ``radius``: nearer than r. ``nearest``: among the
    ``m_info`` nearest, or as near as the last of them. ``graph``: joined in ``graph``; a place
    with no cell has the square.
    """

    coordinates: np.ndarray
    slices: np.ndarray
    """Each cell's slice, numbered from 0."""
    radius: np.ndarray
    """Slices × axes: r, or infinity where the slice is flat."""
    kind: str = "square"
    m_info: float = 70.0
    graph: Any = None

    @classmethod
    def from_coordinates(
        cls,
        coordinates: np.ndarray,
        m_info: float,
        slices: np.ndarray | None = None,
        *,
        kind: str = "square",
        radius: float | None = None,
        graph: Any = None,
    ) -> "Neighbourhoods":
        """Neighbourhoods of ``m_info`` cells on average in each slice, or of a given ``radius``."""
        coordinates = np.asarray(coordinates, np.float64)
        slices = np.zeros(len(coordinates), np.int32) if slices is None else slices
        radii = np.full((slices.max() + 1, coordinates.shape[1]), radius or np.inf, np.float64)
        for number in range(len(radii)) if radius is None else ():
            places = coordinates[slices == number]
            radii[number] = half_sides(places, m_info)
            if kind == "radius":
                thick = np.count_nonzero(np.ptp(places, axis=0) > 2 * radii[number])
                radii[number] *= BALL.get(int(thick), 1)
        return cls(coordinates, slices, radii, kind, m_info, graph)

    def typical_size(self) -> float:
        """The mean number of cells in the neighbourhoods of an even sample of cells."""
        total = 0.0
        for number in range(len(self.radius)):
            index = _Index(self, number)
            probes = np.lexsort(index.tree.data.T)[:: -(-len(index.cells) // 256)]
            total += index.sizes(index.tree.data[probes]).mean() * len(index.cells)
        return total / len(self.slices)

    def composition(self, types: np.ndarray, backend: Backend) -> np.ndarray:
        """Cells × types: ω, the proportions of types among each cell's neighbours.

        A cell is not its own neighbour. One that has no neighbour gets its own type.
        """
        n_types = int(types.max()) + 1
        proportions = np.ones((len(types), n_types), backend.dtype)
        for number in range(len(self.radius) * (n_types > 1)):
            index = _Index(self, number)
            kinds = types[index.cells]

            def work(rows: np.ndarray, index: _Index = index, kinds: np.ndarray = kinds) -> None:
                row, column = index.neighbours(rows)
                flat = np.bincount(row * n_types + kinds[column], minlength=len(rows) * n_types)
                counts = flat.reshape(len(rows), n_types)
                counts[np.arange(len(rows)), kinds[rows]] -= counts.sum(axis=1) > 1
                proportions[index.cells[rows]] = counts / counts.sum(axis=1, keepdims=True)

            backend.each(work, index.blocks(), "Neighbours")
        return proportions

    def around(self, places: np.ndarray, number: int = 0) -> sparse.csr_array:
        """Places × cells: ones for the cells of a slice in the neighbourhood of each place."""
        index = _Index(self, number)
        row, column = index.pairs(index.project(places))
        shape = len(places), len(self.slices)
        return sparse.csr_array((np.ones(len(row), np.int8), (row, index.cells[column])), shape)


def spatial_order(places: np.ndarray) -> np.ndarray:
    """An order in which consecutive places lie close together."""
    return cKDTree(places).indices


class _Index:
    """The k-d tree of one slice."""

    def __init__(self, neighbourhoods: Neighbourhoods, number: int) -> None:
        radius = neighbourhoods.radius[number]
        self.cells = np.flatnonzero(neighbourhoods.slices == number)
        self.axes = np.isfinite(radius)
        self.reach = np.nextafter(radius.min(), 0)  # the tree's own limit is inclusive
        self.tree = _tree(self.project(neighbourhoods.coordinates[self.cells]))
        self.norm = 2 if neighbourhoods.kind == "radius" else np.inf
        self.count = max(round(neighbourhoods.m_info), 1) if neighbourhoods.kind == "nearest" else 0
        self.graph = neighbourhoods.graph
        if self.graph is not None:
            joined = sparse.csr_array(self.graph)[self.cells][:, self.cells] != 0
            self.graph = joined + sparse.eye_array(len(self.cells), dtype=bool, format="csr")

    def project(self, places: np.ndarray) -> np.ndarray:
        return np.where(self.axes, places, 0)

    def neighbours(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of some of the slice's cells with their neighbours and with themselves."""
        if self.graph is None:
            return self.pairs(self.tree.data[rows], itself=1)
        row, column = self.graph[rows].nonzero()
        return row.astype(np.int64), column

    def pairs(self, places: np.ndarray, itself: int = 0) -> tuple[np.ndarray, np.ndarray]:
        if self.count:
            last = self.tree.query(places, [min(self.count + itself, len(self.cells))])[0][:, 0]
            near = self.tree.query_ball_point(places, last * TIE, return_sorted=False)
            row = np.repeat(np.arange(len(places)), [len(each) for each in near])
            return row, np.fromiter(chain.from_iterable(near), np.int64, len(row))
        found = _tree(places).sparse_distance_matrix(
            self.tree, self.reach, p=self.norm, output_type="ndarray"
        )
        return found["i"], found["j"]

    def sizes(self, places: np.ndarray) -> np.ndarray:
        """About how many neighbours each place has."""
        if self.graph is not None:
            return np.full(len(places), self.graph.nnz // len(self.cells))
        reach, least = (0, self.count) if self.count else (self.reach, 0)
        return least + self.tree.query_ball_point(places, reach, p=self.norm, return_length=True)

    def blocks(self) -> list[np.ndarray]:
        """The slice's cells in compact groups, smaller where neighbours are many."""
        order, stride = self.tree.indices, 32
        block = np.cumsum(self.sizes(self.tree.data[order[::stride]]) * stride) // PAIRS_A_BLOCK
        return np.split(order, stride * (np.flatnonzero(np.diff(block)) + 1))


def _tree(points: np.ndarray) -> cKDTree:
    return cKDTree(points, balanced_tree=False)
