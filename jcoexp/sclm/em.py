"""The fit: stochastic EM, which alternates a draw of z with a step of α, β and θ."""

from dataclasses import replace
from typing import Any, Literal

import equinox as eqx
import numpy as np

from jcoexp.devices import Matrix
from jcoexp.errors import InputError
from jcoexp.options import FitOptions
from jcoexp.sclm.cell_step import Sums
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.model import Model, Parameters
from jcoexp.sclm.rounds import State, cell_pass, gene_pass, rebalanced, without_noise
from jcoexp.sclm.start import start

PARAMETER_ROUNDS = 3
"""Rounds at the start that fit the parameters to the first z, before it moves."""
PRUNING_ROUND = 7
"""Until this round the default penalty follows θ. In it, dimensions that fit noise are dropped."""
SETTLING_ROUNDS = 9
"""From this round on the objective is one function, and its trace is kept."""
WINDOW = 5
"""Rounds over which the objective is averaged, since each draw of z moves it."""
NOISE_MULTIPLE = 0.5
"""The default penalty, in standard deviations of the slope in β that noise alone gives."""
ADAPTATION_RATE = 0.5


class Fit(eqx.Module):
    """A fitted model, with the posterior of z at its parameters."""

    parameters: Parameters
    draws: np.ndarray
    """Genes × draws × latent."""
    penalty_strength: np.ndarray
    """λ of each dataset."""
    objective: np.ndarray
    """Equation 11 in each round: log-likelihood plus log prior, less the penalty."""
    acceptance: np.ndarray
    """Each gene's mean acceptance probability over the draws."""
    divergences: np.ndarray
    used: np.ndarray
    """Whether each dimension explains more than noise. If not its β is 0, and z is the prior."""
    log_likelihood: float
    """At the posterior mean of z, without the penalty."""
    status: Literal["converged", "max_rounds"] = eqx.field(static=True)

    @property
    def z(self) -> np.ndarray:
        """Genes × latent: the posterior mean."""
        return self.draws.mean(axis=1) * self.used

    @property
    def z_sd(self) -> np.ndarray:
        """Genes × latent: the posterior standard deviation."""
        return self.draws.std(axis=1, ddof=1)

    @property
    def scale(self) -> np.ndarray:
        """The spread of z over genes. The penalty makes it wider than the prior's, unevenly."""
        return np.where(self.used, self.draws.std(axis=(0, 1)), 1)

    @property
    def bic(self) -> float:
        """−2 log L + (non-zero β) · log(genes × cells)."""
        beta = np.asarray(self.parameters.beta)
        size = np.log(len(beta) * len(self.draws))
        return float(-2 * self.log_likelihood + np.count_nonzero(beta) * size)


def fit(
    counts: Counts | Matrix,
    n_latent: int,
    options: FitOptions | None = None,
    *,
    size_factors: np.ndarray | None = None,
    priority: np.ndarray | None = None,
    width: int | None = None,
) -> Fit:
    """Fit scLM with ``n_latent`` dimensions. The same arguments give the same result.

    This loop runs on the host, to stream blocks and stop on convergence. Its steps,
    `sample_genes` and `update_cells`, are pure compiled functions.

    Parameters
    ----------
    counts
        ``Counts(matrix, batch)``, or a cells × genes matrix of one dataset.
    size_factors
        If given, α is held at their logarithm, plus one constant, instead of being fitted.
    priority
        A number for each cell. Where a subsample is taken, it is the cells with the lowest.
    width
        Pad z to this many dimensions, so that fits of several sizes share compiled programs.
    """
    counts = counts if isinstance(counts, Counts) else Counts(counts)
    options = options or FitOptions()
    if counts.n_genes < n_latent + 2:
        raise InputError(
            f"{n_latent} latent dimensions need at least {n_latent + 2} genes, and there are "
            f"{counts.n_genes}. Pass fewer modules or more genes."
        )
    if priority is None:
        priority = np.random.default_rng(options.seed).random(counts.n_cells)
    model = counts.backend.replicate(Model.of(options))
    state = _first_state(counts, n_latent, width or n_latent, options, size_factors, priority)

    objective: list[float] = []
    total = SETTLING_ROUNDS + options.max_rounds
    for number in counts.backend.progress(range(total), total, "Rounds"):
        state, value = _round(model, counts, state, number, options)
        objective += [value] * (number >= SETTLING_ROUNDS)
        if converged := _converged(objective, options.tolerance * counts.n_cells * counts.n_genes):
            break

    schedule = _schedule(options.n_draws, 0, options)
    chains = gene_pass(model, counts, state, (options.seed, total), schedule)
    draws = chains.z[:, : options.n_draws]
    _, sums = cell_pass(model, counts, replace(state, z=draws.mean(axis=1)))
    return Fit(
        Parameters(state.alpha, state.beta[:, :n_latent], state.dispersion),
        draws[..., :n_latent],
        state.strength,
        np.array(objective),
        chains.acceptance,
        chains.divergences,
        state.free[1 : n_latent + 1],
        float(sums.log_likelihood.sum()),
        "converged" if converged else "max_rounds",
    )


