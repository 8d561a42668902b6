"""Edge lists: of every cell, or of groups of cells."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jcoexp._adata.columns import aligned, labels, positions
from jcoexp.devices import spans
from jcoexp.errors import InputError
from jcoexp.io.exports.reducers import EdgeScores, PairSums, pair_places
from jcoexp.io.table_writer import table_suffix, write_blocks
from jcoexp.options import EdgeOptions
from jcoexp.pairs import Sweep

if TYPE_CHECKING:
    from jcoexp.get import Networks

PAIRS_A_FRAME = 2**24
LEAST_BYTES = 3
"""No format stores an edge in less: its correlation is 23 bits that do not compress."""


def write_edges(
    networks: "Networks", path: str | os.PathLike[str], *, cells: Any = None, genes: Any = None
) -> int:
    """Write every cell's edges, and return their number.

    The columns are ``cell``, ``gene_a``, ``gene_b`` and ``correlation``, and each pair is listed
    once. Blocks of cells are written as they are computed, so the memory needed does not grow
    with the cells. The suffix is one that `write_table` takes; Parquet is by far the smallest.
    """
    table_suffix(path)
    selection = Selection(networks, cells, genes)
    return write_blocks(_within_disk(selection.cell_edges(), len(selection.rows), Path(path)), path)


def group_edges(
    networks: "Networks",
    *,
    cells: Any = None,
    genes: Any = None,
    groups: pd.Series | None = None,
    min_frequency: float = EdgeOptions.model_fields["min_frequency"].default,
) -> pd.DataFrame:
    """The edges that at least ``min_frequency`` of some cells have.

    The columns are ``gene_a``, ``gene_b``, ``frequency``, and ``correlation``, which is the mean
    over all those cells. Given ``groups``, a label for each cell such as a column of ``obs``, the
    table has the edges of each, after a column ``group``.
    """
    least = EdgeOptions.parse({"min_frequency": min_frequency}).min_frequency
    selection = Selection(networks, cells, genes)
    if groups is None:
        return selection.shared_edges(selection.rows, least)
    groups = aligned(pd.Series(groups), networks.cells)
    if len(groups) != len(networks.cells):
        raise InputError(f"groups has {len(groups):,} labels for {len(networks.cells):,} cells.")
    name = str(groups.name or "groups")
    found = labels(groups.iloc[selection.rows].to_frame(name), name, "groups")
    tables = [
        selection.shared_edges(selection.rows[found.codes == k], least)
        for k in range(len(found.names))
    ]
    table = pd.concat(tables, ignore_index=True)
    codes = np.repeat(np.arange(len(tables)), [len(each) for each in tables])
    table.insert(0, "group", pd.Categorical.from_codes(codes, found.names))
    return table


class Selection:
    """Some cells and genes of the networks, ready to be swept."""

    def __init__(self, networks: "Networks", cells: Any, genes: Any) -> None:
        self.rows = positions(cells, networks.cells, "cells")
        columns = pd.unique(positions(genes, networks.genes, "analysed genes"))
        if not len(self.rows) or len(columns) < 2:
            raise InputError(
                f"Edges need a cell and two genes; {len(self.rows):,} cells and {len(columns):,} "
                "genes are selected."
            )
        self.genes, self._cells = networks.genes[columns], networks.cells
        self._sweep: Sweep = networks.sweep(columns)
        self._threshold: Any = np.asarray(networks.threshold, np.float64)
        self._first, self._second, self._places = pair_places(self._sweep.tiling)

    def cell_edges(self) -> Iterator[tuple[int, pd.DataFrame]]:
        """The edges of a few cells at a time, each after the number of cells done so far."""
        size = 2 * self._sweep.backend.dtype.itemsize
        blocks = self._sweep(
            EdgeScores(self._threshold), self.rows, bytes_a_pair=size, label="Edges"
        )
        for span, block in blocks:
            for part in spans(span.stop - span.start, PAIRS_A_FRAME // len(self._places) + 1):
                scores = block[:, part]
                found = np.flatnonzero((scores != 0)[self._places])
                pair, cell = np.divmod(found, scores.shape[1])
                order = np.argsort(cell.astype(np.min_scalar_type(scores.shape[1])), kind="stable")
                pair, cell = pair[order], cell[order]
                codes, names = pd.factorize(self._cells[self.rows[span][part]])
                columns = {
                    "cell": pd.Categorical.from_codes(codes[cell], names),
                    **self._named(pair),
                    "correlation": scores[self._places[pair], cell].clip(-1, 1),
                }
                yield span.start + part.stop, pd.DataFrame(columns, copy=False)

    def shared_edges(self, rows: np.ndarray, min_frequency: float) -> pd.DataFrame:
        """The edges that at least ``min_frequency`` of the cells at ``rows`` have."""
        sums = np.zeros((2, len(self._places)))
        for _, block in self._sweep(
            PairSums(self._threshold), rows, lambda span: np.ones(len(rows[span])), label="Edges"
        ):
            sums += block.reshape(2, -1).take(self._places, axis=1)
        frequency, correlation = sums / len(rows)
        pairs = np.flatnonzero(frequency >= min_frequency)
        measures = {"frequency": frequency[pairs], "correlation": correlation[pairs].clip(-1, 1)}
        return pd.DataFrame(self._named(pairs) | measures)

    def _named(self, pairs: np.ndarray) -> dict[str, Any]:
        return {
            "gene_a": pd.Categorical.from_codes(self._first[pairs], self.genes),
            "gene_b": pd.Categorical.from_codes(self._second[pairs], self.genes),
        }


def _within_disk(
    frames: Iterator[tuple[int, pd.DataFrame]], n_cells: int, path: Path
) -> Iterator[pd.DataFrame]:
    """Refuse, from the first cells, a list that would fill the disk."""
    done, first = next(frames)
    row = LEAST_BYTES
    if path.suffix.lower() in (".csv", ".tsv"):
        row = len(first.head(100).to_csv(header=False, index=False)) // 100
    n_edges = len(first) * n_cells // done
    free = shutil.disk_usage(path.expanduser().resolve().parent).free
    if n_edges * row > free:
        raise InputError(
            f"About {n_edges:,} edges need {n_edges * row / 1e9:,.1f} GB or more, and the disk has "
            f"{free / 1e9:,.1f} GB free. Write .parquet, fewer cells or genes, or edges by group."
        )
    yield first
    yield from (frame for _, frame in frames)
