"""Counts on the host: their samples of cells, and their blocks for the devices."""

from functools import cached_property

import jax
import numpy as np
from scipy import sparse

from jcoexp.devices import Backend, Blocks, Matrix, dense, processes, read_rows, row_spans
from jcoexp.errors import InputError
from jcoexp.sclm.inference.state import Cohort, Start


class Counts:
    """A cells × genes matrix, dense or sparse, and the dataset and any covariates of each cell.

    With several processes, ``matrix`` holds this process's `rows` and the rest all cells. A
    ``whole`` matrix is instead one that every process has.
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
        self.backend = backend = backend or Backend.from_options()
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

    @cached_property
    def blocks(self) -> Blocks:
        """Blocks of one dataset each, which every fit to these counts shares."""
        return Blocks(self.matrix, self.all_batches, self.backend, first_row=self.rows.start)

    def cohort(self, starts: dict[str, Start], size_factors: np.ndarray | None = None) -> Cohort:
        """The algorithm's data, with the counts in blocks and the rest on the device."""
        given = self.all_batches, self.all_covariates, self.totals(), size_factors, starts
        return Cohort(self.blocks, *self.backend.on_first(given))

    def gathered(self, rows: np.ndarray) -> np.ndarray:
        """Values of all cells, from each process's values of its own."""
        return processes.gathered(rows) if self.spread else rows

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
        ones = np.ones(self.n_genes, np.float32)
        sums = [read_rows(self.matrix, rows) @ ones for rows in row_spans(self.matrix)]
        return self.gathered(np.concatenate([ones[:0], *sums])) + 0.5
