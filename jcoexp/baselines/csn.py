"""Cell-specific networks (Dai et al., 2019), as a source for the sweep.

A cell's box for a gene holds the cells nearest to it in that gene's value. Two genes depend on
each other in the cell if their boxes overlap more than chance allows. Boxes are sets of bits, so
an overlap takes one population count for 32 cells.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jaxtyping import Array, Float

from jcoexp.cssn.model import inverse_deviation
from jcoexp.devices import round_up
from jcoexp.pairs import Tile, Tiling

WORD = 32


class Overlaps(eqx.Module):
    """Scores a pair by 1 − p of the one-sided test, so an edge is a score above 1 − α."""

    ranks: Any
    """Words × bits × genes: every cell's rank in each gene, and −1 for padding."""

    def __call__(self, block: tuple[Any, Any, Any], tiling: Tiling) -> Callable[[Tile], Any]:
        start, size, n = tiling.group(block[0]), tiling.group(block[1]), block[2][None, None]

        def word(ranks: Array) -> Array:
            offset = jnp.moveaxis(tiling.group(ranks), -1, 0)[..., None] - start[None]
            inside = ((offset >= 0) & (offset < size[None])).astype(jnp.uint32)
            return sum((inside[bit] << bit for bit in range(1, WORD)), inside[0])

        boxes = jax.lax.map(word, self.ranks)
        spread = inverse_deviation(size * (n - size))

        def score(tile: Tile) -> Float[Array, "side side cells"]:
            def count(k: Array, total: Array) -> Array:
                both = boxes[k, tile.left][:, None] & boxes[k, tile.right][None, :]
                return total + jax.lax.population_count(both)

            none = jnp.zeros((tiling.side, *size.shape[1:]), jnp.uint32)
            n_xy = jax.lax.fori_loop(0, len(boxes), count, none, unroll=8).astype(n.dtype)
            n_x, n_y = size[tile.left][:, None], size[tile.right][None, :]
            scale = spread[tile.left][:, None] * spread[tile.right][None, :]
            return ndtr(jnp.sqrt(jnp.maximum(n - 1, 0)) * (n * n_xy - n_x * n_y) * scale)

        return score


@dataclass(frozen=True)
class Boxes:
    """Cells × genes: each value's rank, and the run of ranks that is its box."""

    ranks: np.ndarray
    start: np.ndarray
    size: np.ndarray
    n: np.ndarray
    """For each cell, the number of cells that it is compared with."""

    @classmethod
    def from_values(cls, values: np.ndarray, groups: np.ndarray, share: float = 0.1) -> "Boxes":
        """Boxes of that share of each group of cells. Cells tied at a box's edge are all inside."""
        ranks, start, size = np.empty((3, *values.shape), np.int32)
        sizes = np.bincount(groups)
        for group, offset in enumerate(np.cumsum(sizes) - sizes):
            members = np.flatnonzero(groups == group)
            for gene, column in enumerate(np.asarray(values[members].T, np.float64)):
                order = np.argsort(column)
                first, last = _nearest(column[order], max(round(share * len(members)), 1))
                cells = members[order]
                ranks[cells, gene] = offset + np.arange(len(cells))
                start[cells, gene], size[cells, gene] = offset + first, last - first
        return cls(ranks, start, size, sizes[groups].astype(float))

    @property
    def shape(self) -> tuple[int, int]:
        return self.ranks.shape  # type: ignore[return-value]

    def scorer(self, genes: np.ndarray, tiling: Tiling) -> Overlaps:
        padding = round_up(len(self.ranks), WORD) - len(self.ranks)
        ranks = np.pad(self.ranks[:, genes], ((0, padding), (0, 0)), constant_values=-1)
        return Overlaps(ranks.reshape(-1, WORD, len(genes)))

    def block(self, cells: np.ndarray, genes: np.ndarray, dtype: np.dtype) -> tuple[Any, Any, Any]:
        return self.start[cells][:, genes], self.size[cells][:, genes], self.n[cells]


def _nearest(ordered: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For each sorted value, the first rank of its k nearest and the rank after their last."""
    # A run of k moves right for as long as the value that it gains is nearer than the one it loses.
    first = np.searchsorted(ordered[:-k] + ordered[k:], 2 * ordered)
    low, high = ordered[first], ordered[first + k - 1]
    reach = np.maximum(ordered - low, high - ordered)
    return (
        np.searchsorted(ordered, np.minimum(ordered - reach, low), "left"),
        np.searchsorted(ordered, np.maximum(ordered + reach, high), "right"),
    )
