"""The passes over the counts that advance a fit. Each sends blocks through a compiled step."""

import operator
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jcoexp.devices import compiled
from jcoexp.pairs import from_triangle
from jcoexp.sclm.cell_step import Cells, Shared, Sums, update_cells
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.gene_step import Draws, Genes, Loadings, sample_genes
from jcoexp.sclm.model import Model
from jcoexp.sclm.residuals import PSEUDOCOUNT
from jcoexp.sclm.state import State

DISPERSION_RANGE = (1e-3, 1e4)
"""From a gene that a dataset all but lacks, to one that is as good as Poisson."""


def gene_pass(
    model: Model, counts: Counts, state: State, stream: tuple[int, int], schedule: np.ndarray
) -> Draws:
    """Run every gene's chain. ``stream`` and ``schedule`` are those of `sample_genes`."""
    work = _gene_work(model, counts, state, stream, schedule)
    blocks = counts.backend.map(work, counts.gene_spans, in_step=counts.spread)
    return _joined(list(blocks), counts.n_genes)


@contextmanager
def compiling_gene_pass(model: Model, counts: Counts, state: State, length: int) -> Iterator[None]:
    """Compile the z step in a thread meanwhile. On a small dataset that takes longer than the fit.

    Programs that span devices must start in one order, so there nothing is done.
    """

    def first_block() -> None:
        work = _gene_work(model, counts, state, (0, 0), np.where(np.arange(length), -1.0, 0.0))
        with counts.backend.active():
            work(counts.gene_spans[0])

    if counts.spread or len(counts.backend.devices) > 1:
        yield
        return
    with ThreadPoolExecutor(1) as thread:
        compiling = thread.submit(first_block)
        yield
        compiling.result()


def _gene_work(
    model: Model, counts: Counts, state: State, stream: tuple[int, int], schedule: np.ndarray
) -> Callable[[slice], Draws]:
    backend = counts.backend
    alpha, beta, weight = map(
        counts.in_chunks, (state.alpha, state.beta.T, state.weight[counts.batch])
    )
    cells = Loadings(alpha, beta, counts.run_batches, weight)
    fixed = backend.cast((np.array(stream), schedule))
    scale = preconditioner(state.information)
    tables = jax.tree.map(np.transpose, (state.dispersion, state.intercept))
    genes = backend.cast(Genes(np.arange(counts.n_genes), state.z, state.step_size, scale, *tables))

    def work(span: slice) -> Draws:
        block = jax.tree.map(operator.itemgetter(counts.padded_genes(span)), genes)
        return jax.device_get(sample_genes(model, counts.gene_block(span), cells, block, *fixed))

    return work


def cell_pass(model: Model, counts: Counts, state: State) -> tuple[State, Sums]:
    """Step α and β of every cell, and θ and γ of every gene. The sums describe the state before."""
    backend = counts.backend
    free = state.free.astype(float)
    shared = Shared(state.z, state.dispersion, state.strength, free, state.intercept)
    shared = backend.replicate(shared)
    cells = Cells(state.alpha, state.beta, state.damping, counts.batch, state.weight[counts.batch])
    cells = backend.cast(cells)

    def work(span: slice) -> tuple[Cells, Sums]:
        block = backend.shard(jax.tree.map(operator.itemgetter(span), cells), counts.cells_a_block)
        return jax.device_get(update_cells(model, counts.cell_block(span), block, shared))

    blocks, totals = [], [np.float64(0)] * len(Sums._fields)
    for block, part in backend.map(work, counts.cell_spans):
        blocks.append(block)
        for k, term in enumerate(part):
            totals[k] += term  # in place after the first block
    updated, sums = _joined(blocks, len(counts.batch)), counts.summed(Sums(*totals))

    # Scoring in log θ, with the squared scores as the information. A step is at most 1.
    score = sums.dispersion_score
    step = score / (sums.dispersion_information + np.abs(score) + 1e-12)
    if state.intercept is not None:
        score = sums.intercept_score + PSEUDOCOUNT
        move = np.clip(score / (sums.curvature + PSEUDOCOUNT), -1, 1)
        state = replace(state, intercept=state.intercept + move)
    return replace(
        state,
        alpha=updated.alpha,
        beta=updated.beta,
        damping=updated.damping,
        information=from_triangle(sums.information.T),
        penalty_slope=sums.penalty_slope,
        dispersion=np.clip(state.dispersion * np.exp(step), *DISPERSION_RANGE),
    ), sums


