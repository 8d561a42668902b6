"""Questions about the networks of some cells, each answered by one sweep."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from jcoexp.devices import dense, pad_rows, processes, spans
from jcoexp.pairs.reducers import Degrees, KeptTiles, SetSums
from jcoexp.pairs.sweep import Sweep

GROUPS_A_SWEEP = 32


def scores(sweep: Sweep, cells: np.ndarray) -> np.ndarray:
    """Cells × genes × genes scores, zero on the diagonal."""
    return _squares(sweep, cells, None, sweep.backend.dtype)


def adjacency(sweep: Sweep, cells: np.ndarray, threshold: float) -> np.ndarray:
    """Cells × genes × genes edges, False on the diagonal."""
    return _squares(sweep, cells, threshold, bool)


def degree_blocks(
    sweep: Sweep, cells: np.ndarray, threshold: float
) -> Iterator[tuple[slice, np.ndarray]]:
    """The degrees of consecutive spans of ``cells``, for results too large to hold."""
    for span, block in sweep(Degrees(_scalar(threshold)), cells, label="Degrees"):
        yield span, block[: span.stop - span.start]


def degree(
    sweep: Sweep, cells: np.ndarray, threshold: float, columns: np.ndarray | None = None
) -> np.ndarray:
    """Cells × genes degrees; ``columns`` keeps those of some genes, counted among all.

    A source may have its own ``degrees``, which give blocks in any order, or None.
    Several processes share the cells, and must all make the call.
    """
    kept = slice(None) if columns is None else columns
    own = cells[processes.own_rows(len(cells))]
    out = np.empty((len(own), len(sweep.genes[kept])), np.int16)
    shortcut = getattr(sweep.source, "degrees", None)
    blocks = shortcut and shortcut(own, sweep.genes, threshold, sweep.backend)
    for rows, block in blocks or degree_blocks(sweep, own, threshold):
        out[rows] = block[:, kept]
    return processes.gathered(out)


def set_sums(
    sweep: Sweep, cells: np.ndarray, members: np.ndarray, threshold: float | None = None
) -> np.ndarray:
    """Cells × sets: the sum of the scores' sizes, or the number of edges, within sets of genes.

    ``members`` is a mask of sets × genes.
    """
    tiling = sweep.tiling
    grouped = pad_rows(members.T.astype(float), tiling.n_groups * tiling.side)
    reducer = SetSums(grouped.reshape(tiling.n_groups, tiling.side, -1), _scalar(threshold))
    blocks = sweep(reducer, cells, label="Sets")
    return np.concatenate([block[: span.stop - span.start] for span, block in blocks])


def edge_counts(
    sweep: Sweep, members: sparse.csr_array, threshold: float | None
) -> Iterator[tuple[slice, np.ndarray]]:
    """How many cells of each group have each edge, a few groups at a time.

    ``members`` is groups × cells, with ones. Groups that share cells are cheapest side by side.
    With no threshold, the counts are the sums of the scores.
    """
    tiling, n_groups = sweep.tiling, members.shape[0]
    # The sums of a few blocks are alive at once, at four bytes a pair.
    affordable = sweep.backend.memory // (32 * tiling.n_tiles * tiling.side**2)
    width = int(np.clip(affordable, 1, GROUPS_A_SWEEP))
    for groups in sweep.backend.progress(spans(n_groups, width), -(-n_groups // width), "Edges"):
        tiles = _tile_counts(sweep, members[groups], threshold, width)
        counts = np.empty((len(tiles), tiling.n_genes, tiling.n_genes), tiles.dtype)
        tiling.to_squares(tiles, counts)
        yield groups, counts


def _tile_counts(
    sweep: Sweep, members: sparse.csr_array, threshold: float | None, width: int
) -> np.ndarray:
    cells, tiling = np.unique(members.indices), sweep.tiling
    columns = members[:, cells].tocsc()

    def weights(span: slice) -> np.ndarray:
        return pad_rows(dense(columns[:, span], sweep.backend.dtype), width).T

    dtype = sweep.backend.dtype if threshold is None else np.int32
    total = np.zeros((members.shape[0], tiling.n_tiles, tiling.side, tiling.side), dtype)
    for _, block in sweep(KeptTiles(_scalar(threshold)), cells, weights, label="Cells"):
        np.add(total, block[: len(total)], out=total, casting="unsafe")
    return total


def _squares(
    sweep: Sweep, cells: np.ndarray, threshold: float | None, dtype: DTypeLike
) -> np.ndarray:
    n_genes = sweep.tiling.n_genes
    out = np.empty((len(cells), n_genes, n_genes), dtype)
    reducer = KeptTiles(_scalar(threshold))
    for span, block in sweep(reducer, cells, bytes_a_pair=2 * out.itemsize, label="Networks"):
        sweep.tiling.to_squares(block[: span.stop - span.start], out[span])
    return out


def _scalar(value: float | None) -> Any:
    """An array, not a Python number, so that every threshold shares one compiled program."""
    return None if value is None else np.asarray(value, np.float64)
