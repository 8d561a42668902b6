"""Counts on the host, served to the devices in blocks of cells and in blocks of genes."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jcoexp.devices import Backend, Matrix, dense, round_up, spans

# Counts in a block. On a CPU a block's temporary arrays then stay in the cache.
CPU_BLOCK = 2**17
ACCELERATOR_BLOCK = 2**27
FEWEST_GENES = 8


class Counts:
    """A cells × genes matrix, dense or sparse, and the dataset of each cell.

    Blocks stay on the devices if the memory budget holds them all, and are otherwise made anew
    in each pass, so that a large sparse matrix is never dense as a whole.
    """

    def __init__(
        self, matrix: Matrix, batch: np.ndarray | None = None, backend: Backend | None = None
    ) -> None:
        self.backend = backend = backend or Backend.of()
        self.matrix: Matrix = (
            sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
        )
        self.n_cells, self.n_genes = matrix.shape
        self.batch = np.zeros(self.n_cells, np.int32) if batch is None else np.asarray(batch)
        self.batch_sizes = np.bincount(self.batch)

        n_devices, itemsize = len(backend.devices), backend.dtype.itemsize
        block = ACCELERATOR_BLOCK if backend.accelerated else CPU_BLOCK
        block = n_devices * min(block, backend.memory // (64 * itemsize))
        self.padded_cells = round_up(self.n_cells, n_devices)
        self.cells_a_block = round_up(_even(self.n_cells, block // self.n_genes), n_devices)
        self.genes_a_block = _even(self.n_genes, max(block // self.n_cells, FEWEST_GENES))
        self.cell_spans = spans(self.n_cells, self.cells_a_block)
        self.gene_spans = spans(self.n_genes, self.genes_a_block)
        self._resident = 4 * itemsize * self.n_cells * self.n_genes <= backend.memory * n_devices
        self._kept: dict[tuple[str, int], Any] = {}

    def cell_block(self, cells: slice) -> Any:
        """Some cells' counts of all genes, for the devices."""
        return self._block(("cells", cells.start), lambda: self.matrix[cells], self.cells_a_block)

    def gene_block(self, genes: slice) -> Any:
        """All cells' counts of some genes, for the devices."""
        columns = self.padded_genes(genes)
        return self._block(
            ("genes", genes.start), lambda: self._by_gene[:, columns], self.padded_cells
        )

    def padded_genes(self, genes: slice) -> np.ndarray:
        """The genes of a block. The last block repeats a gene, which keeps its densities finite."""
        return np.minimum(np.arange(self.genes_a_block) + genes.start, genes.stop - 1)

    def _block(self, name: tuple[str, int], read: Callable[[], Any], length: int) -> Any:
        if name in self._kept:
            return self._kept[name]
        block = self.backend.shard(dense(read(), self.backend.dtype), length, keep=self._resident)
        return self._kept.setdefault(name, block) if self._resident else block

    @cached_property
    def _by_gene(self) -> Any:
        return self.matrix.tocsc() if sparse.issparse(self.matrix) else self.matrix


def _even(length: int, most: int) -> int:
    """The size of the fewest equal blocks of at most ``most``, which wastes least on padding."""
    return -(-length // -(-length // max(most, 1)))
