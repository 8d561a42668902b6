"""What the exports keep of the sweep's tiles, and where each pair is in them."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcoexp.pairs import Tile, Tiling
from jcoexp.pairs.reducers import Scores, is_edge


class EdgeScores(eqx.Module):
    """The score of every edge, and zero for other pairs."""

    threshold: Float[Array, ""]

    def start(self, tiling: Tiling, scores: jax.ShapeDtypeStruct, given: None) -> Array:
        return jnp.zeros((tiling.n_tiles, *scores.shape), scores.dtype)

    def add(self, state: Array, scores: Scores, tile: Tile, given: None) -> Array:
        return state.at[tile.number].set(jnp.where(is_edge(scores, self.threshold), scores, 0))

    def finish(self, state: Array, tiling: Tiling) -> Float[Array, "places cells"]:
        return state.reshape(-1, state.shape[-1])


class PairSums(eqx.Module):
    """Each pair's number of edges and sum of scores, over the cells whose weight is one."""

    threshold: Float[Array, ""]

    def start(self, tiling: Tiling, scores: jax.ShapeDtypeStruct, given: Array) -> Array:
        return jnp.zeros((2, tiling.n_tiles, *scores.shape[:2]), scores.dtype)

    def add(self, state: Array, scores: Scores, tile: Tile, given: Array) -> Array:
        edges = is_edge(scores, self.threshold).astype(scores.dtype)
        return state.at[:, tile.number].set(jnp.stack([edges @ given, scores @ given]))

    def finish(self, state: Array, tiling: Tiling) -> Float[Array, "2 tiles side side"]:
        return state


def pair_places(tiling: Tiling) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two genes of every pair, in the order of a triangle, and its place in the flat tiles."""
    places = np.arange(tiling.n_tiles * tiling.side**2, dtype=np.int32)
    square = np.empty((1, tiling.n_genes, tiling.n_genes), np.int32)
    tiling.to_squares(places[None], square)
    first, second = np.triu_indices(tiling.n_genes, 1)
    return first.astype(np.int16), second.astype(np.int16), square[0, first, second]
