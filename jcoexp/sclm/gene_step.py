"""The z step. Given the cells' parameters, genes are independent, so a block is one vmap."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jcoexp.devices import compiled
from jcoexp.sclm.model import Model, log_mean
from jcoexp.sclm.samplers import TARGET_ACCEPTANCE


class Genes(NamedTuple):
    """A block of genes, which are on the first axis."""

    number: Any
    """What each gene's random stream is folded from."""
    z: Any
    step_size: Any
    scale: Any
    """Latent × latent: S, with S Sᵀ close to the posterior covariance."""
    dispersion: Any
    """θ in each dataset."""


class Draws(NamedTuple):
    """What a block's chains did. Rows of ``z`` past the transitions made are zero."""

    z: Any
    step_size: Any
    acceptance: Any
    divergences: Any


class Loadings(NamedTuple):
    """What the z step needs of every cell. A cell of weight zero is padding."""

    alpha: Any
    beta: Any
    batch: Any
    weight: Any


@compiled
def sample_genes(
    model: Model,
    counts: Float[Array, "cells genes"],
    cells: Loadings,
    genes: Genes,
    stream: Int[Array, " 2"],
    schedule: Float[Array, " most_draws"],
) -> Draws:
    """Run each gene's chain, with the parameters and its preconditioner held fixed.

    Parameters
    ----------
    stream
        The seed and the round.
    schedule
        The rate at which the step size adapts after each transition. The chain stops at the
        first negative entry, so chains of all lengths share one compiled program.
    """
    key = jax.random.fold_in(jax.random.key(stream[0]), stream[1])
    chains = jax.vmap(_chain, in_axes=(None, 1, None, 0, None, None))
    return chains(model, counts, cells, genes, key, schedule)


def _chain(
    model: Model,
    counts: Float[Array, " cells"],
    cells: Loadings,
    gene: Genes,
    key: Array,
    schedule: Float[Array, " most_draws"],
) -> Draws:
    dispersion = gene.dispersion[cells.batch]

    def terms(z: Array) -> Array:
        return model.terms(counts, log_mean(cells.alpha, cells.beta, z[None])[:, 0], dispersion)[0]

    # Each cell's term is measured from its value at the start. The plain sum over 10⁵ cells is
    # so large that float32 would lose the difference that decides an acceptance.
    at_start = terms(gene.z)

    def log_density(u: Array) -> Array:
        z = gene.z + gene.scale @ u
        return cells.weight @ (terms(z) - at_start) + model.prior(z)

    target = model.sampler.traced.get("target_acceptance", TARGET_ACCEPTANCE)
    key = jax.random.fold_in(key, gene.number)

    def transition(t: Array, carry: tuple[Any, Draws]) -> tuple[Any, Draws]:
        state, draws = carry
        kernel = model.sampler(log_density, draws.step_size, len(gene.z))
        state, info = kernel.step(jax.random.fold_in(key, t), state)
        acceptance = jnp.nan_to_num(info.acceptance_rate)
        return state, Draws(
            draws.z.at[t].set(gene.z + gene.scale @ state.position),
            jnp.minimum(draws.step_size * jnp.exp(schedule[t] * (acceptance - target)), 1),
            draws.acceptance + acceptance,
            draws.divergences + getattr(info, "is_divergent", False),
        )

    # BlackJAX keeps the density in its state, so it is made anew for these parameters.
    state = model.sampler(log_density, gene.step_size, len(gene.z)).init(jnp.zeros_like(gene.z))
    zero = jnp.zeros_like(gene.step_size)
    empty = Draws(jnp.zeros((len(schedule), len(gene.z)), zero.dtype), gene.step_size, zero, zero)
    length = jnp.count_nonzero(schedule >= 0)
    draws = jax.lax.fori_loop(0, length, transition, (state, empty))[1]
    return draws._replace(acceptance=draws.acceptance / length)
