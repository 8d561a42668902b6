"""The sweep: every pair of genes in every cell, a tile of pairs and a block of cells at a time.

Cells are on the inner axis of a tile, so each step is one small matrix product and vector
arithmetic that stays in a core's cache. Nothing of size cells × genes × genes is built unless a
reducer keeps it.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from jcoexp.devices import Backend, compiled, round_up, spans
from jcoexp.pairs.tiles import Tile, Tiling

# A tile's side and its number of scores. On a CPU, 256 kB of scores stay in the L2 cache.
CPU_TILE = (16, 2**16)
ACCELERATOR_TILE = (64, 2**26)


class Scorer(Protocol):
    """A pytree that scores pairs of genes. An edge is a score above a threshold in size."""

    def __call__(
        self, block: PyTree, tiling: Tiling
    ) -> Callable[[Tile], Float[Array, "side side cells"]]:
        """Prepare a block of cells, and return the function that scores a tile of it."""


class Reducer(Protocol):
    """A pytree that folds the tiles of one block of cells into a result."""

    def start(self, tiling: Tiling, scores: jax.ShapeDtypeStruct, given: PyTree) -> PyTree:
        """The state before the first tile. ``given`` is the caller's data for these cells."""

    def add(self, state: PyTree, scores: Array, tile: Tile, given: PyTree) -> PyTree:
        """The state after one more tile, in which scores that are not counted are zero."""

    def finish(self, state: PyTree, tiling: Tiling) -> PyTree:
        """The block's result."""


class Source(Protocol):
    """Networks of many cells, kept on the host in any factored form."""

    @property
    def shape(self) -> tuple[int, int]:
        """Cells and genes."""

    def scorer(self, genes: np.ndarray, tiling: Tiling) -> Scorer:
        """The part of the networks that all cells share."""

    def block(self, cells: np.ndarray, genes: np.ndarray, dtype: np.dtype) -> PyTree:
        """What the scorer needs of these cells: arrays with cells first, that padding zeroes."""


@compiled
def sweep_block(
    scorer: Scorer, reducer: Reducer, tiling: Tiling, block: PyTree, given: PyTree
) -> PyTree:
    """Reduce all tiles of one block of cells."""
    score = scorer(block, tiling)

    def step(number: Array, state: PyTree) -> PyTree:
        tile = tiling.tile(number)
        return reducer.add(state, jnp.where(tile.counted[..., None], score(tile), 0), tile, given)

    shape = jax.eval_shape(lambda: score(tiling.tile(jnp.int32(0))))
    state = jax.lax.fori_loop(0, tiling.n_tiles, step, reducer.start(tiling, shape, given))
    return reducer.finish(state, tiling)


class Sweep:
    """Some genes of a source, on the devices and ready to be swept over any of its cells.

    With ``n_first``, pairs that have none of the first so many genes may be passed over.
    """

    def __init__(
        self,
        source: Source,
        genes: np.ndarray | None = None,
        backend: Backend | None = None,
        n_first: int | None = None,
    ) -> None:
        self.source = source
        self.backend = backend or Backend.from_options()
        self.genes = np.arange(source.shape[1]) if genes is None else genes
        side, self._scores_a_tile = ACCELERATOR_TILE if self.backend.accelerated else CPU_TILE
        side = min(side, len(self.genes))
        self.tiling = Tiling(len(self.genes), side, n_first and -(-n_first // side))

    @cached_property
    def scorer(self) -> Scorer:
        return self.backend.replicate(self.source.scorer(self.genes, self.tiling))

    def __call__(
        self,
        reducer: Reducer,
        cells: np.ndarray,
        given: Callable[[slice], PyTree] = lambda span: None,
        *,
        bytes_a_pair: int = 0,
        label: str = "",
    ) -> Iterator[tuple[slice, Any]]:
        """Yield each block's span of ``cells`` and its result, which includes padding cells.

        ``given(span)`` is the reducer's data for the block, and ``bytes_a_pair`` is what the
        reducer keeps of each pair in each cell.
        """
        backend, size = self.backend, self.block_size(len(cells), bytes_a_pair)
        scorer, reducer = self.scorer, backend.replicate(reducer)

        def work(span: slice) -> tuple[slice, Any]:
            block = self.source.block(cells[span], self.genes, backend.dtype)
            arrays = backend.shard((block, given(span)), size)
            return span, jax.device_get(sweep_block(scorer, reducer, self.tiling, *arrays))

        return backend.map(work, spans(len(cells), size), label)

    def block_size(self, n_cells: int, bytes_a_pair: int = 0) -> int:
        """Cells a block: a power of four on each device, so that few shapes are compiled."""
        tiling, backend = self.tiling, self.backend
        working = 8 * backend.dtype.itemsize * (tiling.n_genes + tiling.side**2)
        a_cell = working + bytes_a_pair * tiling.n_tiles * tiling.side**2
        most = min(self._scores_a_tile // tiling.side**2, backend.memory // 16 // a_cell)
        n_devices = len(backend.devices)
        size = 1
        while 4 * size <= most and size * n_devices < round_up(n_cells, n_devices):
            size *= 4
        return size * n_devices
