"""The fit: stochastic EM, which alternates a draw of z with a step of α, β and θ."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from jcoexp.devices import Matrix
from jcoexp.errors import InputError
from jcoexp.options import FitOptions
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.model import Model, Parameters
from jcoexp.sclm.result import Fit
from jcoexp.sclm.rounds import (
    cell_pass,
    compiling_gene_pass,
    gene_pass,
    rebalanced,
    without_noise,
)
from jcoexp.sclm.start import Start, first_state, sampled_start
from jcoexp.sclm.state import State, with_z

PARAMETER_ROUNDS = 3
"""Rounds at the start that fit the parameters to the first z, before it moves."""
LONGEST_WINDOW = 5
"""The most rounds over which the objective is averaged, since each draw of z moves it."""
NOISE_MULTIPLE = 0.5
"""The default penalty, in standard deviations of the slope in β that noise alone gives."""
ADAPTATION_RATE = 0.5


class Plan(NamedTuple):
    """When a method's rounds change their work, and when they stop."""

    pruning: int
    """Until this round the default penalty follows θ. In it, the paper's fit drops noise axes."""
    settled: int
    """From this round on the objective is one function, and its trace is kept."""
    tolerance: float


# k-means needs the axes of z settled. The adaptive modules do not depend on their rotation.
PLANS = {"paper": Plan(7, 9, 1e-5), "adaptive": Plan(4, 5, 3e-4)}


class Checkpoints(Protocol):
    """Somewhere to keep the arrays of an unfinished fit."""

    def load(self, name: str) -> dict[str, np.ndarray] | None:
        """What was last saved under ``name``."""

    def save(self, name: str, arrays: dict[str, np.ndarray]) -> None:
        """Replace what is saved under ``name``, all at once."""


