"""The fit: stochastic EM, which alternates a draw of z with a step of α, β and θ."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from jcoexp.devices import Matrix
from jcoexp.errors import InputError
from jcoexp.options import FitOptions
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.model import Model, Parameters
from jcoexp.sclm.result import Fit
from jcoexp.sclm.rounds import State, cell_pass, gene_pass, rebalanced, without_noise
from jcoexp.sclm.start import first_z

PARAMETER_ROUNDS = 3
"""Rounds at the start that fit the parameters to the first z, before it moves."""
PRUNING_ROUND = 7
"""Until this round the default penalty follows θ. In it, dimensions that fit noise are dropped."""
SETTLING_ROUNDS = 9
"""From this round on the objective is one function, and its trace is kept."""
LONGEST_WINDOW = 5
"""The most rounds over which the objective is averaged, since each draw of z moves it."""
NOISE_MULTIPLE = 0.5
"""The default penalty, in standard deviations of the slope in β that noise alone gives."""
ADAPTATION_RATE = 0.5
SAMPLE_SIZE = 6000
"""The cells that the first z comes from. Four times as many are first fitted on such a sample."""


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
    if priority is None:
        priority = np.random.default_rng(options.seed).random(counts.n_cells)
    model = counts.backend.cast(Model.of(options))
    whole = _Stage(model, counts, options, size_factors, checkpoints, f"{n_latent}")

    def start() -> State:
        chosen = counts.lowest(priority, SAMPLE_SIZE)
        factors = None if size_factors is None else size_factors[chosen]
        pilot = _Stage(
            model, counts.subset(chosen), options, factors, checkpoints, f"{n_latent}-sample"
        )
        state = pilot.first_state(n_latent, width or n_latent)
        if options.warm_start and counts.n_cells >= 4 * SAMPLE_SIZE:
            return whole.settled(whole.with_cells(pilot.run(lambda: state)))
        return whole.with_cells(state)

    return whole.result(whole.run(start), n_latent)


@dataclass(frozen=True)
class _Stage:
    """The rounds on one set of cells: all of them, or a sample."""

    model: Model
    counts: Counts
    options: FitOptions
    size_factors: np.ndarray | None
    checkpoints: Checkpoints | None
    name: str

    def first_state(self, n_latent: int, width: int) -> State:
        """The state before any round."""
        n_genes, n_batches = self.counts.n_genes, len(self.counts.batch_sizes)
        z, beta = first_z(self.counts, n_latent, self.options.seed)
        padding = ((0, 0), (0, width - n_latent))
        state = State(
            z=np.pad(z, padding),
            step_size=np.ones(n_genes),
            information=np.zeros((n_genes, width, width)),
            dispersion=np.full((n_batches, n_genes), 2.0),
            strength=_given_strength(self.options.penalty_strength, n_batches),
            penalty_slope=np.zeros(width),
            alpha=np.zeros(1),
            beta=np.pad(beta[None], padding),
            damping=np.zeros(1),
            free=np.append(self.size_factors is None, np.arange(width) < n_latent),
        )
        return self.with_cells(state)

    def with_cells(self, state: State) -> State:
        """Give each of this stage's cells the mean β of ``state``, and the α that fits its depth."""
        counts, beta = self.counts, state.beta.mean(axis=0)
        depth = counts.gathered(counts.matrix @ np.ones(counts.n_genes, np.float32)) + 0.5
        alpha = np.log(depth / np.exp(state.z @ beta).sum())
        if self.size_factors is not None:
            alpha = np.log(self.size_factors) + np.mean(alpha - np.log(self.size_factors))
        alpha = alpha[counts.rows]
        return replace(state, alpha=alpha, beta=np.tile(beta, (len(alpha), 1)), damping=0 * alpha)

    def settled(self, state: State) -> State:
        """Fit the cells to a z and θ that a sample has converged on, and start the trace."""
        dispersion = state.dispersion
        for _ in range(PARAMETER_ROUNDS):
            state = replace(cell_pass(self.model, self.counts, state)[0], dispersion=dispersion)
        return replace(state, number=max(state.number, SETTLING_ROUNDS), objective=np.zeros(0))

    def run(self, start: Callable[[], State]) -> State:
        """Rounds until convergence, from the checkpoint if there is one, else from ``start()``."""
        saved = self.checkpoints and self.checkpoints.load(self.name)
        state = State.from_arrays(saved, self.counts) if saved else start()
        most = (
            self.options.max_rounds + max(SETTLING_ROUNDS - state.number, 0) - len(state.objective)
        )
        for _ in self.counts.backend.progress(range(most), most, "Rounds"):
            if self.converged(state):
                break
            state = self.round(state)
            if self.checkpoints:
                self.checkpoints.save(self.name, state.to_arrays(self.counts))
        return state

    def round(self, state: State) -> State:
        """A draw of z, then a step of the parameters."""
        model, counts, options, number = self.model, self.counts, self.options, state.number
        prior = 0.0
        if number == PRUNING_ROUND:
            state = without_noise(counts, state)
        if number >= PARAMETER_ROUNDS:
            chains = self.chains(state, options.n_transitions, ADAPTATION_RATE)
            state = replace(
                state, z=chains.z[:, options.n_transitions - 1], step_size=chains.step_size
            )
            state, prior = rebalanced(model, counts, state)
        state, sums = cell_pass(model, counts, state)
        if number < PRUNING_ROUND and options.penalty_strength is None:
            # For a dimension that explains nothing, a cell's slope in β has this variance.
            noise = sums.curvature.sum(axis=1) / np.maximum(counts.batch_sizes, 1)
            state = replace(state, strength=NOISE_MULTIPLE * np.sqrt(noise))

        value = sums.log_likelihood.sum() + prior - sums.penalty
        if not np.isfinite(value):
            raise InputError(
                f"The objective is not finite in round {number}. Either a replaced part returned "
                "NaN, or the counts are too large for float32: pass precision='float64'."
            )
        trace = np.append(state.objective, value) if number >= SETTLING_ROUNDS else state.objective
        return replace(state, number=number + 1, objective=trace)

    def chains(self, state: State, length: int, rate: float) -> Any:
        """That many transitions of every gene's chain."""
        slots = np.arange(max(self.options.n_draws, self.options.n_transitions))
        schedule = np.where(slots < length, rate, -1.0)
        return gene_pass(
            self.model, self.counts, state, (self.options.seed, state.number), schedule
        )

    def converged(self, state: State) -> bool:
        """Whether the last rounds gained less than the tolerance over the same number before."""
        least = self.options.tolerance * self.counts.n_cells * self.counts.n_genes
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
        _, sums = cell_pass(self.model, counts, replace(state, z=draws.mean(axis=1)))
        alpha, beta = counts.gathered(state.alpha), counts.gathered(state.beta[:, :n_latent])
        return Fit(
            Parameters(alpha, beta, state.dispersion),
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
