"""The steps of z, θ and γ. Given the cells' parameters, genes are independent.

z moves by the surrogate transition method (Liu, 2001). BlackJAX runs on the prior times a quadratic
expansion of the likelihood, which needs no counts. One pass over them then accepts or rejects where
it ended, so that the chain keeps the exact posterior.
"""

import inspect
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jcoexp.devices import compiled
from jcoexp.pairs import from_triangle
from jcoexp.sclm.inference.cell_step import LOWEST_LOG_MEAN, GeneSums, SplitSum
from jcoexp.sclm.inference.samplers import TARGET_ACCEPTANCE
from jcoexp.sclm.inference.state import SharedState
from jcoexp.sclm.model import Model

DISPERSION_RANGE = (1e-3, 1e4)
"""From a gene that a dataset all but lacks, to one that is as good as Poisson."""
POOR_SURROGATE = 5.0
"""A surrogate that overstates a proposal by this many nats is damped in the next round."""


class Surrogate(NamedTuple):
    """log L(z) ≈ log L(centre) + slope · d − dᵀ information d / 2, with d = z − centre."""

    centre: Float[Array, "*genes width"]
    slope: Float[Array, "*genes width"]
    information: Float[Array, "*genes width width"]
    scale: Float[Array, "*genes width width"]
    """The preconditioner S, with S Sᵀ close to the posterior covariance."""
    precision: Float[Array, "*genes width width"]
    origin: Float[Array, "*genes width"]
    """These two are of a normal factor that multiplies the prior; see `expand`."""

    def __call__(self, z: Float[Array, " width"]) -> Float[Array, ""]:
        move = z - self.centre
        return (self.slope - self.information @ move / 2) @ move


class Proposal(NamedTuple):
    """Where each gene's chain on the surrogate ended."""

    position: Float[Array, "*genes width"]
    promised: Float[Array, "*genes"]
    """The gain in log-likelihood, by the surrogate."""
    log_uniform: Float[Array, "*genes"]
    step_size: Float[Array, "*genes"]
    acceptance: Float[Array, "*genes"]
    divergences: Float[Array, "*genes"]


class Draws(NamedTuple):
    """One draw of every gene's z, or several."""

    z: Float[Array, "*draws genes width"]
    acceptance: Float[Array, "*draws genes"]
    """The kernel's acceptance probability, or zero if the exact likelihood refused its move."""
    divergences: Float[Array, "*draws genes"]


def scoring_step(score: Array, information: Array) -> Array:
    """Fisher's scoring, softly limited to a step of 1."""
    return score / (information + jnp.abs(score) + 1e-12)


@compiled
def step_parameters(model: Model, shared: SharedState, sums: GeneSums) -> SharedState:
    """A step of log θ, with the squared scores as the information, and one of γ."""
    share = 1 / (1 + shared.damping[None])
    step = share * scoring_step(sums.dispersion_score, sums.dispersion_information)
    move = share * scoring_step(sums.slope[:, 0], sums.curvature[:, 0]) * (model.n_known > 0)
    return shared._replace(
        dispersion=jnp.clip(shared.dispersion * jnp.exp(step), *DISPERSION_RANGE),
        intercept=jnp.maximum(shared.intercept + move, LOWEST_LOG_MEAN),
    )


def cell_information(
    model: Model, shared: SharedState, sums: GeneSums
) -> tuple[Array, Array, Array]:
    """For a typical cell: each gene's curvature, the mean of z that α absorbs, and the information on β."""
    z, free = model.z(shared.position), shared.free[1:]
    curvature = shared.weight @ sums.curvature[:, 0] / (shared.weight @ sums.n_cells)
    centre = shared.free[0] * free * (curvature @ z) / curvature.sum()
    centred = (z - centre[None]) * free[None]
    return (
        curvature,
        centre,
        (centred.T * curvature[None]) @ centred + jnp.eye(len(free), dtype=z.dtype),
    )


@compiled
def expand(model: Model, before: SharedState, shared: SharedState, sums: GeneSums) -> Surrogate:
    """The surrogate at ``shared``, from the sums at ``before``, whose γ may differ.

    Under the default method the prior gets a normal factor. β is only an estimate, and its error Cⱼ
    costs a gene Σⱼ curvature · zᵀ Cⱼ z / 2 (Cox and Reid, 1987). Without that, a few abundant
    genes draw a program to themselves.
    """
    z, free = model.z(shared.position), shared.free[1:]
    moved = (shared.intercept - before.intercept)[:, None] * sums.curvature
    slope = jnp.tensordot(shared.weight, sums.slope - moved, 1)[1:].T
    information = from_triangle(sums.information.value.T) * (1 + shared.damping[:, None, None])
    identity, origin, precision = jnp.eye(len(free), dtype=z.dtype), 0 * z, 0 * information
    if model.unit_scale:
        curvature, centre, of_cell = cell_information(model, shared, sums)
        origin, error = origin + centre[None], jnp.linalg.inv(of_cell) * free[None]
        precision = (shared.weight @ sums.n_cells) * curvature[:, None, None] * error[None]
    # Summed in float32, the information may fall short of positive by a part in 10⁶ of its size.
    root = jnp.linalg.cholesky(
        information * (1 + 1e-5 * identity[None]) + precision + identity[None]
    )
    scale = jax.scipy.linalg.solve_triangular(root, identity[None] + 0 * root, lower=True).mT
    return Surrogate(z, slope, information, scale, precision, origin)


