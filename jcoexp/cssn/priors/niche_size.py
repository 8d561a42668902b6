"""Choosing the size of a neighbourhood by how well its types predict a cell's products."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jcoexp.cssn.priors import profiles
from jcoexp.cssn.priors.spectra import leading_eigenpairs, off_diagonal, starting_axes
from jcoexp.devices import compiled

SIZES = (70.0, 35.0, 140.0, 15.0, 280.0)
"""The values of m_info to choose from; the first wins unless another is clearly better."""


@compiled
def best_candidate(
    values: Float[Array, "sampled genes"],
    types: Int[Array, " sampled"],
    proportions: Float[Array, "candidates sampled types"],
) -> Int[Array, ""]:
    """The candidate that explains most of the products within types. Padding has type −1."""
    member = jax.nn.one_hot(types, proportions.shape[-1], dtype=values.dtype)
    values = values * (types >= 0)[:, None]
    pooled = off_diagonal(values.T @ values) / member.sum()
    axes = leading_eigenpairs(lambda axes: pooled @ axes, starting_axes(values, 16), 5)[1]
    products = profiles.telling_products(values, member, axes, pooled**2)

    def explained(shares: Array) -> Array:
        design = profiles.centred(shares, member) @ profiles.whitening_of(shares, member)
        return ((design.T @ products) ** 2).sum(axis=0) / member.sum()

    better = (found := jax.lax.map(explained, proportions)) - found[:1]
    return jnp.argmax(better.sum(axis=1) - jnp.sqrt(2 * jnp.abs(better).sum(axis=1)))
