"""CS-CORE (Su et al., 2023): the correlation of genes' rates, by iteratively reweighted least squares."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jcoexp.devices import compiled

N_STEPS = 10


@compiled
def cs_core(
    counts: Float[Array, "cells genes"], depth: Float[Array, " cells"]
) -> tuple[Float[Array, "genes genes"], Float[Array, "genes genes"]]:
    """The correlations, and the z-scores of the test of independence. A cell of depth 0 is left out.

    With E y = s μ and Var y = s μ + s² σ², each moment is a weighted regression on the depth s. A
    gene that varies no more than counting explains has no correlation.
    """
    s = (depth / depth.max())[:, None]

    def weights(mean: Array, overdispersion: Array) -> Array:
        expected = s * mean[None]
        return jnp.where(expected > 0, 1 / (expected * (1 + expected * overdispersion) + 1e-30), 0)

    def moments(weight: Array) -> tuple[Array, Array]:
        mean = (weight * s * counts).sum(axis=0) / ((weight * s**2).sum(axis=0) + 1e-30)
        excess = (counts - s * mean[None]) ** 2 - s * mean[None]
        return mean, ((weight * s) ** 2 * excess).sum(axis=0) / (
            ((weight * s**2) ** 2).sum(axis=0) + 1e-30
        )

    def shared_weights(mean: Array, variance: Array) -> Array:
        return weights(mean, jnp.maximum(jnp.nanmedian(variance / mean**2), 0))

    first = moments(jnp.ones_like(counts))
    mean, variance = jax.lax.fori_loop(
        0, N_STEPS, lambda _, last: moments(shared_weights(*last)), first
    )
    weight = shared_weights(mean, variance) * s
    scaled = weight * (counts - s * mean[None])
    spread = weight**2 * (s * mean[None] + s**2 * jnp.maximum(variance, 0)[None])
    products = scaled.T @ scaled
    scale = jnp.where(variance > 0, jax.lax.rsqrt(jnp.abs(variance) + 1e-30), 0)
    covariance = products / ((weight * s).T @ (weight * s) + 1e-30)
    return jnp.clip(covariance * jnp.outer(scale, scale), -1, 1), products * jax.lax.rsqrt(
        spread.T @ spread + 1e-30
    )
