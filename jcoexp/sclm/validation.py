"""Using a stored fit: on new cells, and to see how its sampler mixes."""

import time
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from jcoexp.devices import compiled
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.inference import cell_step, gene_step
from jcoexp.sclm.inference.algorithm import EM
from jcoexp.sclm.inference.state import CellState, SharedState, State
from jcoexp.sclm.model import Model, Parameters

CELL_ROUNDS = 10
"""Newton steps that fit a new cell."""
WARM_UP = 16
SPREAD = 2
"""Chains start this many posterior standard deviations apart, so that R̂ can see poor mixing."""


class Chains(NamedTuple):
    """Draws of z at fixed parameters, and how well they mix."""

    draws: np.ndarray
    """Chains × draws × genes × latent."""
    statistics: dict[str, float]


def state_at(
    counts: Counts,
    parameters: Parameters,
    z: np.ndarray,
    strength: np.ndarray,
    learned: dict[str, Any],
) -> State:
    """The state, on the host, that has these values. Every cell weighs the same."""
    alpha, beta, dispersion = map(
        np.asarray, (parameters.alpha, parameters.beta, parameters.dispersion)
    )
    free, intercept, genes = np.append(1.0, z.any(axis=0)), 0 * dispersion, np.ones(len(z))
    if parameters.intercept is not None:
        intercept = np.asarray(parameters.intercept)
        z = np.column_stack([z, 0 * genes, np.asarray(parameters.effects)])
        beta = np.column_stack([beta, np.ones(len(beta)), counts.all_covariates])
    free = np.pad(free, (0, z.shape[1] + 1 - len(free)))
    shared: Any = (
        z,
        dispersion,
        intercept,
        genes / 2,
        0 * genes,
        learned,
        strength,
        0 * strength + 1,
        free,
    )
    return State(CellState(alpha, beta, 0 * alpha), SharedState(*shared))  # type: ignore[arg-type]


def fit_cells(model: Model, counts: Counts, state: State, *, new_datasets: bool = False) -> State:
    """Fit α and β with z held. ``new_datasets`` have their θ and γ fitted too."""
    cells, shared = state
    z = shared.position @ cells.beta.mean(axis=0)
    expected = np.exp(shared.intercept + z).sum(axis=1)[counts.all_batches]
    if shared.free[0]:  # or else α is held at size factors
        state = State(cells._replace(alpha=np.log(counts.totals() / expected)), shared)
    with counts.backend.active():
        data, (model, state) = counts.cohort({}), counts.backend.on_first((model, state))
        for _ in range(CELL_ROUNDS):
            sums, cells = data.reduce(cell_step.update_cells, model, state)
            shared = (
                gene_step.step_parameters(model, state.shared, sums)
                if new_datasets
                else state.shared
            )
            state = State(cells, shared)
    return jax.device_get(state)


def held_out_likelihood(model: Model, counts: Counts, state: State, half: np.ndarray) -> float:
    """The mean log-probability of the counts of new cells, whose ``state`` is a first guess.

    Each cell's α and β are fitted to one ``half`` of the genes and predict the other, both ways.
    """

    def part(genes: np.ndarray) -> tuple[Counts, SharedState]:
        some = Counts(counts.matrix[:, genes], counts.all_batches, counts.backend, whole=True)
        by_row = {k: getattr(state.shared, k)[genes] for k in ("position", "step_size", "damping")}
        by_column = {k: getattr(state.shared, k)[:, genes] for k in ("dispersion", "intercept")}
        return some, state.shared._replace(**by_row, **by_column)

    total, halves, backend = 0.0, [part(half), part(~half)], counts.backend
    for (seen, fitted), (unseen, tested) in (halves, halves[::-1]):
        cells = fit_cells(model, seen, State(state.cells, fitted)).cells
        with backend.active():
            given = backend.on_first((model, State(cells, tested), tested.position))
            sums = unseen.cohort({}).reduce(cell_step.trial_sums, *given)[0][0]
        total += np.sum(jax.device_get(sums), dtype=float)
    return float(total / (counts.n_cells * counts.n_genes))


@compiled
def chain_statistics(draws: Float[Array, "chains draws genes latent"]) -> tuple[Array, Array]:
    """The effective sample size and R̂ of each gene and dimension."""
    from blackjax.diagnostics import effective_sample_size, potential_scale_reduction

    return effective_sample_size(draws), potential_scale_reduction(draws)


def mixing(
    algorithm: EM, counts: Counts, state: State, n_chains: int, n_draws: int, seed: int
) -> Chains:
    """Run several chains of every gene's z at the state's parameters, and summarise them."""
    backend, generator, seconds, chains = counts.backend, np.random.default_rng(seed), 0.0, []
    with backend.active():
        data, (algorithm, state) = counts.cohort({}), backend.on_first((algorithm, state))
        state, surrogate = algorithm.expand(state, data)
        for first, second in jax.random.split(jax.random.key(seed), (n_chains, 2)):
            noise = generator.standard_normal((*surrogate.centre.shape, 1))
            position = (
                np.asarray(state.shared.position) + SPREAD * (surrogate.scale @ noise)[..., 0]
            )
            start = State(state.cells, state.shared._replace(position=backend.on_first(position)))
            start = algorithm.draw(first, start, data, surrogate, WARM_UP, adapt=True)[0]
            began = time.perf_counter()
            chains.append(
                jax.device_get(algorithm.draw(second, start, data, surrogate, n_draws)[1])
            )
            seconds += time.perf_counter() - began
        draws, acceptance, divergences = map(np.array, zip(*chains, strict=True))
        varying = np.asarray(state.shared.free[1:] > 0)
        moving = draws[..., varying if varying.any() else slice(None)]
        found = chain_statistics(moving - moving.mean(axis=(0, 1), keepdims=True))
    size, r_hat = np.nan_to_num(found[0]), np.nan_to_num(found[1], nan=np.inf, posinf=np.inf)
    statistics = {
        "ess_per_second": float(np.median(size) / seconds),
        "ess": float(np.median(size)),
        "ess_min": float(size.min()),
        "r_hat": float(np.median(r_hat)),
        "r_hat_max": float(r_hat.max()),
        "divergences": float(divergences.sum()),
        "acceptance": float(acceptance.mean()),
        "seconds": seconds,
    }
    return Chains(draws[..., : len(algorithm.used)], statistics)
