"""Scores that are already at hand, as a source for the sweep."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from jcoexp.pairs.tiles import Tile, Tiling


class Lookup(eqx.Module):
    """Cuts tiles out of cells × genes × genes scores."""

    def __call__(self, block: Any, tiling: Tiling) -> Callable[[Tile], Any]:
        padding = (0, tiling.n_groups * tiling.side - tiling.n_genes)
        padded = jnp.pad(jnp.moveaxis(block, 0, -1), (padding, padding, (0, 0)))
        tiles = padded.reshape(tiling.n_groups, tiling.side, tiling.n_groups, tiling.side, -1)
        return lambda tile: tiles[tile.left, :, tile.right]


@dataclass(frozen=True)
class Dense:
    """Cells × genes × genes symmetric scores from −1 to 1."""

    scores: np.ndarray
    rows: np.ndarray | None = None
    """Each cell's row of ``scores``, where cells share them."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.scores if self.rows is None else self.rows), self.scores.shape[1]

    def scorer(self, genes: np.ndarray, tiling: Tiling) -> Lookup:
        return Lookup()

    def block(self, cells: np.ndarray, genes: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if self.rows is None:
            return self.scores[np.ix_(cells, genes, genes)].astype(dtype, copy=False)
        rows, of_cell = np.unique(self.rows[cells], return_inverse=True)
        return self.scores[np.ix_(rows, genes, genes)].astype(dtype, copy=False)[of_cell]
