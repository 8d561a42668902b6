"""Two layouts of a symmetric genes × genes array: triangles to store, tiles to compute on."""

from functools import lru_cache
from math import isqrt
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, Shaped

from jcoexp.devices import round_up


def pair_index(first: np.ndarray, second: np.ndarray, n_genes: int) -> np.ndarray:
    """Where a pair stands in a triangle: the order of ``np.triu_indices``, diagonal included."""

    def in_row(row: np.ndarray, column: np.ndarray) -> np.ndarray:
        return row * (2 * np.int64(n_genes) - 1 - row) // 2 + column

    return np.minimum(in_row(first, second), in_row(second, first))


def to_triangle(square: Any) -> Any:
    """``... × genes × genes`` to ``... × pairs``, in NumPy or in JAX."""
    n_genes = np.shape(square)[-1]
    if not isinstance(square, jax.Array):
        return np.reshape(square, (*np.shape(square)[:-2], -1)).take(_upper(n_genes), axis=-1)
    # Counted from the end, row r starts at r (r + 1) / 2. The root is off by at most one.
    back = jnp.arange(n_genes * (n_genes + 1) // 2, dtype=jnp.int32)[::-1]
    row = jnp.sqrt(2 * back.astype(jnp.float32)).astype(jnp.int32)
    row -= row * (row + 1) // 2 > back
    index = n_genes**2 - 1 - row * n_genes - (back - row * (row + 1) // 2)
    return square.reshape(*square.shape[:-2], -1).take(index, axis=-1, mode="clip")


def from_triangle(triangle: Any) -> Any:
    """``... × pairs`` to ``... × genes × genes``, in NumPy or in JAX."""
    n_genes, library = isqrt(2 * triangle.shape[-1]), jnp if isinstance(triangle, jax.Array) else np
    first, second = library.indices((n_genes, n_genes), np.int32, sparse=True)
    row, column = library.minimum(first, second), library.maximum(first, second)
    return triangle.take(row * (2 * n_genes - 1 - row) // 2 + column, axis=-1, mode="clip")


@lru_cache(maxsize=1)
def _upper(n_genes: int) -> np.ndarray:
    return np.flatnonzero(~np.tri(n_genes, k=-1, dtype=bool))


class Tile(NamedTuple):
    """The pairs of the ``left``-th group of genes with the ``right``-th."""

    number: Int[Array, ""]
    left: Int[Array, ""]
    right: Int[Array, ""]
    counted: Bool[Array, "side side"]
    """False for padding, and on and below the diagonal, so that each pair is seen once."""


class Tiling(eqx.Module):
    """Genes in groups of ``side``, and a tile for each pair of groups on or above the diagonal."""

    n_genes: int = eqx.field(static=True)
    side: int = eqx.field(static=True)
    n_leading: int | None = eqx.field(static=True, default=None)
    """If given, only the tiles that hold a pair with one of the first so many groups."""

    @property
    def n_groups(self) -> int:
        return round_up(self.n_genes, self.side) // self.side

    @property
    def n_tiles(self) -> int:
        rows = self.n_leading or self.n_groups
        return rows * (2 * self.n_groups + 1 - rows) // 2

    def tile(self, number: Int[Array, ""]) -> Tile:
        """The tile at a place in the sweep."""
        left, right = (
            jnp.asarray(index, jnp.int32)[number] for index in np.triu_indices(self.n_groups)
        )
        within = jnp.arange(self.side)
        first, second = left * self.side + within[:, None], right * self.side + within[None, :]
        return Tile(number, left, right, (first < second) & (second < self.n_genes))

    def group(self, values: Shaped[Array, "cells genes"]) -> Shaped[Array, "groups side cells"]:
        """Lay per-gene values out by group, with cells on the inner axis."""
        # Fused into the transposition, whatever computes the values would not be vectorised.
        values = jax.lax.optimization_barrier(values)
        padded = jnp.pad(values.T, ((0, self.n_groups * self.side - self.n_genes), (0, 0)))
        return padded.reshape(self.n_groups, self.side, -1)

    def ungroup(self, values: Shaped[Array, "groups side cells"]) -> Shaped[Array, "cells genes"]:
        """The inverse of `group`."""
        return values.reshape(self.n_groups * self.side, -1)[: self.n_genes].T

    def from_triangles(self, triangles: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """Some genes of ``k × pairs`` triangles, as ``tiles × side × side × k``."""
        n_stored = isqrt(2 * triangles.shape[1])
        groups = np.resize(genes, (self.n_groups, self.side))  # padding repeats genes
        tiles = np.empty((self.n_tiles, self.side, self.side, len(triangles)), triangles.dtype)
        start = 0
        for left, first in enumerate(groups[: self.n_leading]):
            index = pair_index(first[None, :, None], groups[left:, None, :], n_stored)
            tiles[start : start + len(index)] = np.moveaxis(triangles.take(index, axis=1), 0, -1)
            start += len(index)
        return tiles

    def to_squares(self, tiles: np.ndarray, out: np.ndarray) -> None:
        """Write ``k × tiles × side × side`` values into the symmetric ``k × genes × genes``."""
        flat = tiles.reshape(len(tiles), -1)
        flat.take(_square_index(self), axis=1, out=out, mode="clip")


@lru_cache(maxsize=1)
def _square_index(tiling: Tiling) -> np.ndarray:
    genes = np.arange(tiling.n_genes, dtype=np.int32)
    left, row = np.divmod(np.minimum.outer(genes, genes), tiling.side)
    right, column = np.divmod(np.maximum.outer(genes, genes), tiling.side)
    return (pair_index(left, right, tiling.n_groups) * tiling.side + row) * tiling.side + column
