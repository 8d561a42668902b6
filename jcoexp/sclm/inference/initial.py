"""The first state: z from the data's main axes, and the cells fitted to it."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jcoexp.devices import compiled
from jcoexp.sclm.inference.cell_step import GeneSums
from jcoexp.sclm.inference.state import CellState, SharedState, Start, State
from jcoexp.sclm.model import Model

FARTHEST = 8
"""No gene starts more standard deviations out. A linear estimate overshoots for a rare one."""
NOISE_MULTIPLE = 0.5
"""The default penalty, in standard deviations of the slope in β that noise alone gives."""


def varimax(loadings: Float[Array, "genes latent"]) -> Float[Array, "genes latent"]:
    """Kaiser's rotation, with the strongest column first and each one's longer tail positive."""

    def rotate(_: Array, rotated: Array) -> Array:
        target = rotated**3 - rotated * (rotated**2).mean(axis=0, keepdims=True)
        left, _, right = jnp.linalg.svd(loadings.T @ target)
        return loadings @ left @ right

    rotated = _oriented(jax.lax.fori_loop(0, 100, rotate, loadings))
    return rotated[:, jnp.argsort(-(rotated**2).sum(axis=0))]


def _oriented(columns: Float[Array, "genes latent"]) -> Float[Array, "genes latent"]:
    return columns * jnp.where((columns**3).sum(axis=0, keepdims=True) < 0, -1, 1)


def _unit(columns: Float[Array, "genes latent"]) -> Float[Array, "genes latent"]:
    return columns / (jnp.sqrt((columns**2).mean(axis=0, keepdims=True)) + 1e-12)


def _modes(z: Float[Array, "genes latent"], weights: Float[Array, " genes"]) -> Array:
    """Where each column's genes are densest. α absorbs any shift, and those are the non-members."""
    grid = jnp.linspace(-2, 2, 81, dtype=z.dtype)
    kernels = jnp.exp(-(((z[None] - grid[:, None, None]) / 0.25) ** 2) / 2)
    return grid[
        (kernels * jnp.minimum(weights, jnp.median(weights))[None, :, None])
        .sum(axis=1)
        .argmax(axis=0)
    ][None]


@compiled
def first_state(
    model: Model,
    start: Start,
    used: Float[Array, " latent"],
    batch: Array,
    covariates: Float[Array, "cells covariates"],
    totals: Float[Array, " cells"],
    size_factors: Float[Array, " cells"] | None,
) -> State:
    """Every cell has the same β, and the α that fits its total or its size factor."""
    z, slope = start.axes[:, : len(used)] * used[None], start.slope[:, None]
    if model.n_known:  # the axes are of residuals, and become changes of the log mean
        z = varimax(z) * slope / (slope**2 + 0.1 * jnp.median(slope) ** 2 + 1e-12)
        z = _unit(z)
        z = z if size_factors is not None else _oriented(z - _modes(z, start.slope**2))
        z = jnp.clip(_unit(z), -FARTHEST, FARTHEST) * used[None]
    own = start.beta[: len(used)] * used
    beta, level = jnp.tile(own, (len(batch), 1)), start.intercept + (z @ own)[None]
    alpha = jnp.log(totals) - jax.nn.logsumexp(level, axis=1)[batch]
    if size_factors is not None:
        alpha = jnp.log(size_factors) + (alpha - jnp.log(size_factors)).mean()
    if model.n_known:
        z = jnp.column_stack([z, 0 * slope, start.effects])
        beta = jnp.column_stack([beta, jnp.ones_like(alpha), covariates])
    shared = SharedState(
        position=z,
        dispersion=start.dispersion[None] + 0 * start.intercept,
        intercept=start.intercept,
        step_size=jnp.full(len(z), 0.7, z.dtype),
        damping=0 * start.slope,
        learned=model.first_options(len(used), z.dtype),
        strength=0 * start.weight,
        weight=start.weight,
        free=jnp.pad(used, (1, model.n_known)).at[0].set(float(size_factors is None)),
    )
    return State(CellState(alpha, beta, 0 * alpha), shared)


@compiled
def default_strength(sums: GeneSums) -> Float[Array, " batches"]:
    """λ, from the variance of a cell's slope in a dimension of β that explains nothing."""
    return NOISE_MULTIPLE * jnp.sqrt(
        sums.curvature[:, 0].sum(axis=1) / jnp.maximum(sums.n_cells, 1)
    )


@compiled
def penalised(model: Model, state: State, strength: Any) -> State:
    """Set λ. With intercepts, also make the median cell's β zero, where the lasso wants it."""
    cells, shared = state
    if model.n_known:
        median = shared.free[1:] * jnp.median(cells.beta[:: 1 + len(cells.beta) // 2**14], axis=0)
        cells = cells._replace(beta=cells.beta - median[None])
        moved = (model.z(shared.position) @ median)[None]
        shared = shared._replace(intercept=shared.intercept + moved)
    return State(cells, shared._replace(strength=0 * shared.strength + strength))
