"""What the sweep makes of its tiles."""

from functools import reduce

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int8, Int16, Shaped

from jcoexp.pairs.tiles import Tile, Tiling

Scores = Float[Array, "side side cells"]


def is_edge(scores: Scores, threshold: Float[Array, ""]) -> Bool[Array, "side side cells"]:
    """The one definition of an edge."""
    return jnp.abs(scores) > threshold


def as_bytes(mask: Bool[Array, "side side cells"]) -> Int8[Array, "side side cells"]:
    """A tile's mask, ready to `count`. The barrier stops XLA from making it anew for each sum."""
    return jax.lax.optimization_barrier(mask.astype(jnp.int8))


def count(mask: Int8[Array, "side side cells"], axis: int) -> Int8[Array, "side cells"]:
    """A sum of slices, which vectorises where ``sum`` does not. A side is at most 127."""
    return reduce(jnp.add, jnp.unstack(mask, axis=axis))


class Degrees(eqx.Module):
    """The number of edges of each gene in each cell."""

    threshold: Float[Array, ""]

    def start(self, tiling: Tiling, scores: jax.ShapeDtypeStruct, given: None) -> Array:
        return jnp.zeros((tiling.n_groups, *scores.shape[1:]), jnp.int16)

    def add(self, state: Array, scores: Scores, tile: Tile, given: None) -> Array:
        edges = as_bytes(is_edge(scores, self.threshold))
        left, right = count(edges, 1), count(edges, 0)
        return state.at[tile.left].add(left).at[tile.right].add(right)

    def finish(self, state: Array, tiling: Tiling) -> Int16[Array, "cells genes"]:
        return tiling.ungroup(state)


class SetSums(eqx.Module):
    """For each set of genes, the sum over its pairs of the scores' sizes, or of the edges."""

    members: Float[Array | np.ndarray, "groups side sets"]
    threshold: Float[Array, ""] | None

    def start(self, tiling: Tiling, scores: jax.ShapeDtypeStruct, given: None) -> Array:
        return jnp.zeros((self.members.shape[-1], scores.shape[-1]), scores.dtype)

    def add(self, state: Array, scores: Scores, tile: Tile, given: None) -> Array:
        sizes = jnp.abs(scores) if self.threshold is None else is_edge(scores, self.threshold)
        inside = self.members[tile.left][:, None] * self.members[tile.right][None, :]
        return state + jnp.tensordot(inside, sizes.astype(state.dtype), ((0, 1), (0, 1)))

    def finish(self, state: Array, tiling: Tiling) -> Float[Array, "cells sets"]:
        return state.T


class KeptTiles(eqx.Module):
    """Every score; or, given a threshold, every edge; or, given weights, the sums of either.

    The weights are cells × groups, and the result then has groups in place of cells.
    """

    threshold: Float[Array, ""] | None

    def start(self, tiling: Tiling, scores: jax.ShapeDtypeStruct, given: Array | None) -> Array:
        kept = jax.eval_shape(self._keep, scores, given)
        return jnp.zeros((tiling.n_tiles, *kept.shape), kept.dtype)

    def add(self, state: Array, scores: Scores, tile: Tile, given: Array | None) -> Array:
        return state.at[tile.number].set(self._keep(scores, given))

    def finish(self, state: Array, tiling: Tiling) -> Shaped[Array, "cells tiles side side"]:
        return jnp.moveaxis(state, -1, 0)

    def _keep(self, scores: Scores, weights: Float[Array, "cells groups"] | None) -> Array:
        kept = scores if self.threshold is None else is_edge(scores, self.threshold)
        return kept if weights is None else kept.astype(weights.dtype) @ weights
