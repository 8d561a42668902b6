"""The one pass over the cells of a matrix, which owns streaming, threads and processes."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree
from scipy import sparse

from jcoexp.devices import processes
from jcoexp.devices.backend import Backend, compiled
from jcoexp.devices.blocks import Matrix, bucket, dense, pad_rows, read_rows, row_spans, spans

CELLS_A_BLOCK, ACCELERATOR_CELLS_A_BLOCK = 512, 8192


class Compressed(NamedTuple):
    """The non-zero values of a block, and their positions in its flattened dense form."""

    values: Float[Array, " entries"]
    positions: Int[Array, " entries"]
    shape: Float[Array, "cells genes 0"]
    """An empty array, which carries the shape through ``jit``."""


@compiled
def densify(block: Compressed) -> Float[Array, "cells genes"]:
    """Make a block dense on the device."""
    n_cells, n_genes, _ = block.shape.shape
    flat = jnp.zeros(n_cells * n_genes, block.values.dtype).at[block.positions].add(block.values)
    return flat.reshape(n_cells, n_genes)


@compiled
def add(total: PyTree, more: PyTree) -> PyTree:
    """The sum of two trees."""
    return jax.tree.map(jnp.add, total, more)


class Blocks:
    """This process's rows of a matrix, in blocks of one shape that each hold cells of one group.

    Blocks go to the device still sparse, and stay there if they fit the memory budget.
    """

    def __init__(self, matrix: Matrix, groups: np.ndarray, backend: Backend) -> None:
        self.matrix, self.groups, self.backend = matrix, groups, backend
        own = processes.own_rows(len(groups))
        # A file is read once, in order, and each part of it is sorted in memory.
        whole = isinstance(matrix, np.ndarray) or sparse.issparse(matrix)
        self._parts = [own] if whole else row_spans(matrix, own, backend.memory // 16)
        most = ACCELERATOR_CELLS_A_BLOCK if backend.accelerated else CELLS_A_BLOCK
        typical = len(groups) // (max(len(self._parts), 1) * (int(groups.max()) + 1))
        self.size = min(bucket(max(typical, 64)), most) * len(backend.devices)
        self._resident: dict[tuple[int, int], Any] = {}
        self._room = backend.memory // 2
        # A call to the device costs more than making a few small blocks dense does.
        self._small = not backend.accelerated and 256 * np.prod(matrix.shape) <= backend.memory

    def map(self, work: Callable[[np.ndarray, Array], Any], label: str) -> Iterator[Any]:
        """``work(rows, values)`` for every block, whose ``values`` are dense and padded."""
        for number, part in enumerate(self.backend.progress(self._parts, len(self._parts), label)):
            order = np.argsort(self.groups[part], kind="stable")
            runs = np.split(order, np.flatnonzero(np.diff(self.groups[part][order])) + 1)
            pieces = [run[span] for run in runs for span in spans(len(run), self.size)]
            keys = [(number, k) for k in range(len(pieces))]
            rows = None if self._resident.keys() >= set(keys) else read_rows(self.matrix, part)

            def run(k: int, part: slice = part, at: Any = (rows, pieces, keys)) -> Any:
                rows, pieces, keys = at
                block = self._resident.get(keys[k])
                if block is None:
                    block = self._send(keys[k], read_rows(rows, pieces[k]))
                return work(part.start + pieces[k], self._dense(block))

            yield from self.backend.map(run, range(len(pieces)), label * (len(self._parts) == 1))

    def take(self, cells: np.ndarray) -> np.ndarray:
        """Any cells, dense, in every process."""

        def read(rows: np.ndarray) -> np.ndarray:
            return dense(read_rows(self.matrix, rows), self.backend.dtype)

        return processes.from_all_processes(read, cells, len(self.groups))

    def release(self) -> None:
        """Free the blocks that were kept. A later pass reads them again."""
        self._resident.clear()

    def _send(self, key: tuple[int, int], rows: Any) -> Any:
        dtype, shape = self.backend.dtype, (self.size, rows.shape[1])
        if sparse.issparse(rows) and not self._small:
            starts = np.arange(0, rows.shape[0] * shape[1], shape[1], dtype=np.int32)
            positions = np.repeat(starts, np.diff(rows.indptr)) + rows.indices.astype(np.int32)
            length = bucket(max(rows.nnz, shape[0] * shape[1] // 64))
            entries = (pad_rows(each, length) for each in (rows.data.astype(dtype), positions))
            block: Any = Compressed(*entries, np.empty((*shape, 0), dtype))  # type: ignore
        else:
            block = pad_rows(dense(rows, dtype), self.size)
        self._room -= sum(leaf.nbytes for leaf in jax.tree.leaves(block))
        if self._room >= 0:
            block = self._resident[key] = (
                jax.device_put(block) if self.backend.accelerated else block
            )
        return block

    def _dense(self, block: Any) -> Array:
        values = densify(block) if isinstance(block, Compressed) else block
        return values if len(self.backend.devices) == 1 else self.backend.shard(values, self.size)


def reduce(
    step: Callable[..., tuple[PyTree, PyTree]],
    values: Blocks | Float[Array, "cells genes"],
    cells: PyTree,
    *shared: PyTree,
    by: Any,
    n_groups: int,
    label: str = "",
) -> tuple[PyTree, PyTree]:
    """Run ``step(block, cells, *shared)`` on blocks whose cells share their label in ``by``.

    ``cells`` holds arrays with a row a cell, which padding zeroes. The step returns sums and values
    for each cell. The first come back added up by label, and the second in the order of the cells.
    An array goes through one ``scan``, so that the pass can be traced. The groups of `Blocks` must
    divide the labels, and every process must make the call.
    """
    if not isinstance(values, Blocks):
        return _scan(step, values, cells, shared, by, n_groups)
    backend, own = values.backend, processes.own_rows(len(by))
    shared = backend.replicate(shared)

    def work(rows: np.ndarray, block: Array) -> tuple[np.ndarray, PyTree, PyTree]:
        chosen = backend.shard(jax.tree.map(lambda leaf: leaf[rows], cells), values.size)
        return rows, *jax.block_until_ready(step(block, chosen, *shared))

    totals: dict[int, PyTree] = {}
    pieces = []
    with backend.active():
        for rows, sums, each in values.map(work, label):
            key = int(by[rows[0]])
            totals[key] = add(totals[key], sums) if key in totals else sums
            pieces.append((rows, each))
    order = np.argsort(np.concatenate([rows for rows, _ in pieces]) - own.start)

    def in_order(*parts: Array) -> np.ndarray:
        kept = [
            np.asarray(part)[: len(rows)] for part, (rows, _) in zip(parts, pieces, strict=True)
        ]
        return processes.gathered(np.concatenate(kept)[order])

    stacked = jax.tree.map(lambda leaf: np.zeros((n_groups, *leaf.shape), leaf.dtype), sums)
    while totals:  # each is let go once it is copied, since they may be large
        key, total = totals.popitem()
        for out, leaf in zip(jax.tree.leaves(stacked), jax.tree.leaves(total), strict=True):
            out[key] = leaf
    return processes.summed(stacked), jax.tree.map(in_order, *(each for _, each in pieces))


def map_cells(step: Callable[..., Array], cells: PyTree, *shared: PyTree) -> Array:
    """``step(block, *shared)`` on consecutive blocks of ``cells``, in one scan if they are traced."""
    n_cells = len(jax.tree.leaves(cells)[0])
    size = min(bucket(max(n_cells, 256)), 2048)
    if all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(cells)):
        out = None
        for span in spans(n_cells, size):
            part = step(
                jax.tree.map(lambda leaf, at=span: pad_rows(leaf[at], size), cells), *shared
            )
            out = np.empty((n_cells, *part.shape[1:]), part.dtype) if out is None else out
            out[span] = np.asarray(part)[: span.stop - span.start]
        return out  # type: ignore[return-value]
    rows = jnp.arange(n_cells + -n_cells % size).reshape(-1, size)
    found = jax.lax.map(lambda at: step(jax.tree.map(lambda leaf: leaf[at], cells), *shared), rows)
    return found.reshape(-1, *found.shape[2:])[:n_cells]


def _scan(
    step: Callable[..., tuple[PyTree, PyTree]],
    values: Float[Array, "cells genes"],
    cells: PyTree,
    shared: tuple[PyTree, ...],
    by: Int[Array, " cells"],
    n_groups: int,
) -> tuple[PyTree, PyTree]:
    n_cells = len(values)
    size = min(bucket(max(n_cells // n_groups, 64)), CELLS_A_BLOCK)
    order, counts = jnp.argsort(by, stable=True), jnp.bincount(by, length=n_groups)
    padding = -counts % size
    slots = jnp.arange(n_cells) + (jnp.cumsum(padding) - padding)[by[order]]
    table = jnp.full((n_cells // size + n_groups) * size, n_cells).at[slots].set(order)

    def run(rows: Array) -> tuple[PyTree, PyTree]:
        block = jax.tree.map(
            lambda leaf: jnp.take(leaf, rows, axis=0, mode="fill", fill_value=0), (values, cells)
        )
        return step(*block, *shared)

    def add_block(totals: PyTree, rows: Array) -> tuple[PyTree, PyTree]:
        sums, each = run(rows)
        label = jnp.take(by, rows[0], mode="fill", fill_value=n_groups)
        return jax.tree.map(lambda t, s: t.at[label].add(s, mode="drop"), totals, sums), each

    shapes = jax.eval_shape(run, table[:size])[0]
    zeros = jax.tree.map(lambda leaf: jnp.zeros((n_groups, *leaf.shape), leaf.dtype), shapes)
    totals, each = jax.lax.scan(add_block, zeros, table.reshape(-1, size))
    places = jnp.zeros(n_cells, int).at[order].set(slots)
    return totals, jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[places], each)
