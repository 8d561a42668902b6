"""Counts on the host, served to the devices in blocks of cells and in blocks of genes."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import jax
import numpy as np
from scipy import sparse

from jcoexp.devices import Backend, Matrix, dense, pad_rows, processes, round_up, spans
from jcoexp.errors import InputError

# Counts in a block. On a CPU a block's temporary arrays then stay in the cache.
CPU_BLOCK = 2**19
ACCELERATOR_BLOCK = 2**27
FEWEST_GENES = 32
RUN_LENGTHS = (64, 16, 4, 1)


class Counts:
    """A cells × genes matrix, dense or sparse, and the dataset and any covariates of each cell.

    Blocks stay on the devices if the memory budget holds them all, and are otherwise made anew
    in each pass, so that a large sparse matrix is never dense as a whole.

    With several processes, ``matrix`` holds this process's `rows` and the rest all cells. A
    ``whole`` matrix is instead one that every process has, and works on by itself.
    """

    def __init__(
        self,
        matrix: Matrix,
        batch: np.ndarray | None = None,
        backend: Backend | None = None,
        *,
        covariates: np.ndarray | None = None,
        whole: bool = False,
    ) -> None:
        self.backend = backend = backend or Backend.of()
        self.matrix: Matrix = (
            sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
        )
        self.all_batches = (
            np.zeros(matrix.shape[0], np.int32) if batch is None else np.asarray(batch)
        )
        self.n_cells, self.n_genes = len(self.all_batches), matrix.shape[1]
        self.spread = not whole and jax.process_count() > 1
        self.rows = processes.own_rows(self.n_cells) if self.spread else slice(0, self.n_cells)
        self.batch, self.batch_sizes = self.all_batches[self.rows], np.bincount(self.all_batches)
        self.all_covariates = np.zeros((self.n_cells, 0)) if covariates is None else covariates
        self.covariates = self.all_covariates[self.rows]
        if len(self.batch) != matrix.shape[0]:
            raise InputError(
                f"There are {matrix.shape[0]} rows of counts for {len(self.batch)} cells."
            )

        self._run = _run_length(self.batch_sizes)
        self._slots, self._run_batches = _in_runs(self.batch, self._run)
        n_runs = int(self.gathered(np.array([len(self._run_batches)])).max())
        n_rows = processes.most_rows(self.n_cells) if self.spread else self.n_cells
        n_devices, itemsize = len(backend.devices), backend.dtype.itemsize
        block = ACCELERATOR_BLOCK if backend.accelerated else CPU_BLOCK
        block = n_devices * min(block, backend.memory // (64 * itemsize))
        fewest = min(backend.memory // (16 * itemsize * n_runs * self._run), FEWEST_GENES)
        self.cells_a_block = round_up(_even(n_rows, block // self.n_genes), n_devices)
        self.genes_a_block = _even(self.n_genes, max(block // (2 * n_runs * self._run), fewest))
        runs = round_up(_even(n_runs, block // 16 // self.genes_a_block // self._run), n_devices)
        self.n_chunks, self.cells_a_chunk = -(-n_runs // runs), runs * self._run
        self.cell_spans = spans(len(self.batch), self.cells_a_block)
        self.gene_spans = spans(self.n_genes, self.genes_a_block)
        self._resident = 4 * itemsize * n_rows * self.n_genes <= backend.memory * n_devices
        self._kept: dict[tuple[str, int], Any] = {}

    def gathered(self, rows: np.ndarray) -> np.ndarray:
        """Values of all cells, from each process's values of its own."""
        return processes.gathered(rows) if self.spread else rows

    def summed(self, tree: Any) -> Any:
        """Sums over all cells, from each process's sums over its own."""
        return processes.summed(tree) if self.spread else tree

    def shuffled(self, seed: int | list[int]) -> np.ndarray:
        """A random priority for each of all cells."""
        return np.random.default_rng(seed).random(self.n_cells)

    def lowest(self, priority: np.ndarray, size: int) -> np.ndarray:
        """A mask of about ``size`` of all cells: those of lowest priority in each dataset.

        Small datasets get more than their share, so that each has enough to estimate its θ.
        """
        sizes, rank = self.batch_sizes, np.empty(self.n_cells, int)
        first = np.repeat(np.cumsum(sizes) - sizes, sizes)
        rank[np.lexsort((priority, self.all_batches))] = np.arange(self.n_cells) - first
        quota = np.maximum(sizes * size / self.n_cells, size / (4 * len(sizes)))
        return rank < quota[self.all_batches]

    def subset(self, cells: np.ndarray) -> "Counts":
        """The cells of a mask, dense, and whole in every process."""
        values = self.gathered(dense(self.matrix[cells[self.rows]], self.backend.dtype))
        batch, covariates = self.all_batches[cells], self.all_covariates[cells]
        return Counts(values, batch, self.backend, covariates=covariates, whole=True)

    def totals(self) -> np.ndarray:
        """The sum of every cell's counts, plus a half so that an empty cell has a logarithm."""
        return self.gathered(self.matrix @ np.ones(self.n_genes, np.float32)) + 0.5

    def cell_block(self, cells: slice) -> Any:
        """Some of this process's cells × all genes, for its devices."""

        def make() -> Any:
            block = dense(self.matrix[cells], self.backend.dtype)
            return self.backend.shard(block, self.cells_a_block, keep=self._resident)

        return self._block(("cells", cells.start), make)

    def gene_block(self, genes: slice) -> Any:
        """Some genes in all cells, `in_chunks`."""

        def make() -> Any:
            block = self._spaced(self._by_gene[self.padded_genes(genes)])
            return self._chunked(dense(block, self.backend.dtype), self._resident)

        return self._block(("genes", genes.start), make)

    def in_chunks(self, values: np.ndarray) -> Any:
        """``... × this process's cells`` as ``chunks × ... × cells``, for all devices.

        The cells are put in runs of one dataset, with zeros where a run is not full.
        """
        return self._chunked(self._spaced(values))

    @cached_property
    def run_batches(self) -> Any:
        """Chunks × runs: the dataset of each run of `in_chunks`."""
        return self._chunked(
            pad_rows(self._run_batches, self.n_chunks * self.cells_a_chunk // self._run)
        )

    def padded_genes(self, genes: slice) -> np.ndarray:
        """The genes of a block. The last block repeats a gene, which keeps its densities finite."""
        return np.minimum(np.arange(self.genes_a_block) + genes.start, genes.stop - 1)

    def _spaced(self, values: Any) -> Any:
        shape = *values.shape[:-1], self.n_chunks * self.cells_a_chunk
        if sparse.issparse(values):
            return sparse.csr_array(
                (values.data, self._slots[values.indices], values.indptr), shape
            )
        spaced = np.zeros(shape, values.dtype)
        spaced[..., self._slots] = values
        return spaced

    def _chunked(self, values: np.ndarray, keep: bool = True) -> Any:
        chunks = np.moveaxis(values.reshape(*values.shape[:-1], self.n_chunks, -1), -2, 0)
        return self.backend.shard_last(chunks, keep=keep, everywhere=self.spread)

    def _block(self, name: tuple[str, int], make: Callable[[], Any]) -> Any:
        if self._resident and name not in self._kept:
            self._kept[name] = make()
        return self._kept[name] if self._resident else make()

    @cached_property
    def _by_gene(self) -> Any:
        return self.matrix.T.tocsr() if sparse.issparse(self.matrix) else self.matrix.T


def _run_length(sizes: np.ndarray) -> int:
    """The longest run whose padding no more than doubles datasets of these sizes."""
    return next(run for run in RUN_LENGTHS if (-sizes % run).sum() <= sizes.sum())


def _in_runs(batch: np.ndarray, run: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's place when every dataset is padded to whole runs, and each run's dataset."""
    sizes, order = np.bincount(batch), np.argsort(batch, kind="stable")
    padding, slots = -sizes % run, np.empty(len(batch), np.int32)
    slots[order] = np.arange(len(batch)) + (np.cumsum(padding) - padding)[batch[order]]
    return slots, np.repeat(np.arange(len(sizes)), (sizes + padding) // run)


def _even(length: int, most: int) -> int:
    """The size of the fewest equal blocks of at most ``most``, which wastes least on padding."""
    return -(-length // -(-length // max(most, 1)))