def fit(
    counts: Counts | Matrix,
    n_latent: int,
    options: FitOptions | None = None,
    *,
    size_factors: np.ndarray | None = None,
    priority: np.ndarray | None = None,
    width: int | None = None,
    start: Start | None = None,
    checkpoints: Checkpoints | None = None,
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
        A number for each cell. Where a sample is taken, it is the cells with the lowest.
    width
        Pad z to this many dimensions, so that fits of several sizes share compiled programs.
    start
        The first values, if they are at hand already.
    checkpoints
        Every round is saved here, and a fit that finds one goes on from it.
    """
    counts = counts if isinstance(counts, Counts) else Counts(counts)
    options = options or FitOptions()
    if counts.n_genes < n_latent + 2:
        raise InputError(
            f"{n_latent} latent dimensions need at least {n_latent + 2} genes, and there are "
            f"{counts.n_genes}. Pass fewer modules or more genes."
        )
    priority = counts.shuffled(options.seed) if priority is None else priority
    if counts.covariates.size and options.method == "paper":
        raise InputError("The published model has no covariates. Pass method='adaptive'.")
    model = counts.backend.cast(Model.of(options, counts.covariates.shape[1]))
    rounds = _Rounds(model, counts, options, checkpoints, f"{n_latent}")

    def first() -> State:
        strength = _given_strength(options.penalty_strength, len(counts.batch_sizes))
        values = start or sampled_start(counts, n_latent, options, priority, size_factors)
        return first_state(counts, values, width or max(n_latent, 1), strength, size_factors)

    return rounds.result(rounds.run(first), max(n_latent, 1))


@dataclass(frozen=True)
class _Rounds:
    """What stays the same from round to round."""

    model: Model
    counts: Counts
    options: FitOptions
    checkpoints: Checkpoints | None
    name: str

    @property
    def plan(self) -> Plan:
        return PLANS[self.options.method]

    @property
    def n_slots(self) -> int:
        """The length of every schedule, so that all chains share one compiled program."""
        return max(self.options.n_draws, self.options.n_transitions)

    def run(self, start: Callable[[], State]) -> State:
        """Rounds until convergence, from the checkpoint if there is one, else from ``start()``."""
        saved = self.checkpoints and self.checkpoints.load(self.name)
        state = State.from_arrays(saved, self.counts) if saved else start()
        most = self.plan.settled + self.options.max_rounds - state.number
        for step in self.counts.backend.progress(range(most), most, "Rounds"):
            if self.converged(state):
                break
            ahead = compiling_gene_pass(self.model, self.counts, state, self.n_slots)
            with nullcontext() if step else ahead:
                state = self.round(state)
            if self.checkpoints:
                self.checkpoints.save(self.name, state.to_arrays(self.counts))
        return state

    def round(self, state: State) -> State:
        """A draw of z, then a step of the parameters."""
        model, counts, options, number = self.model, self.counts, self.options, state.number
        prior = 0.0
        if number == self.plan.pruning and options.method == "paper":
            state = without_noise(counts, state)
        if number >= PARAMETER_ROUNDS:
            chains = self.chains(state, options.n_transitions, ADAPTATION_RATE)
            state = with_z(state, chains.z[:, options.n_transitions - 1])
            state, prior = rebalanced(model, counts, replace(state, step_size=chains.step_size))
        state, sums = cell_pass(model, counts, state)
        if number < self.plan.pruning and options.penalty_strength is None:
            # For a dimension that explains nothing, a cell's slope in β has this variance.
            noise = sums.curvature.sum(axis=1) / np.maximum(counts.batch_sizes, 1)
            state = replace(state, strength=NOISE_MULTIPLE * np.sqrt(noise))

        value = sums.log_likelihood.sum() + prior - sums.penalty
        if not np.isfinite(value):
            raise InputError(
                f"The objective is not finite in round {number}. Either a replaced part returned "
                "NaN, or the counts are too large for float32: pass precision='float64'."
            )
        trace = (
            np.append(state.objective, value) if number >= self.plan.settled else state.objective
        )
        return replace(state, number=number + 1, objective=trace)

    def chains(self, state: State, length: int, rate: float) -> Any:
        """That many transitions of every gene's chain."""
        slots = np.arange(self.n_slots)
        schedule = np.where(slots < length, rate, -1.0)
        return gene_pass(
            self.model, self.counts, state, (self.options.seed, state.number), schedule
        )

    def converged(self, state: State) -> bool:
        """Whether the last rounds gained less than the tolerance over the same number before."""
        tolerance = self.options.tolerance or self.plan.tolerance
        least = tolerance * self.counts.n_cells * self.counts.n_genes
        # A draw moves the objective by about √(its size), and a slope over w rounds by w^−1.5 of that.
        window = int(
            np.clip(np.ceil((3 * np.sqrt(state.z.size) / least) ** (2 / 3)), 2, LONGEST_WINDOW)
        )
        if len(state.objective) < 2 * window:
            return False
        before, after = state.objective[-2 * window :].reshape(2, window).mean(axis=1)
        return bool(after - before < window * least)

    def result(self, state: State, n_latent: int) -> Fit:
        """Draw z at the fitted parameters."""
        counts, n_draws = self.counts, self.options.n_draws
        chains = self.chains(state, n_draws, 0.0)
        draws = chains.z[:, :n_draws]
        state = with_z(replace(state, weight=np.ones_like(state.weight)), draws.mean(axis=1))
        _, sums = cell_pass(self.model, counts, state)
        alpha, beta = counts.gathered(state.alpha), counts.gathered(state.beta[:, :n_latent])
        effects = None if state.intercept is None else state.z[:, state.n_latent + 1 :]
        return Fit(
            Parameters(alpha, beta, state.dispersion, state.intercept, effects),
            draws[..., :n_latent],
            state.strength,
            state.objective,
            chains.acceptance,
            chains.divergences,
            state.free[1 : n_latent + 1],
            float(sums.log_likelihood.sum()),
            "converged" if self.converged(state) else "max_rounds",
        )


def _given_strength(strength: Any, n_batches: int) -> np.ndarray:
    if isinstance(strength, dict) or np.shape(strength) not in {(), (n_batches,)}:
        raise InputError(
            f"penalty_strength={strength!r} must be one number, or one for each of the "
            f"{n_batches} datasets."
        )
    return np.full(n_batches, 0 if strength is None else strength, np.float64)
