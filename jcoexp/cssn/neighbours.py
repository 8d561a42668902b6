"""Square neighbourhoods, found with a k-d tree on the host in float64."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from jcoexp.devices import Backend

PAIRS_A_BLOCK = 2**16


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
    """Cells in slices. A neighbour is in the same slice and nearer than r along every axis."""

    coordinates: np.ndarray
    slices: np.ndarray
    """Each cell's slice, numbered from 0."""
    radius: np.ndarray
    """Slices × axes: r, or infinity where the slice is flat."""

    @classmethod
    def of(
        cls, coordinates: np.ndarray, m_info: float, slices: np.ndarray | None = None
    ) -> "Neighbourhoods":
        """Neighbourhoods of ``m_info`` cells on average, in each slice."""
        coordinates = np.asarray(coordinates, np.float64)
        slices = np.zeros(len(coordinates), np.int32) if slices is None else slices
        radius = [half_sides(coordinates[slices == k], m_info) for k in range(slices.max() + 1)]
        return cls(coordinates, slices, np.array(radius))

    def composition(self, types: np.ndarray, backend: Backend) -> np.ndarray:
        """Cells × types: ω, the proportions of types among each cell's neighbours.

        A cell is not its own neighbour. One that has no neighbour gets its own type.
        """
        n_types = int(types.max()) + 1
        proportions = np.empty((len(types), n_types), backend.dtype)
        for number in range(len(self.radius)):
            index = _Index(self, number)
            kinds = types[index.cells]

            def work(rows: np.ndarray, index: _Index = index, kinds: np.ndarray = kinds) -> None:
                row, column = index.pairs(index.tree.data[rows])
                counts = np.bincount(row * n_types + kinds[column], minlength=len(rows) * n_types)
                counts = counts.reshape(len(rows), n_types)
                counts[np.arange(len(rows)), kinds[rows]] -= counts.sum(axis=1) > 1
                proportions[index.cells[rows]] = counts / counts.sum(axis=1, keepdims=True)

            for _ in backend.map(work, index.blocks(), "Neighbours"):
                pass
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

    def project(self, places: np.ndarray) -> np.ndarray:
        return np.where(self.axes, places, 0)

    def pairs(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = _tree(places).sparse_distance_matrix(
            self.tree, self.reach, p=np.inf, output_type="ndarray"
        )
        return found["i"], found["j"]

    def blocks(self) -> list[np.ndarray]:
        """The slice's cells in compact groups, smaller where neighbours are many."""
        order, stride = self.tree.indices, 32
        probes = self.tree.data[order[::stride]]
        counts = self.tree.query_ball_point(probes, self.reach, p=np.inf, return_length=True)
        block = np.cumsum(counts * stride) // PAIRS_A_BLOCK
        return np.split(order, stride * (np.flatnonzero(np.diff(block)) + 1))


def _tree(points: np.ndarray) -> cKDTree:
    return cKDTree(points, balanced_tree=False)
