"""Step one: expression standardised within types, and each type's covariance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from jcoexp.cssn.model import log_cpm, scatter, standardize
from jcoexp.cssn.residuals import Residuals
from jcoexp.devices import Backend, Matrix, compiled, dense, processes, read_rows, row_spans, spans
from jcoexp.pairs import pair_index, to_triangle

CELLS_A_SCATTER = 512


class Cells(NamedTuple):
    """A block of cells on its way to the device."""

    values: Any
    types: Any
    depth: Any

    def normalized(self) -> Float[Array, "cells genes"]:
        return self.values if self.depth is None else jax.vmap(log_cpm)(self.values, self.depth)


class Standardizer(eqx.Module):
    """Each gene's mean and standard deviation in each type."""

    mean: Any
    deviation: Any

    def __call__(self, cells: Cells) -> Float[Array, "cells genes"]:
        moments = self.mean[cells.types], self.deviation[cells.types]
        return jax.vmap(standardize)(cells.normalized(), *moments)


@dataclass(frozen=True)
class Expression:
    """Source values on the host. The standardised ones are dense, so blocks rebuild them."""

    values: Matrix
    types: np.ndarray
    """Each cell's type, numbered from 0."""
    depth: np.ndarray | None = None
    """Each cell's total count, if the values are to become log2(1 + CPM)."""
    hidden: np.ndarray | None = None
    """A mask of the cells that are held out, whose values no fit may use."""
    residuals: Residuals | None = None
    """The adaptive method's normalisation, in place of ``depth``."""

    @property
    def observed(self) -> np.ndarray:
        """A mask of the cells to fit."""
        return np.ones(len(self.types), bool) if self.hidden is None else ~self.hidden

    @property
    def groups(self) -> np.ndarray:
        """Each cell's type, or its type within its slice where those are normalised apart."""
        return self.types if self.residuals is None else self.residuals.group

    def loaded(self, cells: slice) -> "Expression":
        """A span of cells, in memory."""
        types, depth, hidden = jax.tree.map(
            lambda each: each[cells], (self.types, self.depth, self.hidden)
        )
        residuals = self.residuals and self.residuals.of_cells(cells)
        return Expression(read_rows(self.values, cells), types, depth, hidden, residuals)

    def block(self, cells: np.ndarray, genes: np.ndarray | None, dtype: np.dtype) -> Cells:
        values = dense(read_rows(self.values, cells, genes), dtype)
        if self.residuals is not None:
            values = self.residuals(values, cells, genes)
        return Cells(values, self.types[cells], None if self.depth is None else self.depth[cells])

    def standardized(
        self,
        standardizer: Standardizer,
        cells: np.ndarray,
        dtype: np.dtype,
    ) -> np.ndarray:
        """Cells × genes: x̃ of some cells, on the host."""
        block = self.block(cells, None, dtype)
        values = block.values if block.depth is None else np.asarray(block.normalized(), dtype)
        mean, deviation = standardizer.mean.astype(dtype), standardizer.deviation.astype(dtype)
        scale = np.divide(1, deviation, np.zeros_like(deviation), where=deviation > 0)
        return (values - mean[block.types]) * scale[block.types]


@compiled
def scatter_block(
    cells: Cells, weight: Float[Array, " cells"]
) -> tuple[Float[Array, " genes"], Float[Array, "genes genes"]]:
    """The mean and scatter of a block of cells of one type."""
    return scatter(cells.normalized(), weight)


def type_moments(expression: Expression, backend: Backend) -> tuple[Standardizer, np.ndarray]:
    """The types' moments, and their covariances Σ̂ₖ of standardised values as triangles.

    A gene that is constant within a type has variance 1 there and no covariance, so it adds no
    correlation. In a type of one cell that is every gene.
    """
    n_types, n_genes = int(expression.types.max()) + 1, expression.values.shape[1]
    triangles = np.zeros((n_types, n_genes * (n_genes + 1) // 2), backend.dtype)
    pieces = []
    # A file is read once, in order, and each part of it is sorted by type in memory.
    parts = row_spans(
        expression.values, processes.own_rows(len(expression.types)), backend.memory // 16
    )
    for part in backend.progress(parts, len(parts), "Covariances"):
        for kind, count, mean, triangle in _scatters(expression.loaded(part), backend):
            triangles[kind] += triangle
            pieces.append((kind, count, mean))

    kinds, counts, means = (
        processes.gathered(np.array(each)) for each in zip(*pieces, strict=True)
    )
    triangles = processes.summed(triangles)
    moments = backend.each(
        lambda kind: _finish(triangles[kind], means[kinds == kind], counts[kinds == kind]),
        range(n_types),
    )
    return Standardizer(*np.stack(moments, axis=1)), triangles


def _scatters(
    expression: Expression, backend: Backend
) -> Iterator[tuple[int, int, np.ndarray, np.ndarray]]:
    """The type, size, mean and scatter of pieces that each hold cells of one type."""
    size = CELLS_A_SCATTER * len(backend.devices)
    observed = np.flatnonzero(expression.observed)
    order = observed[np.argsort(expression.types[observed], kind="stable")]
    by_type = np.split(order, np.cumsum(np.bincount(expression.types[observed]))[:-1])
    pieces = [cells[span] for cells in by_type for span in spans(len(cells), size)]

    def work(cells: np.ndarray) -> tuple[int, int, np.ndarray, np.ndarray]:
        block = expression.block(cells, None, backend.dtype), np.ones(len(cells))
        mean, square = jax.device_get(scatter_block(*backend.shard(block, size)))
        return expression.types[cells[0]], len(cells), mean, to_triangle(square)

    return backend.map(work, pieces, "Scatter")


def _finish(
    triangle: np.ndarray, means: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Turn the summed scatter of a type's pieces into its correlation, in place."""
    genes = np.arange(means.shape[1])
    diagonal = pair_index(genes, genes, len(genes))
    mean = counts @ means / max(counts.sum(), 1)
    if len(counts) > 1:  # the scatter between the pieces' means (Chan, Golub and LeVeque)
        apart = (np.sqrt(counts)[:, None] * (means - mean)).astype(triangle.dtype)
        triangle += to_triangle(apart.T @ apart)
    deviation = np.sqrt(triangle[diagonal] / max(counts.sum() - 1, 1), dtype=np.float64)
    # A spread within rounding of the mean is no spread.
    deviation[deviation <= 4 * np.finfo(triangle.dtype).eps * np.abs(mean)] = 0
    norm = np.sqrt(np.where(deviation > 0, triangle[diagonal], np.inf))
    triangle /= to_triangle(np.outer(norm, norm))
    triangle[diagonal] = 1
    return mean, deviation
