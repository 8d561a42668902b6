"""The steps that leave every mean as it is: of z's location and scale, and of the prior's options."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jcoexp.sclm.inference.gene_step import scoring_step
from jcoexp.sclm.inference.state import SharedState, State
from jcoexp.sclm.model import Model

FRACTIONS = (0.0, 0.25, 0.5, 1.0)
"""Of each step, these are tried. The first makes sure that none lowers the objective."""


def log_prior(model: Model, shared: SharedState) -> Float[Array, " genes"]:
    """The log prior of each gene's position, with unused dimensions at zero."""
    used = shared.free[1:].at[model.n_latent(shared.position) :].set(1)
    return jax.vmap(model.log_prior, (0, None))(
        shared.position * used[None], shared.learned["prior"]
    )


def unit_scaled(state: State) -> State:
    """Scale each dimension of z to a root mean square of 1, and β to match.

    The default method's prior and penalty are those of the scaled state, so this changes neither.
    """
    size = jnp.sqrt((state.shared.position**2).mean(axis=0)) + 1e-12
    return _moved(state, 0 * size, jnp.where(state.shared.free[1:], 1 / size, 1))


def rebalance(model: Model, state: State, batch: Array) -> State:
    """Shift and scale z towards its best, with α and β changed to match. The objective never falls.

    The likelihood cannot tell (z, β) from (c z, β / c), so alternating steps would take thousands
    of rounds to find the c that prior and penalty prefer. This is parameter-expanded EM: in each
    dimension c maximises G log c − c² S / 2 − P / c, with S the prior's slope in log c and P the
    penalty's. That is exact for the normal prior and the lasso, and a direction for any others.
    """
    cells, shared = state = unit_scaled(state) if model.unit_scale else state
    z, free, cost = shared.position, shared.free[1:], model.penalty().value
    weights = (shared.weight * shared.strength)[batch]
    gradient = jax.grad(lambda z: log_prior(model, shared._replace(position=z)).sum())(z)
    precision = (jnp.abs(z * gradient).sum(axis=0) + 1e-12) / ((z**2).sum(axis=0) + 1e-12)
    shift = -shared.free[0] * free * gradient.mean(axis=0) / precision

    log_scale = 0 * shift
    if not model.unit_scale:
        slope = weights @ jax.jvp(cost, (cells.beta,), (cells.beta,))[1]
        spread = precision * ((z - shift[None]) ** 2).sum(axis=0) + 1e-12

        def contract(_: Array, scale: Array) -> Array:  # by at least a third each time
            return jnp.cbrt((len(z) * scale + slope) / spread)

        log_scale = free * jnp.log(jax.lax.fori_loop(0, 20, contract, jnp.ones_like(shift)))

    def along(fraction: Array) -> State:
        moved = _moved(state, fraction * shift, jnp.exp(fraction * log_scale))
        return unit_scaled(moved) if model.unit_scale else moved

    def gain(fraction: Array) -> Array:
        moved = along(fraction)
        prior = (log_prior(model, moved.shared) - log_prior(model, shared)).sum()
        return prior + (weights @ (cost(cells.beta) - cost(moved.cells.beta))).sum()

    fractions = jnp.array(FRACTIONS, z.dtype)
    gains = jax.lax.map(gain, fractions)
    expanded = jnp.where(gains >= 0, gains + len(z) * fractions * log_scale.sum(), -jnp.inf)
    return along(fractions[expanded.argmax()])


def learn_prior(model: Model, shared: SharedState) -> SharedState:
    """A scoring step of the prior's learned options, as far along as helps most."""

    def at(options: Any) -> SharedState:
        return shared._replace(learned=shared.learned | {"prior": options})

    options = shared.learned["prior"]
    scores = jax.vmap(jax.grad(model.log_prior, 1), (0, None))(shared.position, options)
    steps = jax.tree.map(lambda s: scoring_step(s.sum(axis=0), (s**2).sum(axis=0)), scores)

    def moved(fraction: Array) -> SharedState:
        return at(jax.tree.map(lambda value, step: value + fraction * step, options, steps))

    fractions = jnp.array(FRACTIONS, shared.position.dtype)
    values = jax.lax.map(lambda fraction: log_prior(model, moved(fraction)).sum(), fractions)
    return moved(fractions[jnp.nan_to_num(values, nan=-jnp.inf).argmax()])


def _moved(state: State, shift: Array, scale: Array) -> State:
    cells, shared = state
    return State(
        cells._replace(alpha=cells.alpha + cells.beta @ shift, beta=cells.beta / scale[None]),
        shared._replace(position=(shared.position - shift[None]) * scale[None]),
    )
