"""The equations of CSSN, as pure functions to jit, vmap and differentiate."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jcoexp.devices import compiled

PRIOR_ALONE = 5e8
"""From this κ on, a cell's own products are below the precision of float32, and are left out."""


def log_cpm(counts: Float[Array, " genes"], depth: Float[Array, ""]) -> Float[Array, " genes"]:
    """log2(1 + counts per million) of one cell. An empty cell gives zeros."""
    return jnp.log2(1 + counts * (1e6 / jnp.where(depth > 0, depth, 1)))


def standardize(
    values: Float[Array, " genes"], mean: Float[Array, " genes"], deviation: Float[Array, " genes"]
) -> Float[Array, " genes"]:
    """x̃ = (x − mean) / deviation with the moments of the cell's type; 0 for a constant gene."""
    return (values - mean) * _reciprocal(deviation)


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


@compiled
def log_marginal(
    expression: Float[ArrayLike, "cells genes"],
    weights: Float[ArrayLike, "cells components"],
    components: Float[ArrayLike, "components genes genes"],
    nu: Float[ArrayLike, "*#cells_or_one"] | int | None = None,
) -> Float[Array, " cells"]:
    """Each cell's log-density with its covariance integrated out, which is differentiable.

    With prior mean M and κ = ν − G − 1, it is the multivariate t with ν − G + 1 degrees of freedom
    and covariance M:

        Γ((ν + 1) / 2) / Γ((ν − G + 1) / 2) · (π κ)^(−G/2) |M|^(−1/2) (1 + xᵀ M⁻¹ x / κ)^(−(ν + 1)/2)

    The arguments are those of `posterior`. M must be positive definite.
    """
    expression, components = jnp.asarray(expression), jnp.asarray(components)
    n_cells, n_genes = expression.shape

    @jax.checkpoint
    def one_cell(cell: tuple[Array, Array, Array]) -> Array:
        x, weight, nu = cell
        strength = nu - n_genes - 1
        root = jnp.linalg.cholesky(jnp.tensordot(weight, components, 1))
        distance = (jax.scipy.linalg.solve_triangular(root, x, lower=True) ** 2).sum()
        volume = jnp.log(jnp.diagonal(root)).sum() + n_genes / 2 * jnp.log(2 * jnp.pi)
        kernel = (nu + 1) / 2 * jnp.log1p(distance / strength)
        return _log_gamma_ratio(strength / 2, n_genes) - volume - kernel

    per_cell = jnp.full(n_cells, 2 * n_genes if nu is None else nu, expression.dtype)
    return jax.lax.map(one_cell, (expression, jnp.asarray(weights), per_cell))


def _log_gamma_ratio(a: Float[Array, ""], n: int) -> Float[Array, ""]:
    """log Γ(a + 1 + n/2) − log Γ(a + 1) − (n/2) log a, without the cancellation of large terms."""
    whole = jnp.log1p(jnp.arange(1, n // 2 + 1, dtype=a.dtype) / a).sum()
    if n % 2 == 0:
        return whole
    b = a + 1 + n // 2
    small, gammaln = jnp.minimum(b, 20), jax.scipy.special.gammaln
    exact = gammaln(small + 0.5) - gammaln(small) - jnp.log(small) / 2
    return whole + jnp.log(b / a) / 2 + jnp.where(b < 20, exact, (1 / (24 * b**2) - 1) / (8 * b))


def _reciprocal(values: Float[Array, " genes"]) -> Float[Array, " genes"]:
    return jnp.where(values > 0, 1 / jnp.where(values > 0, values, 1), 0)
