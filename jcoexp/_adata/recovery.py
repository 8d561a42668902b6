"""Counts recovered from values that were scaled in each cell, and perhaps logged.

With the logarithm undone, a cell's values are whole multiples of what one count became there.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jcoexp.devices import Matrix, read_rows

LARGEST_LOG = 32
"""No logarithm of an expression value is larger: 2³² is 4 × 10⁹."""
BASES = (0.0, np.e, 2.0, 10.0)
"""Of log(1 + x); 0 stands for no logarithm."""
MAX_SMALLEST_COUNT = 64
MIN_WHOLE_SHARE = 0.9


class Transform(NamedTuple):
    """How counts were changed."""

    base: float
    counted: np.ndarray
    """A mask of the genes that were counts. A panel may hold intensities beside them."""

    def units(self, block: Any) -> np.ndarray:
        """What one count became in each cell: the largest number that divides its values."""
        linear = sparse.csr_array(block if self.counted.all() else block[:, self.counted])
        cell, values = _entries(linear)
        return _units(cell, _unlogged(values, self.base), block.shape[0])

    def counts(self, block: Any) -> Any:
        return recovered(block, self.base, self.units(block))


@dataclass(frozen=True)
class Recovered:
    """The counts behind a matrix, whose rows are made when they are read."""

    matrix: Matrix
    base: float
    units: np.ndarray
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def __getitem__(self, rows: slice | np.ndarray) -> Any:
        return recovered(read_rows(self.matrix, rows), self.base, self.units[rows])


def recovered(block: Any, base: float, units: np.ndarray) -> Any:
    """The counts of some cells, sparse if their values are."""

    def counts(values: np.ndarray, units: np.ndarray) -> np.ndarray:
        ratio = _unlogged(values, base) / units
        return np.where(_near_whole(ratio), np.rint(ratio), ratio).astype(np.float32)

    if not sparse.issparse(block):
        return counts(block, units[:, None])
    data = counts(block.data, np.repeat(units, np.diff(block.indptr)))
    return sparse.csr_array((data, block.indices, block.indptr), block.shape)


def find_transform(sample: np.ndarray) -> Transform | None:
    """The transform whose inverse makes most genes of some cells whole, if there is one."""
    if sample.min() < 0 or not sample.any():
        return None
    cell, gene = np.nonzero(sample)
    values, n_genes = sample[cell, gene], sample.shape[1]
    # Counts often tie within a cell and intensities never do, so genes that tie set the unit.
    order = np.lexsort((values, cell))
    same = (np.diff(values[order]) == 0) & (np.diff(cell[order]) == 0)
    tied = np.empty(len(values), bool)
    tied[order] = np.r_[same, False] | np.r_[False, same]
    tying = _share_by_gene(gene, tied, n_genes) > 0.3
    leading = tying[gene] if tying[gene].mean() > 0.3 else np.ones(len(gene), bool)

    best, found = MIN_WHOLE_SHARE / 2, None
    for base in BASES if values.max() < LARGEST_LOG else BASES[:1]:
        linear = _unlogged(values, base)
        units = _units(cell[leading], linear[leading], len(sample))
        ratio = linear / units[cell]
        # A cell's smallest value is whole by construction, so it is no evidence.
        smallest = _smallest(cell[leading], linear[leading], len(sample))
        telling = (linear != smallest[cell]) | (linear == smallest[cell]).all() & tied
        whole = _near_whole(ratio) & (ratio < 1e4)
        counted = _share_by_gene(gene[telling], whole[telling], n_genes) >= 0.7
        share = (whole & counted[gene])[telling].sum() / max(telling.sum(), 1)
        if (
            share > best
            and whole[telling & counted[gene]].mean() >= MIN_WHOLE_SHARE
            and _plausible(np.rint(ratio[whole]), len(values) / sample.size)
        ):
            best, found = share, Transform(base, counted)
    return found


def _plausible(counts: np.ndarray, detected: float) -> bool:
    """Rounded logarithms are whole multiples too, but lack ones; a pseudocount of ½ leaves all odd."""
    return bool(
        (detected > 0.95 or (counts == 1).mean() > 0.002) and (counts % 2 == 0).mean() > 1e-3
    )


def _entries(block: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    cell = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
    return cell[block.data > 0], block.data[block.data > 0]


def _unlogged(values: np.ndarray, base: float) -> np.ndarray:
    values = values.astype(np.float64)
    return np.expm1(np.log(base) * values) if base else values


def _near_whole(ratio: np.ndarray, slack: float = 1.0) -> np.ndarray:
    """A hundredth allows for tables that keep a few decimals."""
    return np.abs(ratio - np.rint(ratio)) < slack * np.minimum(0.01 * ratio, 0.1)


def _share_by_gene(gene: np.ndarray, flag: np.ndarray, n_genes: int) -> np.ndarray:
    """A gene with no entries has a share of 1."""
    return (np.bincount(gene, flag, n_genes) + 1e-9) / (np.bincount(gene, None, n_genes) + 1e-9)


def _smallest(cell: np.ndarray, values: np.ndarray, n_cells: int) -> np.ndarray:
    """The smallest of each cell's entries, which are in the order of the cells; 1 if it has none."""
    smallest, first = np.ones(n_cells), np.flatnonzero(np.diff(cell, prepend=-1))
    smallest[cell[first]] = np.minimum.reduceat(values, first)
    return smallest


def _units(cell: np.ndarray, values: np.ndarray, n_cells: int) -> np.ndarray:
    """Each cell's smallest value, over the least count that makes its other values whole."""
    units = _smallest(cell, values, n_cells)
    ratio = values / units[cell]
    for count in range(1, MAX_SMALLEST_COUNT + 1):
        # More counts are more chances to fit by luck, so the tolerance narrows.
        missed = np.bincount(cell, ~_near_whole(count * ratio, 1 / count), n_cells)
        size = np.bincount(cell, ratio > 1, n_cells)
        fits = missed <= 0.02 * size
        units[fits & (size > 0)] /= count
        cell, ratio = cell[~fits[cell]], ratio[~fits[cell]]
        if not len(cell):
            break
    return units