def cells_fitted(model: Model, counts: Counts, state: State, steps: int) -> State:
    """Step α and β alone, with everything that belongs to genes held."""
    for _ in range(steps):
        moved = cell_pass(model, counts, state)[0]
        state = replace(moved, dispersion=state.dispersion, intercept=state.intercept)
    return state


@compiled
def log_prior(model: Model, z: Any) -> tuple[Any, Any]:
    """The prior's log-density of each gene's z, and its gradient."""
    return jax.vmap(jax.value_and_grad(model.log_prior))(z)


def rebalanced(model: Model, counts: Counts, state: State) -> tuple[State, float]:
    """Shift and scale z to its best, changing α and β to keep every μ; and the log prior then.

    The likelihood cannot tell (z, β) from (c z, β / c), so alternating steps would take thousands
    of rounds to find the c that prior and penalty prefer. This is parameter-expanded EM: in each
    dimension c maximises G log c − c² S / 2 − P / c, with S the prior's slope in log c and P the
    penalty's. That is exact for the normal prior and the lasso, and has the right fixed point for
    any others.
    """

    def prior(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with counts.backend.active():
            return jax.device_get(log_prior(model, counts.backend.cast(z * state.free[1:])))

    gradient, n_genes = prior(state.z)[1], counts.n_genes
    precision = (np.abs(state.z * gradient).sum(axis=0) + 1e-12) / (
        (state.z**2).sum(axis=0) + 1e-12
    )
    shift = -state.free[0].astype(float) * gradient.mean(axis=0) / precision
    z, scale = state.z - shift, np.ones_like(shift)
    for _ in range(20):  # a contraction, by at least a third each time
        scale = np.cbrt(
            (n_genes * scale + state.penalty_slope) / (precision * (z**2).sum(axis=0) + 1e-12)
        )
    scale = np.where(state.free[1:], scale, 1)
    state = replace(
        state, z=z * scale, alpha=state.alpha + state.beta @ shift, beta=state.beta / scale
    )
    return state, float(prior(state.z)[0].sum(dtype=np.float64))


def without_noise(counts: Counts, state: State) -> State:
    """Keep only the principal axes of the fit that explain more than noise would, and at least one.

    In n × G independent values of unit variance, the best rank-one fit explains (√n + √G)², the
    edge of the Marchenko-Pastur law. θ adapts to an axis that fits noise, which can raise that by
    a half, so an axis must explain twice the edge.
    """
    used, width = state.free[1:], len(state.free) - 1
    z, information = state.z[:, used], state.information[:, used][:, :, used]
    root = np.linalg.cholesky(z.T @ z / len(z))
    axes = root @ np.linalg.eigh(root.T @ information.mean(axis=0) @ root)[1][:, ::-1]
    axes *= np.where(axes.sum(axis=0) < 0, -1, 1)  # a sign that no library chooses
    z, information = z @ np.linalg.inv(axes).T, axes.T @ information @ axes
    explained = np.einsum("gl,gll->l", z**2, information)
    edge = 2 * (np.sqrt(counts.n_cells) + np.sqrt(counts.n_genes)) ** 2
    kept = explained >= min(edge, explained.max())
    if kept.all():
        return state
    place = np.eye(len(kept), width)[np.cumsum(kept) - 1] * kept[:, None]  # kept axes come first
    return replace(
        state,
        z=z @ place,
        beta=state.beta[:, used] @ axes @ place,
        information=place.T @ information @ place,
        penalty_slope=np.zeros(width),
        free=np.append(state.free[0], place.any(axis=0)),
    )


def preconditioner(information: np.ndarray) -> np.ndarray:
    """S with S Sᵀ = (information + I)⁻¹, for each gene."""
    identity = np.eye(information.shape[-1])
    # Summed in float32, the information may fall short of positive by a part in 10⁶ of its size.
    precision = information * (1 + 1e-5 * identity) + identity
    return np.linalg.inv(np.linalg.cholesky(precision)).mT


def _joined(blocks: list[Any], length: int) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts, dtype=np.float64)[:length], *blocks)
