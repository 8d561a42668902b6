"""Stochastic EM, in BlackJAX's shape: ``init``, ``step``, and ``run`` as one scan.

Each function is pure. With counts in an array it can be traced whole. With counts in `Blocks` it
streams them, and then `jcoexp.sclm.fit` calls the same functions from a loop on the host.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jcoexp.devices import Blocks, compiled
from jcoexp.errors import InputError
from jcoexp.options import FitOptions
from jcoexp.sclm.inference import cell_step, gene_step
from jcoexp.sclm.inference.initial import default_strength, first_state, penalised
from jcoexp.sclm.inference.rebalance import learn_prior, log_prior, rebalance
from jcoexp.sclm.inference.state import Cohort, RoundInfo, SharedState, State
from jcoexp.sclm.model import Model, Parameters
from jcoexp.sclm.result import Fit

CELL_STEPS = 3
"""At the start, these fit α, β, θ and γ to the first z."""
LONGEST_WINDOW = 5
"""The most rounds over which the objective is averaged, since each draw of z moves it."""
TOLERANCES = {"paper": 1e-5, "adaptive": 3e-4}
"""In nats a count. k-means needs the axes of z settled, so the published method's is finer."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class EM:
    """The algorithm for one model. `em` makes it. It hashes by identity, so its methods can be jitted."""

    model: Model
    used: Float[Array, " latent"]
    """1 for each dimension of z, then 0 for any that only pad it."""
    adaptation_rate: Float[Array, ""]
    """How quickly the rounds adapt each gene's step size."""
    method: str = field(metadata={"static": True})
    n_draws: int = field(metadata={"static": True})
    tolerance: float = field(metadata={"static": True})

    def init(self, key: PRNGKeyArray, data: Cohort, penalty_strength: Any = None) -> State:
        """The first state, which is the same for every ``key``. λ is by default set from the noise."""
        model, start = self.model_for(data), data.starts[self.method]
        if (most := min(start.axes.shape[1], len(start.axes) - 2)) < len(self.used):
            raise InputError(f"n_latent={len(self.used)}, but these data allow at most {most}.")
        given = data.batch, data.covariates, data.totals, data.size_factors

        def fit_cells(state: State, _: Any) -> tuple[State, Any]:
            sums, cells = data.reduce(cell_step.update_cells, model, state)
            shared = gene_step.step_parameters(model, state.shared, sums)
            return State(cells, shared), default_strength(sums)

        first = first_state(model, start, self.used, *given)
        state, noises = _scan(fit_cells, first, np.arange(CELL_STEPS), data)
        return penalised(model, state, noises[-1] if penalty_strength is None else penalty_strength)

    def step(self, key: PRNGKeyArray, state: State, data: Cohort) -> tuple[State, RoundInfo]:
        """One round: a proximal step of α and β, a scoring step of θ and γ, and a draw of z."""
        model = self.model_for(data)
        if state.shared.learned["likelihood"]:
            state = _learn_likelihood(model, state, data)
        sums, cells = data.reduce(cell_step.update_cells, model, state)
        before, trial = state.shared, gene_step.step_parameters(model, state.shared, sums)
        surrogate = gene_step.expand(model, before, trial, sums)
        proposal = gene_step.propose(key, model, trial, surrogate, self.adaptation_rate)
        found = data.reduce(cell_step.trial_sums, model, State(cells, trial), proposal.position)[0]
        shared, acceptance = gene_step.settle(model, before, trial, proposal, sums, found)
        state = finish_round(model, State(cells, shared), data.batch)
        return state, RoundInfo(objective(model, before, sums), acceptance, proposal.divergences)

    def run(
        self,
        key: PRNGKeyArray,
        data: Cohort,
        n_rounds: int = 50,
        penalty_strength: Any = None,
        start: State | Fit | None = None,
    ) -> Fit:
        """``n_rounds`` of `step`, then `finish`. It is compiled, and ``key`` and λ are traced.

        ``penalty_strength`` is one number or one a dataset; by default that of ``start``.
        """
        if start is not None:
            start = self.resumed(start.state if isinstance(start, Fit) else start, data)
        strength = None if penalty_strength is None else jnp.asarray(penalty_strength, float)
        return _run(self, key, data, n_rounds, strength, start)

    def expand(self, state: State, data: Cohort) -> tuple[State, gene_step.Surrogate]:
        """One more step of the cells, and the surrogate of each gene's likelihood after it."""
        model, shared = self.model_for(data), state.shared
        sums, cells = data.reduce(cell_step.update_cells, model, state)
        return State(cells, shared), gene_step.expand(model, shared, shared, sums)

    def draw(
        self,
        key: PRNGKeyArray,
        state: State,
        data: Cohort,
        surrogate: gene_step.Surrogate,
        n_draws: int,
        adapt: bool = False,
    ) -> tuple[State, gene_step.Draws]:
        """Draw z at the state's parameters, with one pass over the exact likelihood for each draw."""
        model, adaptation_rate = self.model_for(data), adapt * self.adaptation_rate

        def likelihood(position: Array) -> cell_step.SplitSum:
            return data.reduce(cell_step.mean_sums, model, state, position)[0]

        def transition(carry: Any, key: PRNGKeyArray) -> tuple[Any, Any]:
            shared, current = carry
            proposal = gene_step.propose(key, model, shared, surrogate, adaptation_rate)
            proposed = likelihood(proposal.position)
            return gene_step.metropolis(model, shared, proposal, current, proposed)

        first = state.shared, likelihood(state.shared.position)
        (shared, _), draws = _scan(transition, first, jax.random.split(key, n_draws), data)
        return state._replace(shared=shared), draws

    def finish(self, key: PRNGKeyArray, state: State, data: Cohort, trace: Array) -> Fit:
        """The posterior of z at a state's parameters. ``trace`` has the objective of each round."""
        model = self.model_for(data)
        state, surrogate = self.expand(state, data)
        state, draws = self.draw(key, state, data, surrogate, self.n_draws)
        mean, found = _summary(model, state, surrogate, draws)
        plain = replace(model, constraint=None)  # the mean is of z itself
        sums = data.reduce(cell_step.trial_sums, plain, mean, mean.shared.position)[0][0]
        return Fit(
            **found,
            objective=trace,
            log_likelihood=sums.coarse.sum() + sums.fine.sum(),
            stopped=self.stopped(trace, state),
            falling=self.falling(trace, state),
            state=state,
        )

    def stopped(self, trace: Array, state: State) -> Any:
        """Whether the last rounds gained less than the tolerance."""
        window, least, _ = self._scales(state)
        if len(trace) < 2 * window:
            return False
        return (trace[-window:] - trace[-2 * window : -window]).mean() < window * least

    def falling(self, trace: Array, state: State) -> Any:
        """Whether the second half of the rounds lost more than Monte Carlo error explains."""
        window, _, noise = self._scales(state)
        if len(trace) < 2 * window:
            return False
        earlier = trace[min(len(trace) // 2, len(trace) - 2 * window) :][:window]
        return (trace[-window:] - earlier).mean() < -3 * noise - 1e-6 * abs(trace[-1])

    def _scales(self, state: State) -> tuple[int, float, float]:
        """The rounds to average, the gain that a round needs, and how far a draw moves the objective."""
        n_genes, width = state.shared.position.shape
        least, noise = self.tolerance * len(state.cells.alpha) * n_genes, math.sqrt(n_genes * width)
        # A slope over w rounds has w^−1.5 of that noise.
        return min(max(math.ceil((3 * noise / least) ** (2 / 3)), 2), LONGEST_WINDOW), least, noise

    def resumed(self, state: State, data: Cohort) -> State:
        """Another fit's state, checked, with this model's learned options."""
        model, (n_batches, n_genes) = self.model_for(data), data.starts[self.method].intercept.shape
        found = *state.cells.beta.shape, *state.shared.dispersion.shape
        wanted = len(data.batch), len(self.used) + model.n_known, n_batches, n_genes
        if found != wanted:
            raise InputError(
                f"start has (cells, columns of β, datasets, genes) = {found}, and this fit {wanted}."
            )
        learned = {
            part: {k: state.shared.learned[part].get(k, first) for k, first in options.items()}
            for part, options in model.first_options(len(self.used), data.totals.dtype).items()
        }
        return state._replace(shared=state.shared._replace(learned=learned))

    def model_for(self, data: Cohort) -> Model:
        """The model, with room for the covariates of these data."""
        if data.covariates.shape[1] and self.method == "paper":
            raise InputError("The published model has no covariates. Pass method='adaptive'.")
        return self.model.with_covariates(data.covariates.shape[1])


def em(n_latent: int, *, width: int | None = None, **options: Any) -> EM:
    """scLM's algorithm, with ``n_latent`` dimensions.

    Parameters
    ----------
    width
        Pad z to this many dimensions, so that fits of several sizes share compiled programs.
    **options
        The fields of `jcoexp.options.FitOptions`, such as ``method``, ``likelihood``, ``prior``,
        ``constraint``, ``penalty``, ``sampler`` and ``optimizer``.
    """
    settings = FitOptions.parse(options)
    for name, where in {
        "penalty_strength": "init or run",
        "max_rounds": "run",
        "seed": "a key",
    }.items():
        if name in options:
            raise InputError(f"{name} is no option of em, since it is given to {where}.")
    return from_options(n_latent, settings, width)


def from_options(n_latent: int, options: FitOptions, width: int | None = None) -> EM:
    """`em`, from options that are parsed already."""
    used = jnp.asarray([1.0] * n_latent + [0.0] * ((width or max(n_latent, 1)) - n_latent))
    tolerance = options.tolerance or TOLERANCES[options.method]
    return EM(
        Model.from_options(options), used, jnp.ones(()), options.method, options.n_draws, tolerance
    )


@compiled
def objective(model: Model, shared: SharedState, sums: cell_step.GeneSums) -> Float[Array, ""]:
    """Equation 11, with each dataset's weight, and the Cox–Reid adjustment where `expand` has it."""
    by_dataset = sum(sums.log_likelihood).sum(axis=1) - shared.strength * sums.penalty  # type: ignore[union-attr]
    total = shared.weight @ by_dataset + log_prior(model, shared).sum()
    if not model.unit_scale:
        return total
    information = gene_step.cell_information(model, shared, sums)[2]
    return total - shared.weight @ sums.n_cells * jnp.linalg.slogdet(information)[1] / 2


@compiled
def finish_round(model: Model, state: State, batch: Array) -> State:
    """The steps that need no counts."""
    if model.constraint is None:
        state = rebalance(model, state, batch)
    if state.shared.learned["prior"]:
        state = state._replace(shared=learn_prior(model, state.shared))
    return state


@eqx.filter_jit
def _run(
    algorithm: EM, key: PRNGKeyArray, data: Cohort, n_rounds: int, strength: Any, start: Any
) -> Fit:
    first, rounds, last = jax.random.split(key, 3)
    if start is None:
        start = algorithm.init(first, data, strength)
    elif strength is not None:
        shared = start.shared._replace(strength=0 * start.shared.strength + strength)
        start = start._replace(shared=shared)
    state, info = jax.lax.scan(
        lambda state, key: algorithm.step(key, state, data),
        start,
        jax.random.split(rounds, n_rounds),
    )
    return algorithm.finish(last, state, data, info.objective)


def _learn_likelihood(model: Model, state: State, data: Cohort) -> State:
    """A scoring step of the likelihood's learned options, which is kept only if it helps."""
    shared, old = state.shared, state.shared.learned["likelihood"]
    before, sums = data.reduce(cell_step.option_sums, model, state)[0]

    def at(options: Any) -> State:
        return state._replace(
            shared=shared._replace(learned=shared.learned | {"likelihood": options})
        )

    new = {
        k: old[k] + gene_step.scoring_step(*(shared.weight[:, None] * sums[k]).sum(0)) for k in old
    }
    after = data.reduce(cell_step.option_sums, model, at(new))[0][0]
    helped = (shared.weight * after.minus(before).sum(axis=1)).sum() > 0
    return at({name: jnp.where(helped, new[name], old[name]) for name in old})


@compiled
def _summary(
    model: Model, state: State, surrogate: Any, draws: Any
) -> tuple[State, dict[str, Any]]:
    """The state at the posterior mean, and the fields of a `Fit` that come from the draws."""
    (z, acceptance, divergences), (cells, shared) = draws, state
    n_latent = model.n_latent(z)
    mean = gene_step.without_constant(model, shared._replace(position=z.mean(axis=0)))
    z, used = z[..., :n_latent], shared.free[1 : n_latent + 1]
    # The surrogate counts as one more draw, so that a chain that never moved has a spread.
    spread = jnp.sqrt(z.var(axis=0) + (surrogate.scale**2).sum(axis=2)[:, :n_latent] / len(z))
    known = (mean.intercept, mean.position[:, n_latent + 1 :]) if model.n_known else ()
    parameters = Parameters(cells.alpha, cells.beta[:, :n_latent], shared.dispersion, *known)
    return State(cells, mean), {
        "parameters": parameters,
        "draws": z.swapaxes(0, 1),
        "z": z.mean(axis=0) * used[None],
        "z_sd": spread,
        "probability": model.probability(z, spread, shared.learned["prior"]) * used[None],
        "acceptance": acceptance.mean(axis=0),
        "divergences": divergences.sum(axis=0),
        "used": used > 0,
    }


def _scan(step: Callable[..., Any], carry: Any, items: Any, data: Cohort) -> tuple[Any, Any]:
    """``jax.lax.scan``, or a loop if the step streams."""
    if not isinstance(data.counts, Blocks):
        return jax.lax.scan(step, carry, items)
    outputs = []
    for item in items:
        carry, output = step(carry, item)
        outputs.append(output)
    return carry, stack(outputs)


@compiled
def stack(trees: list[Any]) -> Any:
    """One tree, with a new first axis."""
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)