def _first_state(
    counts: Counts,
    n_latent: int,
    width: int,
    options: FitOptions,
    size_factors: np.ndarray | None,
    priority: np.ndarray,
) -> State:
    n_batches = len(counts.batch_sizes)
    z, alpha, beta = start(counts, n_latent, priority, options.seed)
    padding = ((0, 0), (0, width - n_latent))
    state = State(
        z=np.pad(z, padding),
        step_size=np.ones(counts.n_genes),
        information=np.zeros((counts.n_genes, width, width)),
        dispersion=np.full((n_batches, counts.n_genes), 2.0),
        strength=_given_strength(options.penalty_strength, n_batches),
        penalty_slope=np.zeros(width),
        alpha=alpha,
        beta=np.pad(beta, padding),
        damping=np.zeros(counts.n_cells),
        free=np.arange(width + 1) <= n_latent,
    )
    if size_factors is None:
        return state
    offset = np.log(size_factors)
    alpha = offset + (state.alpha - offset).mean()
    return replace(state, alpha=alpha, free=state.free & (np.arange(width + 1) > 0))


def _given_strength(strength: Any, n_batches: int) -> np.ndarray:
    if isinstance(strength, dict) or np.shape(strength) not in {(), (n_batches,)}:
        raise InputError(
            f"penalty_strength={strength!r} must be one number, or one for each of the "
            f"{n_batches} datasets."
        )
    return np.full(n_batches, 0 if strength is None else strength, np.float64)


def _round(
    model: Model, counts: Counts, state: State, number: int, options: FitOptions
) -> tuple[State, float]:
    """The next state, and the objective at this round's z."""
    prior = 0.0
    if number == PRUNING_ROUND:
        state = without_noise(counts, state)
    if number >= PARAMETER_ROUNDS:
        schedule = _schedule(options.n_transitions, ADAPTATION_RATE, options)
        chains = gene_pass(model, counts, state, (options.seed, number), schedule)
        z = chains.z[:, options.n_transitions - 1]
        state, prior = rebalanced(model, counts, replace(state, z=z, step_size=chains.step_size))
    state, sums = cell_pass(model, counts, state)
    if number < PRUNING_ROUND and options.penalty_strength is None:
        state = replace(state, strength=_default_strength(sums, counts))

    objective = float(sums.log_likelihood.sum() + prior - sums.penalty)
    if not np.isfinite(objective):
        raise InputError(
            f"The objective is not finite in round {number}. Either a replaced part returned NaN, "
            "or the counts are too large for float32: pass precision='float64'."
        )
    return state, objective


def _default_strength(sums: Sums, counts: Counts) -> np.ndarray:
    """For a dimension that explains nothing, a cell's slope in β has variance Σᵢ curvatureᵢ."""
    return NOISE_MULTIPLE * np.sqrt(sums.curvature.sum(axis=1) / np.maximum(counts.batch_sizes, 1))


def _schedule(length: int, rate: float, options: FitOptions) -> np.ndarray:
    return np.where(np.arange(max(options.n_draws, options.n_transitions)) < length, rate, -1.0)


def _converged(objective: list[float], least_gain: float) -> bool:
    if len(objective) < 2 * WINDOW:
        return False
    before, after = np.reshape(objective[-2 * WINDOW :], (2, WINDOW)).mean(axis=1)
    return bool(after - before < WINDOW * least_gain)
