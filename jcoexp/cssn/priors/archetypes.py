"""Every cell as a weighted mean of a few archetypes of its type, so that no weight is negative."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


class Archetypes(NamedTuple):
    """Points in the space of profiles, measured from their type's mean. The first are those means."""

    points: Float[Array, "components profiles"]
    types: Int[Array, " components"]
    """−1 for one that is not in use."""
    values: Float[Array, "components profiles"]
    """The points, moved so that the cells' weighted means of them come nearest to the cells."""

    def weights(
        self, points: Float[Array, "cells profiles"], types: Int[Array, " cells"], n_steps: int = 30
    ) -> Float[Array, "cells components"]:
        """Maximum-entropy coordinates (Sukumar, 2004), by accelerated ascent of their dual."""
        own = self.types[:, None] == types[None]
        lengths = (self.points**2).sum(axis=1, keepdims=True)
        rate = 2 / (jnp.where(own, lengths, 0).max(axis=0, keepdims=True) + 1e-12)

        def weights(dual: Array) -> Array:
            return jax.nn.softmax(jnp.where(own, self.points @ dual, -jnp.inf), axis=0)

        def ascend(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            dual, ahead = state
            new = ahead + rate * (points.T - self.points.T @ weights(ahead))
            return new, new + number / (number + 3) * (new - dual)

        return weights(jax.lax.fori_loop(0, n_steps, ascend, (0 * points.T, 0 * points.T))[0]).T


def choose_archetypes(
    points: Float[Array, "cells profiles"],
    types: Int[Array, " cells"],
    shares: Float[Array, " cells"],
    n_types: int,
    n_more: int,
) -> Archetypes:
    """Add, one at a time, the cell that brings its type's hull nearest to the others.

    ``shares`` weigh the cells. None is added that gains under a thousandth of the variance.
    """
    least = 1e-3 * shares @ (points**2).sum(axis=1) + 1e-9

    def add(number: Array, chosen: Archetypes) -> Archetypes:
        reached = chosen.weights(points, types) @ chosen.points
        left = points - reached
        offered = jax.lax.top_k((left**2).sum(axis=1) * (shares > 0), min(len(points), 256))[1]
        # The gain of the best step from each cell's present place towards each offered cell.
        along = left @ points[offered].T - (left * reached).sum(axis=1, keepdims=True)
        length = ((points[offered][None] - reached[:, None]) ** 2).sum(axis=2) + 1e-12
        step = jnp.clip(along / length, 0, 1) * (types[:, None] == types[offered][None])
        gain = shares @ (step * (2 * along - step * length))
        best = offered[gain.argmax()]
        kind = jnp.where(gain.max() > least, types[best], -1)
        return chosen._replace(
            points=chosen.points.at[number].set(points[best]),
            types=chosen.types.at[number].set(kind),
        )

    kinds = jnp.append(jnp.arange(n_types), jnp.full(n_more, -1)).astype(types.dtype)
    origin = jnp.zeros((len(kinds), points.shape[1]), points.dtype)
    last = jnp.where(points.any(), len(kinds), 0)
    chosen = jax.lax.fori_loop(n_types, last, add, Archetypes(origin, kinds, origin))
    weights = chosen.weights(points, types)[:, n_types:]
    gram = weights.T @ (weights * (shares > 0)[:, None]) + jnp.eye(n_more, dtype=points.dtype)
    target = weights.T @ points + chosen.points[n_types:]
    return chosen._replace(values=origin.at[n_types:].set(jnp.linalg.solve(gram, target)))
