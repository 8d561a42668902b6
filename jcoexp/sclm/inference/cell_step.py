"""The passes over the counts. Given z, cells are independent, and each is a small lasso regression.

Every function here takes one block of cells of one dataset, as `Cohort.reduce` serves them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jcoexp.devices import Total, compiled
from jcoexp.pairs import from_triangle
from jcoexp.sclm.inference.proximal import proximal_descent, proximal_gradient
from jcoexp.sclm.inference.state import CellState, SharedState
from jcoexp.sclm.model import Model, log_mean

Block = tuple[CellState, Int[Array, " cells"]]
"""The cells' state, and their dataset numbered from 1, so that padding has 0."""

INNER_STEPS = 12
LONGEST_MOVE = 2.0
"""About the most that a cell's log means move in one step, beyond which no quadratic holds."""
LOWEST_LOG_MEAN = -25.0
"""Where the α of an empty cell, or the γ of an absent gene, stops on its way to −∞."""


class SplitSum(NamedTuple):
    """A sum as a multiple of 64 and a rest, so that float32 keeps a difference over 10⁶ cells."""

    coarse: Float[Array, "*batches genes"]
    fine: Float[Array, "*batches genes"]

    def minus(self, other: "SplitSum") -> Float[Array, "*batches genes"]:
        return (self.coarse - other.coarse) + (self.fine - other.fine)


class GeneSums(NamedTuple):
    """Each gene's log-likelihood in each dataset, and its derivatives, after the cells' step."""

    log_likelihood: SplitSum
    slope: Float[Array, "*batches width+1 genes"]
    """In γ, and then in each dimension of z."""
    curvature: Float[Array, "*batches width+1 genes"]
    """In γ and each of those."""
    information: Total
    """Pairs × genes: triangles of the curvature in z, over all datasets with their weights."""
    dispersion_score: Float[Array, "*batches genes"]
    """The slope in log θ."""
    dispersion_information: Float[Array, "*batches genes"]
    penalty: Float[Array, "*batches"]
    """Before λ."""
    n_cells: Float[Array, "*batches"]


class _View(NamedTuple):
    """A block with the parameters of its dataset."""

    counts: Float[Array, "cells genes"]
    block: Block
    model: Model
    shared: SharedState

    @property
    def batch(self) -> Int[Array, ""]:
        return jnp.maximum(self.block[1][0] - 1, 0)

    @property
    def real(self) -> Float[Array, " cells"]:
        return (self.block[1] > 0).astype(self.counts.dtype)

    def log_means(self, cells: CellState, position: Array) -> Float[Array, "cells genes"]:
        means = log_mean(cells.alpha, cells.beta, self.model.z(position))
        return means + self.shared.intercept[self.batch][None]

    def terms(self, log_means: Array, dispersion: Any = None, learned: Any = None) -> Any:
        dispersion = self.shared.dispersion[self.batch] if dispersion is None else dispersion
        learned = self.shared.learned["likelihood"] if learned is None else learned
        each = jnp.broadcast_to(dispersion[None], log_means.shape)
        return self.model.terms(self.counts, log_means, each, learned)

    def derivatives(self, log_means: Array) -> tuple[Array, Array, Array]:
        """The term in the mean, its slope in the log mean, and its curvature where that is positive."""
        (value, slope), (_, bend) = _with_slope(
            lambda at: _with_slope(lambda means: self.terms(means)[0], at), log_means
        )
        return value, slope, jnp.maximum(-bend, 0)

    def split_sum(self, values: Float[Array, "cells genes"]) -> SplitSum:
        total = self.real @ values  # XLA would fuse the terms into a slower sum
        coarse = 64 * jnp.round(total / 64)
        return SplitSum(coarse, total - coarse)


@compiled
def update_cells(
    counts: Float[Array, "cells genes"], block: Block, model: Model, shared: SharedState
) -> tuple[GeneSums, CellState]:
    """One proximal Newton step of each cell's α and β, which is kept only if it helps."""
    view, cells, penalty = _View(counts, block, model, shared), block[0], model.penalty()
    strength = shared.strength[view.batch]
    value, slope, curvature = view.derivatives(view.log_means(cells, shared.position))
    trial = _proximal_newton(model, cells, shared, strength, slope, curvature)
    cheaper = strength * (penalty.value(cells.beta) - penalty.value(trial.beta)).sum(axis=1)
    better = view.terms(view.log_means(trial, shared.position))[0] - value
    helped = better @ jnp.ones_like(value[0]) + cheaper > -1e-6 * counts.shape[1]  # up to rounding
    cells = CellState(
        jnp.where(helped, trial.alpha, cells.alpha),
        jnp.where(helped[:, None], trial.beta, cells.beta),
        jnp.where(helped, cells.damping / 4, jnp.minimum(4 * cells.damping + 1, 1e3)),
    )

    means, real = view.log_means(cells, shared.position), view.real
    _, slope, curvature = view.derivatives(means)
    theta = shared.dispersion[view.batch]
    value, score = jax.jvp(lambda at: jnp.add(*view.terms(means, at)), (theta,), (theta,))
    design = real[:, None] * jnp.pad(cells.beta, ((0, 0), (1, 0)), constant_values=1)
    return GeneSums(
        view.split_sum(value),
        design.T @ slope,
        design.T @ curvature,
        Total((shared.weight[view.batch] * _outer_triangles(design[:, 1:])).T @ curvature),
        real @ score,
        real @ score**2,
        real @ penalty.value(cells.beta) @ shared.free[1:],
        real.sum(),
    ), cells


