"""The one pass over the cells of a matrix, which owns streaming, threads and processes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PyTree
from scipy import sparse

from jcoexp.devices import processes
from jcoexp.devices.backend import Backend, compiled, no_progress
from jcoexp.devices.blocks import Matrix, bucket, dense, pad_rows, read_rows, row_spans, spans

CELLS_A_BLOCK, ACCELERATOR_CELLS_A_BLOCK = 512, 8192


class Compressed(NamedTuple):
    """The non-zero values of a block, and their positions in its flattened dense form."""

    values: Float[Array, " entries"]
    positions: Int[Array, " entries"]
    shape: Float[Array, "cells genes 0"]
    """An empty array, which carries the shape through ``jit``."""


@compiled
def densify(block: Compressed | Array, like: Float[Array, " 0"]) -> Float[Array, "cells genes"]:
    """Make a block dense on the device, with the type of ``like``."""
    if not isinstance(block, Compressed):
        return block.astype(like.dtype)
    n_cells, n_genes, _ = block.shape.shape
    flat = jnp.zeros(n_cells * n_genes, like.dtype).at[block.positions].add(block.values)
    return flat.reshape(n_cells, n_genes)


class Total(NamedTuple):
    """Marks a sum that `reduce` takes over all cells, not within each label."""

    value: Any


class Segments(NamedTuple):
    """Marks rows that `reduce` adds up by labels of their own. They come back as a `Total`."""

    rows: Float[Array, "cells columns"]
    labels: Any
    like: Float[Array, "segments 0"]
    """An empty array, which carries the number of labels through ``jit``."""


def _is_marked(node: Any) -> bool:
    return isinstance(node, Total | Segments)


def _zeros(sums: PyTree, n_groups: int) -> PyTree:
    def zeros(node: Any) -> Any:
        if isinstance(node, Segments):
            return Total(jnp.zeros((len(node.like), node.rows.shape[1]), node.rows.dtype))
        groups = () if isinstance(node, Total) else (n_groups,)
        return jax.tree.map(lambda leaf: jnp.zeros((*groups, *leaf.shape), leaf.dtype), node)

    return jax.tree.map(zeros, sums, is_leaf=_is_marked)


def _added(totals: PyTree, sums: PyTree, label: Array) -> PyTree:
    def add(total: Any, more: Any) -> Any:
        if isinstance(more, Segments):
            return Total(total.value.at[more.labels].add(more.rows))
        return (
            Total(total.value + more.value)
            if isinstance(more, Total)
            else total.at[label].add(more)
        )

    return jax.tree.map(add, totals, sums, is_leaf=_is_marked)


@compiled
def take_rows(cells: PyTree, rows: Int[ArrayLike, " block"]) -> PyTree:
    """Some rows of every array; zeros for a row past the end."""
    return jax.tree.map(lambda leaf: jnp.take(leaf, rows, axis=0, mode="fill", fill_value=0), cells)


@compiled
def empty_results(
    sums: PyTree, each: PyTree, like: Float[Array, "groups cells 0"]
) -> tuple[PyTree, PyTree]:
    """Zeros in which to `accumulate` what steps return."""
    n_groups, n_cells, _ = like.shape
    results = jax.tree.map(lambda leaf: jnp.zeros((n_cells, *leaf.shape[1:]), leaf.dtype), each)
    return _zeros(sums, n_groups), results


@partial(compiled, donate=(0, 1))
def accumulate(
    totals: PyTree, results: PyTree, sums: PyTree, each: PyTree, rows: Array, labels: Array
) -> tuple[PyTree, PyTree]:
    """Add a block's sums to those of its label, and write its cells' values, both in place."""
    results = jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), results, each)
    return _added(totals, sums, labels[0]), results


class Blocks:
    """This process's rows of a matrix, in blocks of one shape that each hold cells of one group.

    Blocks go to the device sparse, or as small integers if that takes fewer bytes. They stay there
    if they fit the memory budget. A matrix that lacks the cells of other processes says which is
    its ``first_row``.
    """

    def __init__(
        self, matrix: Matrix, groups: np.ndarray, backend: Backend, first_row: int = 0
    ) -> None:
        self.matrix, self.groups, self.backend, self._first = matrix, groups, backend, first_row
        own = processes.own_rows(len(groups))
        # A file is read once, in order, and each part of it is sorted in memory.
        whole = isinstance(matrix, np.ndarray) or sparse.issparse(matrix)
        self._parts = [own] if whole else row_spans(matrix, own, backend.memory // 16)
        most = ACCELERATOR_CELLS_A_BLOCK if backend.accelerated else CELLS_A_BLOCK
        typical = len(groups) // (max(len(self._parts), 1) * (int(groups.max()) + 1))
        self.size = min(bucket(max(typical, 64)), most) * len(backend.devices)
        self._resident: dict[tuple[int, int], Any] = {}
        self._pieces: dict[int, list[np.ndarray]] = {}
        self._constants: dict[Any, Array] = {}
        self._room = backend.memory // 2
        # A call to the device costs more than making a few small blocks dense does.
        self._small = not backend.accelerated and 256 * np.prod(matrix.shape) <= backend.memory

    def map(self, work: Callable[[np.ndarray, Array], Any], label: str) -> Iterator[Any]:
        """``work(rows, values)`` for every block, whose ``values`` are dense and padded."""
        shown = self.backend.progress if label and len(self._parts) > 1 else no_progress
        for number, part in enumerate(shown(self._parts, len(self._parts), label)):
            if number not in self._pieces:
                order = np.argsort(self.groups[part], kind="stable")
                runs = np.split(order, np.flatnonzero(np.diff(self.groups[part][order])) + 1)
                self._pieces[number] = [r[span] for r in runs for span in spans(len(r), self.size)]
            pieces, held = (
                self._pieces[number],
                slice(part.start - self._first, part.stop - self._first),
            )
            keys = [(number, k) for k in range(len(pieces))]
            rows = None if self._resident.keys() >= set(keys) else read_rows(self.matrix, held)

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

    def constant(self, name: Any, make: Callable[[], np.ndarray]) -> Array:
        """A small array that every pass needs, and that is sent to the device once."""
        if name not in self._constants:
            self._constants[name] = self.backend.on_first(make())
        return self._constants[name]

    def release(self) -> None:
        """Free the blocks that were kept. A later pass reads them again."""
        self._resident.clear()

    def _send(self, key: tuple[int, int], rows: Any) -> Any:
        dtype, shape = self.backend.dtype, (self.size, rows.shape[1])
        narrow = _narrowest(rows.data if sparse.issparse(rows) else np.asarray(rows), dtype)
        smaller = sparse.issparse(rows) and 8 * rows.nnz < narrow.itemsize * np.prod(rows.shape)
        if smaller and not self._small:
            starts = np.arange(0, rows.shape[0] * shape[1], shape[1], dtype=np.int32)
            positions = np.repeat(starts, np.diff(rows.indptr)) + rows.indices.astype(np.int32)
            length = bucket(max(rows.nnz, shape[0] * shape[1] // 64))
            entries = (pad_rows(each, length) for each in (rows.data.astype(dtype), positions))
            block: Any = Compressed(*entries, np.empty((*shape, 0), dtype))  # type: ignore
        else:
            block = pad_rows(dense(rows, dtype if self._small else narrow), self.size)
        self._room -= sum(leaf.nbytes for leaf in jax.tree.leaves(block))
        if self._room >= 0:
            block = self._resident[key] = jax.device_put(block)
        return block

    def _dense(self, block: Any) -> Array:
        values = block
        if isinstance(block, Compressed) or block.dtype != self.backend.dtype:
            values = densify(block, self.constant("type", lambda: np.empty(0)))
        return values if len(self.backend.devices) == 1 else self.backend.shard(values, self.size)


def _narrowest(values: np.ndarray, dtype: np.dtype) -> np.dtype:
    """One or two bytes if the values are whole and fit, and otherwise ``dtype``."""
    if not 0 <= values.min(initial=0) <= (largest := values.max(initial=0)) < 2**16:
        return dtype
    narrow = np.min_scalar_type(int(largest))
    return narrow if (values.astype(narrow) == values).all() else dtype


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
    divide the labels, and every process must make the call. The results are where ``by`` is: on the
    device, or on the host.
    """
    if not isinstance(values, Blocks):
        return _scan(step, values, cells, shared, by, n_groups)
    backend, n_cells = values.backend, len(by)
    alone = len(backend.devices) == jax.process_count() == 1
    resident, both = alone and isinstance(by, jax.Array), (cells, by)
    if not resident:
        both, shared = jax.device_get(both), backend.replicate(shared)
    # A length of few sizes, so that another dataset needs no new programs.
    length = n_cells if resident else bucket(n_cells, 4)

    def work(rows: np.ndarray, block: Array) -> tuple[Any, ...]:
        def pad() -> np.ndarray:
            return np.append(rows, np.full(values.size - len(rows), length)).astype(np.int32)

        if resident:
            padded: Any = values.constant(int(rows[0]), pad)
            chosen, labels = take_rows(both, padded)
        else:
            own, labels = jax.tree.map(lambda leaf: leaf[rows], both)
            padded, chosen, labels = (
                pad(),
                backend.shard(own, values.size),
                labels[:1].astype(np.int32),
            )
        found = step(block, chosen, *shared)
        if not backend.accelerated:  # or one thread would queue every block
            found = jax.block_until_ready(found)
        return *(found if alone else jax.device_get(found)), padded, labels

    done, shape = None, (n_groups, length, 0)
    with backend.active():
        like = values.constant(shape, lambda: np.empty(shape))
        for sums, each, rows, labels in values.map(work, label):
            done = accumulate(*(done or empty_results(sums, each, like)), sums, each, rows, labels)
    if resident:
        return done  # type: ignore[return-value]
    totals, results = jax.device_get(done)  # type: ignore[misc]
    own = processes.own_rows(n_cells)
    found = processes.summed(totals), jax.tree.map(lambda a: processes.gathered(a[own]), results)
    return backend.on_first(found) if isinstance(by, jax.Array) else found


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
    cells = jax.tree.map(jnp.asarray, cells)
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
        return step(*take_rows((values, cells), rows), *shared)

    def add_block(totals: PyTree, rows: Array) -> tuple[PyTree, PyTree]:
        sums, each = run(rows)
        label = jnp.take(by, rows[0], mode="fill", fill_value=n_groups)
        return _added(totals, sums, label), each

    zeros = _zeros(jax.eval_shape(run, table[:size])[0], n_groups)
    totals, each = jax.lax.scan(add_block, zeros, table.reshape(-1, size))
    places = jnp.zeros(n_cells, int).at[order].set(slots)
    return totals, jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[places], each)
