"""The equations of CSSN, as pure functions to jit, vmap and differentiate."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jcoexp.devices import compiled


def log_cpm(counts: Float[Array, " genes"], depth: Float[Array, ""]) -> Float[Array, " genes"]:
    """log2(1 + counts per million) of one cell. An empty cell gives zeros."""
    return jnp.log2(1 + counts * (1e6 / jnp.where(depth > 0, depth, 1)))


def standardize(
    values: Float[Array, " genes"], mean: Float[Array, " genes"], deviation: Float[Array, " genes"]
) -> Float[Array, " genes"]:
    """x̃ = (x − mean) / deviation with the moments of the cell's type; 0 for a constant gene."""
    return (values - mean) * _reciprocal(deviation)


def scatter(
    values: Float[Array, "cells genes"], weight: Float[Array, " cells"]
) -> tuple[Float[Array, " genes"], Float[Array, "genes genes"]]:
    """The weighted mean m of some cells, and Σ w (x − m)(x − m)ᵀ."""
    # Measuring from the first cell leaves exact zeros for a constant gene.
    shifted = values - values[:1]
    shift = weight @ shifted / weight.sum()
    centred = shifted - shift[None]
    return values[0] + shift, (weight[:, None] * centred).T @ centred


def posterior_factors(
    weights: Float[Array, " components"],
    expression: Float[Array, " genes"],
    prior_strength: Float[Array, ""],
) -> tuple[Float[Array, " components"], Float[Array, " genes"]]:
    """Scale one cell's terms so that its posterior mean is ``w @ components + x xᵀ``.

    With κ = ν − G − 1, the inverse-Wishart posterior mean is (κ Σₖ ωₖ Σ̂ₖ + x̃ x̃ᵀ) / (κ + 1).
    """
    own_share = 1 / (prior_strength + 1)
    return weights * (1 - own_share), expression * jnp.sqrt(own_share)


def covariance_block(
    weights: Float[Array, "components *cells"],
    components: Float[Array, "left right components"],
    left: Float[Array, "left *cells"],
    right: Float[Array, "right *cells"],
) -> Float[Array, "left right *cells"]:
    """Some rows and columns of the posterior mean, from `posterior_factors`."""
    return components @ weights + left[:, None] * right[None, :]


def posterior_covariance(
    expression: Float[Array, " genes"],
    weights: Float[Array, " components"],
    components: Float[Array, "components genes genes"],
    nu: Float[Array, ""],
) -> Float[Array, "genes genes"]:
    """The inverse-Wishart posterior mean of one cell's covariance."""
    weights, own = posterior_factors(weights, expression, nu - len(expression) - 1)
    return covariance_block(weights, jnp.moveaxis(components, 0, -1), own, own)


def inverse_deviation(variance: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """1 / √variance, and 0 for a gene that has none."""
    return jnp.where(variance > 0, jax.lax.rsqrt(jnp.where(variance > 0, variance, 1)), 0)


def correlation(covariance: Float[Array, "genes genes"]) -> Float[Array, "genes genes"]:
    """R = diag(Σ)^−½ Σ diag(Σ)^−½."""
    scale = inverse_deviation(jnp.diagonal(covariance))
    return covariance * jnp.outer(scale, scale)


@compiled
def posterior(
    expression: Float[ArrayLike, "cells genes"],
    weights: Float[ArrayLike, "cells components"],
    components: Float[ArrayLike, "components genes genes"],
    nu: Float[ArrayLike, "*#cells_or_one"] | int | None = None,
) -> Float[Array, "cells genes genes"]:
    """The posterior mean of every cell's covariance, as a dense, differentiable array.

    Parameters
    ----------
    expression
        Values standardised within types.
    weights, components
        The prior mean of cell ``i`` is ``weights[i] @ components``. In the paper these are the
        proportions of types among its neighbours, and the types' covariances.
    nu
        Degrees of freedom, one number or one a cell, above G + 1. By default 2G.
    """
    expression = jnp.asarray(expression)
    n_cells, n_genes = expression.shape
    per_cell = jnp.full(n_cells, 2 * n_genes if nu is None else nu, expression.dtype)
    every_cell = jax.vmap(posterior_covariance, in_axes=(0, 0, None, 0))
    return every_cell(expression, jnp.asarray(weights), jnp.asarray(components), per_cell)


def _reciprocal(values: Float[Array, " genes"]) -> Float[Array, " genes"]:
    return jnp.where(values > 0, 1 / jnp.where(values > 0, values, 1), 0)
