"""The state of a fit, and the passes over the counts that advance it.

The state lives on the host in float64. Each pass sends blocks through a compiled step.
"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jcoexp.devices import pad_rows
from jcoexp.sclm.cell_step import Cells, Shared, Sums, update_cells
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.gene_step import Draws, Genes, Loadings, sample_genes
from jcoexp.sclm.model import Model

DISPERSION_RANGE = (1e-3, 1e4)
"""From a gene that a dataset all but lacks, to one that is as good as Poisson."""


@dataclass(frozen=True)
class State:
    """Everything that one round hands to the next."""

    z: np.ndarray
    step_size: np.ndarray
    information: np.ndarray
    dispersion: np.ndarray
    strength: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray
    damping: np.ndarray
    free: np.ndarray
    """For α and each dimension of β, whether it is fitted."""


def gene_pass(
    model: Model, counts: Counts, state: State, stream: tuple[int, int], schedule: np.ndarray
) -> Draws:
    """Run every gene's chain. ``stream`` and ``schedule`` are those of `sample_genes`."""
    backend = counts.backend
    cells = Loadings(state.alpha, state.beta, counts.batch, np.ones(counts.n_cells))
    cells = backend.shard(cells, counts.padded_cells)
    fixed = backend.cast((np.array(stream), schedule))
    scale = _preconditioner(state.information)
    genes = Genes(np.arange(counts.n_genes), state.z, state.step_size, scale, state.dispersion.T)
    genes = backend.cast(genes)

    def work(span: slice) -> Draws:
        # The last block repeats a gene in place of padding, which keeps its density finite.
        rows = np.minimum(np.arange(counts.genes_a_block) + span.start, span.stop - 1)
        block = jax.tree.map(lambda leaf: leaf[rows], genes)
        return jax.device_get(sample_genes(model, counts.gene_block(span), cells, block, *fixed))

    return _joined(list(backend.map(work, counts.gene_spans)), counts.n_genes)


def cell_pass(model: Model, counts: Counts, state: State) -> tuple[State, Sums]:
    """Step α and β of every cell, and θ of every gene. The sums describe the state before."""
    backend = counts.backend
    shared = Shared(state.z, state.dispersion, state.strength, state.free.astype(float))
    shared = backend.replicate(shared)
    cells = Cells(state.alpha, state.beta, state.damping, counts.batch, np.ones(counts.n_cells))
    cells = backend.cast(cells)

    def work(span: slice) -> tuple[Cells, Sums]:
        block = jax.tree.map(lambda leaf: pad_rows(leaf[span], counts.cells_a_block), cells)
        return jax.device_get(update_cells(model, counts.cell_block(span), block, shared))

    blocks, totals = [], [np.float64(0)] * len(Sums._fields)
    for block, part in backend.map(work, counts.cell_spans):
        blocks.append(block)
        totals = [total + term for total, term in zip(totals, part, strict=True)]
    updated, sums = _joined(blocks, counts.n_cells), Sums(*totals)

    # Scoring in log θ, with the squared scores as the information. A step is at most 1.
    score = sums.dispersion_score
    step = score / (sums.dispersion_information + np.abs(score) + 1e-12)
    return replace(
        state,
        alpha=updated.alpha,
        beta=updated.beta,
        damping=updated.damping,
        information=sums.information,
        dispersion=np.clip(state.dispersion * np.exp(step), *DISPERSION_RANGE),
    ), sums


def standardized(state: State) -> State:
    """Give z the mean and covariance of its prior, and change α and β to keep every μ.

    The likelihood cannot tell (z, β) from (c z, β / c). Left alone, the penalty would inflate z
    to escape itself, for thousands of rounds (this is parameter-expanded EM). Dimensions are
    whitened in order of strength, so one whose β is zero keeps it so.
    """
    mean = state.z.mean(axis=0) * state.free[0]
    order = np.argsort(-(state.beta**2).sum(axis=0), kind="stable")
    used = order[state.free[1:][order]]
    root = np.linalg.cholesky(np.atleast_2d(np.cov(state.z[:, used].T, bias=True)))
    z, beta = state.z - mean, state.beta.copy()
    z[:, used] = z[:, used] @ np.linalg.inv(root).T
    beta[:, used] = beta[:, used] @ root
    return replace(state, z=z, alpha=state.alpha + state.beta @ mean, beta=beta)


def _preconditioner(information: np.ndarray) -> np.ndarray:
    """S with S Sᵀ = (information + I)⁻¹, for each gene."""
    identity = np.eye(information.shape[-1])
    # Summed in float32, the information may fall short of positive by a part in 10⁶ of its size.
    precision = information * (1 + 1e-5 * identity) + identity
    return np.linalg.inv(np.linalg.cholesky(precision)).mT


def _joined(blocks: list[Any], length: int) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts, dtype=np.float64)[:length], *blocks)