@compiled
def trial_sums(
    counts: Float[Array, "cells genes"],
    block: Block,
    model: Model,
    shared: SharedState,
    proposal: Float[Array, "genes width"],
) -> tuple[tuple[SplitSum, Float[Array, " genes"]], None]:
    """Each gene's log-likelihood, and what it would gain at the proposed position."""
    view = _View(counts, block, model, shared)
    in_mean, rest = view.terms(view.log_means(block[0], shared.position))
    gain = view.terms(view.log_means(block[0], proposal))[0] - in_mean
    return (view.split_sum(in_mean + rest), view.real @ gain), None


@compiled
def mean_sums(
    counts: Float[Array, "cells genes"],
    block: Block,
    model: Model,
    shared: SharedState,
    position: Float[Array, "genes width"],
) -> tuple[SplitSum, None]:
    """The part of each gene's log-likelihood that depends on z."""
    view = _View(counts, block, model, shared)
    return view.split_sum(view.terms(view.log_means(block[0], position))[0]), None


@compiled
def option_sums(
    counts: Float[Array, "cells genes"], block: Block, model: Model, shared: SharedState
) -> tuple[tuple[SplitSum, dict[str, Array]], None]:
    """Each gene's log-likelihood, and Σ s and Σ s² of the scores s of its learned options."""
    view, learned = _View(counts, block, model, shared), shared.learned["likelihood"]
    means = view.log_means(block[0], shared.position)
    scores = jax.jacfwd(lambda at: jnp.add(*view.terms(means, learned=at)))(learned)
    sums = {k: jnp.stack([view.real @ s, view.real @ s**2]).sum(axis=1) for k, s in scores.items()}
    return (view.split_sum(jnp.add(*view.terms(means))), sums), None


def _proximal_newton(
    model: Model,
    cells: CellState,
    shared: SharedState,
    strength: Float[Array, ""],
    slope: Float[Array, "cells genes"],
    curvature: Float[Array, "cells genes"],
) -> CellState:
    """Minimise each cell's penalised quadratic model by proximal steps.

    These never touch the counts, so many cost less than the one pass that made the model.
    """
    design = jnp.pad(model.z(shared.position), ((0, 0), (1, 0)), constant_values=1)
    design, size, penalty = design * shared.free[None], design.shape[1], model.penalty()
    square = from_triangle(np.arange(size * (size + 1) // 2))
    weights = strength * shared.free * (jnp.arange(size) > 0)

    def of_cell(start: Array, gradient: Array, hessian: Array, damping: Array) -> Array:
        diagonal = jnp.diagonal(hessian) + 1e-6
        # Where the likelihood is nearly linear, a Newton step overshoots by orders of magnitude.
        reach = jnp.linalg.norm(gradient / diagonal)
        hessian *= (damping := (1 + damping) * jnp.maximum(reach / LONGEST_MOVE, 1))
        # By Gershgorin's theorem these steps never overshoot the quadratic model.
        root = jnp.sqrt(diagonal)
        bound = root * (jnp.abs(hessian) / root[None]).sum(axis=1) + 1e-6 * damping

        def bent(point: Array) -> Array:
            return (hessian * (point - start)[None]).sum(axis=1)

        def objective(point: Array) -> Array:
            cost = weights * (penalty.value(point) - penalty.value(start))
            return ((gradient + bent(point) / 2) * (point - start) + cost).sum()

        proximal = proximal_gradient(shared.free / bound, weights, penalty.prox)
        given = objective, proximal, model.optimizer(), start, INNER_STEPS
        return jnp.where(shared.free, proximal_descent(lambda p: gradient + bent(p), *given), start)

    start = jnp.concatenate([cells.alpha[None], cells.beta.T])
    hessians = (_outer_triangles(design).T @ curvature.T)[square]
    point = jax.vmap(of_cell, -1, -1)(start, -(slope @ design).T, hessians, cells.damping)
    return CellState(jnp.maximum(point[0], LOWEST_LOG_MEAN), point[1:].T, cells.damping)


def _with_slope(function: Callable[[Array], Any], at: Array) -> Any:
    """An element-wise function and its derivative."""
    return jax.jvp(function, (at,), (jnp.ones_like(at),))


def _outer_triangles(vectors: Float[Array, "rows size"]) -> Float[Array, "rows pairs"]:
    """Each row's v vᵀ as a triangle, so that weighted sums of them are one matrix product."""
    first, second = np.triu_indices(vectors.shape[1])
    return vectors[:, first] * vectors[:, second]
