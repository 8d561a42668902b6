"""The z step. Given the cells' parameters, genes are independent, so a block is one vmap."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jcoexp.devices import compiled
from jcoexp.sclm.model import Model
from jcoexp.sclm.samplers import TARGET_ACCEPTANCE, LogDensity

GENERATOR = "threefry2x32"
"""Philox compiles faster, but JAX 0.10 cannot share it among devices."""


class Genes(NamedTuple):
    """A block of genes, which are on the first axis."""

    number: Any
    """What each gene's random stream is derived from."""
    z: Any
    step_size: Any
    scale: Any
    """Latent × latent: S, with S Sᵀ close to the posterior covariance."""
    dispersion: Any
    """θ in each dataset."""
    intercept: Any = None
    """γ in each dataset, if the model has it."""


class Draws(NamedTuple):
    """What a block's chains did. Rows of ``z`` past the transitions made are zero."""

    z: Any
    step_size: Any
    acceptance: Any
    divergences: Any


class Loadings(NamedTuple):
    """What the z step needs of every cell: chunks first, cells last. Padding has weight zero."""

    alpha: Any
    beta: Any
    batch: Any
    """One for each run of consecutive cells, all of one dataset, so that θ is looked up once a run."""
    weight: Any


@compiled
def sample_genes(
    model: Model,
    counts: Float[Array, "chunks genes cells"],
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
    origin = jax.random.fold_in(jax.random.key(stream[0], impl=GENERATOR), stream[1])

    def chain(counts: Array, gene: Genes) -> Draws:
        def chunk_sum(z: Array, counts: Array, cells: Loadings) -> Array:
            def in_runs(values: Array) -> Array:
                return values.reshape(len(cells.batch), -1)

            means = in_runs(cells.alpha + z @ cells.beta)
            if gene.intercept is not None:
                means += gene.intercept[cells.batch][:, None]
            dispersion = jnp.broadcast_to(gene.dispersion[cells.batch][:, None], means.shape)
            terms = model.terms(in_runs(counts), means, dispersion)[0]
            return terms.ravel() @ cells.weight  # XLA would fuse the terms into a slower sum

        def key(t: Array) -> Array:
            # Distinct Threefry keys are independent streams, and each fold is slow to compile.
            offset = jnp.stack([gene.number, t]).astype(jnp.uint32)
            return jax.random.wrap_key_data(jax.random.key_data(origin) + offset, impl=GENERATOR)

        log_likelihood, slope = _summed_over(chunk_sum, (counts, cells), gene.z)
        return _chain(model, log_likelihood, slope, gene, key, schedule)

    return jax.vmap(chain, in_axes=(1, 0))(counts, genes)


def _summed_over(
    term: Callable[..., Array], chunks: tuple, start: Array
) -> tuple[LogDensity, Array]:
    """z ↦ Σ over chunks of term(z, chunk) − term(start, chunk), and its gradient at the start.

    The value and gradient of a chunk are taken together, while it is in the cache. The plain sum
    over 10⁵ cells is so large that float32 would lose the difference that decides an acceptance.
    """

    def with_gradient(z: Array) -> tuple[Array, Array]:
        values, slopes = jax.lax.map(lambda each: jax.value_and_grad(term)(z, *each), chunks)
        return values, slopes.sum(axis=0)

    at_start, first_slope = with_gradient(start)

    @jax.custom_jvp
    def total(z: Array) -> Array:
        return (jax.lax.map(lambda chunk: term(z, *chunk), chunks) - at_start).sum()

    @total.defjvp
    def _(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
        values, slope = with_gradient(*primals)
        return (values - at_start).sum(), slope @ tangents[0]

    return total, first_slope


def _chain(
    model: Model,
    log_likelihood: LogDensity,
    first_slope: Float[Array, " latent"],
    gene: Genes,
    key: Callable[[Array], Array],
    schedule: Float[Array, " most_draws"],
) -> Draws:
    def log_density(u: Array) -> Array:
        z = gene.z + gene.scale @ u
        return log_likelihood(z) + model.log_prior(z)

    def tangent(u: Array) -> Array:
        """The same value and gradient at the start, without another pass over the counts."""
        move = gene.scale @ u
        return first_slope @ move + model.log_prior(gene.z + move)

    target = model.sampler.traced.get("target_acceptance", TARGET_ACCEPTANCE)

    def transition(t: Array, carry: tuple[Any, Draws]) -> tuple[Any, Draws]:
        state, draws = carry
        kernel = model.sampler(log_density, draws.step_size, len(gene.z))
        state, info = kernel.step(key(t), state)
        acceptance = jnp.nan_to_num(info.acceptance_rate)
        return state, Draws(
            draws.z.at[t].set(gene.z + gene.scale @ state.position),
            jnp.minimum(draws.step_size * jnp.exp(schedule[t] * (acceptance - target)), 1),
            draws.acceptance + acceptance,
            draws.divergences + getattr(info, "is_divergent", False),
        )

    # BlackJAX keeps the density in its state, so it is made anew for these parameters.
    state = model.sampler(tangent, gene.step_size, len(gene.z)).init(jnp.zeros_like(gene.z))
    zero = jnp.zeros_like(gene.step_size)
    empty = Draws(jnp.zeros((len(schedule), len(gene.z)), zero.dtype), gene.step_size, zero, zero)
    length = jnp.count_nonzero(schedule >= 0)
    draws = jax.lax.fori_loop(0, length, transition, (state, empty))[1]
    return draws._replace(acceptance=draws.acceptance / length)
