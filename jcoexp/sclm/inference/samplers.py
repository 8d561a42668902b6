"""BlackJAX kernels for one gene's z.

A sampler is ``f(log_density, step_size, n_latent)`` and returns a BlackJAX ``SamplingAlgorithm``.
The density it is given is already preconditioned, close to a standard normal, so the kernel
needs no metric. ``step_size`` adapts within (0, 1], where 1 is the best step for an exactly
normal density in one dimension. A sampler may have an option ``target_acceptance``.

BlackJAX is imported on first use, because it is slow to load and CSSN does not need it.
"""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import PositiveInt

from jcoexp.options.parts import Fraction

LogDensity = Callable[[Float[Array, " latent"]], Float[Array, ""]]

TARGET_ACCEPTANCE = 0.7


def hmc(
    log_density: LogDensity,
    step_size: Float[Array, ""],
    n_latent: int,
    *,
    n_steps: PositiveInt = 2,
    target_acceptance: Fraction = TARGET_ACCEPTANCE,
) -> Any:
    """Hamiltonian Monte Carlo. A full step runs a quarter orbit, which forgets the start."""
    import blackjax

    quarter_orbit = 2 * math.sin(math.pi / (4 * n_steps))
    return blackjax.hmc(log_density, step_size * quarter_orbit, jnp.ones(n_latent), n_steps)


def mala(
    log_density: LogDensity,
    step_size: Float[Array, ""],
    n_latent: int,
    *,
    target_acceptance: Fraction = 0.574,
) -> Any:
    """The Metropolis-adjusted Langevin algorithm."""
    import blackjax

    return blackjax.mala(log_density, step_size)


def random_walk(
    log_density: LogDensity,
    step_size: Float[Array, ""],
    n_latent: int,
    *,
    target_acceptance: Fraction = 0.3,
) -> Any:
    """Random-walk Metropolis, as in the original. It needs more ``n_transitions``."""
    import blackjax

    scale = 2.38 * step_size  # the optimum of Gelman, Roberts and Gilks (1996)
    return blackjax.additive_step_random_walk.normal_random_walk(log_density, scale)


def nuts(
    log_density: LogDensity,
    step_size: Float[Array, ""],
    n_latent: int,
    *,
    max_doublings: PositiveInt = 5,
    target_acceptance: Fraction = 0.8,
) -> Any:
    """The No-U-Turn sampler."""
    import blackjax

    return blackjax.nuts(
        log_density, step_size, jnp.ones(n_latent), max_num_doublings=max_doublings
    )


def mclmc(
    log_density: LogDensity,
    step_size: Float[Array, ""],
    n_latent: int,
    *,
    target_acceptance: Fraction = 0.97,
) -> Any:
    """Microcanonical Langevin Monte Carlo, in two dimensions or more.

    It rejects nothing, so it has a small bias. The step adapts until exp(−|error in energy|) is
    ``target_acceptance``.
    """
    import blackjax

    return blackjax.mclmc(log_density, n_latent**0.5, step_size * n_latent**0.5 / 2)


SAMPLERS = {"hmc": hmc, "mala": mala, "random_walk": random_walk, "nuts": nuts, "mclmc": mclmc}