@compiled
def propose(
    key: PRNGKeyArray,
    model: Model,
    shared: SharedState,
    surrogate: Surrogate,
    adaptation_rate: Float[Array, ""],
) -> Proposal:
    """Run each gene's BlackJAX kernel on its surrogate, for ``model.n_transitions``."""
    target = model.sampler.traced.get("target_acceptance", TARGET_ACCEPTANCE)

    def chain(keys: Array, start: Array, step_size: Array, own: Surrogate) -> Proposal:
        def log_density(whitened: Array) -> Array:
            position = start + own.scale @ whitened
            z = model.z(position)
            factor = (z - own.origin) @ own.precision @ (z - own.origin) / 2
            return own(z) + model.log_prior(position, shared.learned["prior"]) - factor

        kernel = model.sampler(log_density, step_size, len(start))

        def transition(state: Any, key: PRNGKeyArray) -> tuple[Any, Any]:
            state, info = kernel.step(key, state)
            return state, (_acceptance(info), getattr(info, "is_divergent", False))

        # BlackJAX keeps the density in its state, so it is made anew for these parameters.
        n_arguments = min(len(inspect.signature(kernel.init).parameters), 2)
        state = kernel.init(*(jnp.zeros_like(start), keys[0])[:n_arguments])
        state, (accepted, diverged) = jax.lax.scan(transition, state, keys[2:])
        end, rate = start + own.scale @ state.position, accepted.mean()
        return Proposal(
            end,
            own(model.z(end)) - own(model.z(start)),
            jnp.log(jax.random.uniform(keys[1], (), start.dtype)),
            jnp.minimum(step_size * jnp.exp(adaptation_rate * (rate - target)), 1),
            rate,
            diverged.sum(dtype=start.dtype),
        )

    keys = jax.random.split(key, (len(shared.position), model.n_transitions + 2))
    return jax.vmap(chain)(keys, shared.position, shared.step_size, surrogate)


@compiled
def settle(
    model: Model,
    before: SharedState,
    trial: SharedState,
    proposal: Proposal,
    sums: GeneSums,
    found: tuple[SplitSum, Float[Array, "batches genes"]],
) -> tuple[SharedState, Float[Array, " genes"]]:
    """Keep a gene's θ and γ if they help, and then its z by Metropolis's rule. Also the acceptance.

    No draw from the posterior gains much more than its dimension. A chain that is promised more is
    still far away, and moves if it truly gains that much.
    """
    rounding = 1e-6 * jnp.abs(before.weight @ sums.log_likelihood.coarse) + 1e-3
    helped = before.weight @ found[0].minus(sums.log_likelihood) > -rounding
    promised = jnp.minimum(proposal.promised, proposal.position.shape[1] + 10)
    log_ratio = jnp.nan_to_num(before.weight @ found[1] - promised, nan=-jnp.inf)
    accepted, sound = helped & (proposal.log_uniform < log_ratio), log_ratio > -POOR_SURROGATE
    shared = before._replace(
        position=jnp.where(accepted[:, None], proposal.position, before.position),
        dispersion=jnp.where(helped[None], trial.dispersion, before.dispersion),
        intercept=jnp.where(helped[None], trial.intercept, before.intercept),
        step_size=proposal.step_size,
        damping=jnp.where(
            helped & sound, before.damping / 4, jnp.minimum(4 * before.damping + 1, 1e3)
        ),
    )
    return without_constant(model, shared), accepted * proposal.acceptance


@compiled
def metropolis(
    model: Model, shared: SharedState, proposal: Proposal, current: SplitSum, proposed: SplitSum
) -> tuple[tuple[SharedState, SplitSum], Draws]:
    """Accept with the ratio of the likelihood to its surrogate, which keeps the exact posterior."""
    accepted = proposal.log_uniform < shared.weight @ proposed.minus(current) - proposal.promised
    position = jnp.where(accepted[:, None], proposal.position, shared.position)
    kept = jax.tree.map(lambda new, old: jnp.where(accepted[None], new, old), proposed, current)
    draw = Draws(model.z(position), accepted * proposal.acceptance, proposal.divergences)
    return (shared._replace(position=position, step_size=proposal.step_size), kept), draw


def without_constant(model: Model, shared: SharedState) -> SharedState:
    """Move the effect of β's constant, which is sampled with z, into the intercepts."""
    if not model.n_known:
        return shared
    return shared._replace(
        position=shared.position.at[:, -model.n_known].set(0),
        intercept=shared.intercept + shared.position[None, :, -model.n_known],
    )


def _acceptance(info: Any) -> Array:
    """An unadjusted kernel, such as MCLMC, is judged by its error in energy."""
    if hasattr(info, "acceptance_rate"):
        return jnp.nan_to_num(info.acceptance_rate)
    return jnp.nan_to_num(jnp.exp(-jnp.abs(info.energy_change)))
