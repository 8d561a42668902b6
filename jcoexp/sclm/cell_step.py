"""The step for α and β. Given z, cells are independent, and each is a small lasso regression."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from jcoexp.devices import compiled
from jcoexp.pairs import from_triangle
from jcoexp.sclm.model import Model, log_mean
from jcoexp.sclm.proximal import proximal_gradient

INNER_STEPS = 24
LONGEST_MOVE = 2.0
"""About the most that a cell's log means move in one step, beyond which no quadratic holds."""
LOWEST_ALPHA = -25.0
"""Where the α of an empty cell stops on its way to −∞."""


class Cells(NamedTuple):
    """A block of cells, which are on the first axis. A cell of weight zero is padding."""

    alpha: Any
    beta: Any
    damping: Any
    """Added to the curvature, in proportion. It grows after a step that did not help."""
    batch: Any
    weight: Any


class Shared(NamedTuple):
    """What all cells have in common during the step."""

    z: Any
    dispersion: Any
    strength: Any
    """λ of each dataset."""
    free: Any
    """For α and each dimension of β: 1 if it is fitted, and 0 if it stays as it is."""
    intercept: Any = None
    """γ, batches × genes, if the model has it."""


class Sums(NamedTuple):
    """Sums over cells, for the steps that belong to genes. Those of a dataset are unweighted."""

    information: Any
    """Pairs × genes: triangles of the curvature of the log-likelihood in z."""
    curvature: Any
    """Batches × genes, as are the next three: the curvature in the log mean."""
    intercept_score: Any
    """The slope in γ, after the step. Before it, γ and α would both correct one error."""
    dispersion_score: Any
    """The slope in log θ."""
    dispersion_information: Any
    log_likelihood: Any
    """Of each gene."""
    penalty: Any
    penalty_slope: Any
    """Of each dimension, after the step: the slope of the penalty in the log of β's scale."""


@compiled
def update_cells(
    model: Model, counts: Float[Array, "cells genes"], cells: Cells, shared: Shared
) -> tuple[Cells, Sums]:
    """One proximal Newton step for each cell, which is kept only if it helps.

    The sums are taken before the step, in the same pass over the counts.
    """
    dispersion, strength = shared.dispersion[cells.batch], shared.strength[cells.batch]
    penalty = model.penalty()

    def in_mean(means: Array) -> Array:
        return model.terms(counts, means, dispersion)[0]

    offset = 0 if shared.intercept is None else shared.intercept[cells.batch]
    means = log_mean(cells.alpha, cells.beta, shared.z) + offset
    (value, slope), (_, bend) = _with_slope(lambda m: _with_slope(in_mean, m), means)
    curvature = jnp.maximum(-bend, 0)
    alpha, beta = _proximal_newton(cells, shared, slope, curvature, penalty.prox)

    cost, new_cost = (strength * (penalty.value(b) @ shared.free[1:]) for b in (cells.beta, beta))
    new_means = log_mean(alpha, beta, shared.z) + offset
    # A product with ones, since XLA would fuse the terms into a slower sum.
    gain = (in_mean(new_means) - value) @ jnp.ones_like(means[0]) + cost - new_cost
    helped = gain > -1e-5 * counts.shape[1]  # rounding must not pass for a failure
    updated = cells._replace(
        alpha=jnp.where(helped, alpha, cells.alpha),
        beta=jnp.where(helped[:, None], beta, cells.beta),
        damping=jnp.where(helped, cells.damping / 4, jnp.minimum(4 * cells.damping + 1, 1e3)),
    )

    log_probability, score = jax.jvp(
        lambda theta: jnp.add(*model.terms(counts, means, theta)), (dispersion,), (dispersion,)
    )
    member = jax.nn.one_hot(cells.batch, len(shared.strength), dtype=counts.dtype, axis=0)
    member *= cells.weight[None] > 0
    new_slope = slope - helped[:, None] * curvature * (new_means - means)
    return updated, Sums(
        (cells.weight[:, None] * _outer_triangles(cells.beta)).T @ curvature,
        member @ curvature,
        0.0 if shared.intercept is None else member @ new_slope,
        member @ score,
        member @ score**2,
        cells.weight @ log_probability,
        cells.weight @ cost,
        (cells.weight * strength) @ jax.jvp(penalty.value, (updated.beta,), (updated.beta,))[1],
    )


def _proximal_newton(
    cells: Cells,
    shared: Shared,
    slope: Float[Array, "cells genes"],
    curvature: Float[Array, "cells genes"],
    prox: Callable[[Array, Array], Array],
) -> tuple[Float[Array, " cells"], Float[Array, "cells latent"]]:
    """Minimise each cell's penalised quadratic model by proximal gradient steps.

    These never touch the counts, so many cost less than the one pass that made the model.
    """
    design = jnp.pad(shared.z, ((0, 0), (1, 0)), constant_values=1) * shared.free[None]
    size = design.shape[1]
    gradient = -(slope @ design).T  # from here on cells are the last axis
    hessian = (curvature @ _outer_triangles(design)).T[
        from_triangle(np.arange(size * (size + 1) // 2))
    ]
    diagonal = jnp.diagonal(hessian).T + 1e-6

    # Where the likelihood is nearly linear, a Newton step overshoots by orders of magnitude.
    reach = jnp.sqrt(((gradient / diagonal) ** 2).sum(axis=0))
    damping = (1 + cells.damping) * jnp.maximum(reach / LONGEST_MOVE, 1)
    # By Gershgorin's theorem these steps never overshoot the quadratic model.
    root = jnp.sqrt(diagonal)
    bound = root * (jnp.abs(hessian) / root[None]).sum(axis=1) + 1e-6
    step_size = shared.free[:, None] / (bound * damping[None])

    penalised = (jnp.arange(len(gradient)) > 0)[:, None]
    optimiser = proximal_gradient(step_size, penalised * shared.strength[cells.batch][None], prox)
    start = jnp.concatenate([cells.alpha[None], cells.beta.T])

    def step(_: Array, carry: tuple[Array, Any]) -> tuple[Array, Any]:
        point, state = carry
        moved = (hessian * (point - start)[None]).sum(axis=1)
        updates, state = optimiser.update(gradient + damping[None] * moved, state, point)
        return jnp.asarray(optax.apply_updates(point, updates)), state

    point = jax.lax.fori_loop(0, INNER_STEPS, step, (start, optimiser.init(start)))[0]
    return jnp.maximum(point[0], LOWEST_ALPHA), point[1:].T


def _with_slope(function: Callable[[Array], Any], at: Array) -> Any:
    """An element-wise function and its derivative."""
    return jax.jvp(function, (at,), (jnp.ones_like(at),))


def _outer_triangles(vectors: Float[Array, "rows size"]) -> Float[Array, "rows pairs"]:
    """Each row's v vᵀ as a triangle, so that weighted sums of them are one matrix product."""
    first, second = np.triu_indices(vectors.shape[1])
    return vectors[:, first] * vectors[:, second]
