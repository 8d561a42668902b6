"""Checks of a fit: how it predicts new cells, and how its sampler mixes."""

import time
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Array, Float

from jcoexp.devices import compiled
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.model import Model
from jcoexp.sclm.rounds import cell_pass, cells_fitted, gene_pass, preconditioner
from jcoexp.sclm.state import State, with_depths

CELL_ROUNDS = 10
"""Newton steps that fit a new cell."""
WARM_UP = 32
ADAPTATION_RATE = 0.5
SPREAD = 2
"""Chains start this many posterior standard deviations apart, so that R̂ can see poor mixing."""


def held_out_likelihood(model: Model, counts: Counts, state: State, half: np.ndarray) -> float:
    """The mean log-probability of the counts of new cells, whose ``state`` is a first guess.

    Each cell's α and β are fitted to one ``half`` of the genes and predict the other, both ways.
    """

    def part(genes: np.ndarray) -> tuple[Counts, State]:
        some = Counts(counts.matrix[:, genes], counts.all_batches, counts.backend, whole=True)
        return some, state.for_genes(genes)

    state = replace(state, weight=np.ones_like(state.weight))
    total, halves = 0.0, [part(half), part(~half)]
    for (seen, fitted), (unseen, tested) in (halves, halves[::-1]):
        fitted = cells_fitted(model, seen, with_depths(seen, fitted), CELL_ROUNDS)
        tested = replace(tested, alpha=fitted.alpha, beta=fitted.beta)
        total += cell_pass(model, unseen, tested)[1].log_likelihood.sum()
    return float(total / (counts.n_cells * counts.n_genes))


@compiled
def chain_statistics(draws: Float[Array, "chains draws genes latent"]) -> tuple[Array, Array]:
    """The effective sample size and R̂ of each gene and dimension."""
    from blackjax.diagnostics import effective_sample_size, potential_scale_reduction

    return effective_sample_size(draws), potential_scale_reduction(draws)


def mixing(
    model: Model, counts: Counts, state: State, n_chains: int, n_draws: int, seed: int
) -> dict[str, float]:
    """Run several chains of every gene's z at fixed parameters, and summarise them."""
    state = replace(state, information=cell_pass(model, counts, state)[0].information)
    spread = preconditioner(state.information)
    slots, generator = np.arange(max(n_draws, WARM_UP)), np.random.default_rng(seed)
    chains, seconds = [], 0.0
    for chain in range(n_chains):
        noise = generator.standard_normal((*state.z.shape, 1))
        start = replace(state, z=state.z + SPREAD * (spread @ noise)[..., 0])
        schedule = np.where(slots < WARM_UP, ADAPTATION_RATE, -1)
        warm = gene_pass(model, counts, start, (seed, 2 * chain), schedule)
        start = replace(start, z=warm.z[:, WARM_UP - 1], step_size=warm.step_size)
        schedule, began = np.where(slots < n_draws, 0.0, -1), time.perf_counter()
        chains.append(gene_pass(model, counts, start, (seed, 2 * chain + 1), schedule))
        seconds += time.perf_counter() - began

    varying = state.free[1:] if state.free[1:].any() else slice(None)
    draws = np.array([chain.z[:, :n_draws][..., varying] for chain in chains])
    draws = (draws - draws.mean(axis=(0, 2), keepdims=True)).swapaxes(1, 2)
    with counts.backend.active():
        size, r_hat = jax.device_get(chain_statistics(counts.backend.cast(draws)))
    size, r_hat = np.nan_to_num(size), np.nan_to_num(r_hat, nan=np.inf, posinf=np.inf)
    return {
        "ess_per_second": float(np.median(size) / seconds),
        "ess": float(np.median(size)),
        "ess_min": float(size.min()),
        "r_hat": float(np.median(r_hat)),
        "r_hat_max": float(r_hat.max()),
        "divergences": float(sum(chain.divergences.sum() for chain in chains)),
        "acceptance": float(np.mean([chain.acceptance for chain in chains])),
        "seconds": seconds,
    }
