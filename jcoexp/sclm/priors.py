"""Priors on one gene's z, as log-densities up to a constant, and constraints on it."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@dataclass(frozen=True)
class Learned:
    """As the default of a likelihood's or a prior's option: the fit learns it, starting here.

    It may take any real value, so give a probability as its logit. A likelihood's is one number,
    and a prior's has one for each dimension of z. A number passed for the option holds it fixed.
    """

    start: float


def normal(z: Float[Array, " latent"]) -> Float[Array, ""]:
    """The published prior, N(0, I)."""
    return -z @ z / 2


def spike_and_slab(
    z: Float[Array, " latent"],
    *,
    spike: float = 0.25,
    slab: float = 2.5,
    log_odds: Any = Learned(-2.0),  # noqa: B008
) -> Float[Array, ""]:
    """Each loading is N(0, slab²) with these odds, and else N(0, spike²) (George and McCulloch, 1993).

    The default method keeps the root mean square of each program's loadings at 1.
    """
    inside, outside = _components(z, spike, slab, log_odds)
    return jnp.logaddexp(inside, outside).sum()


def _in_slab(z: Array, *, spike: float, slab: float, log_odds: Any) -> Array:
    inside, outside = _components(z, spike, slab, log_odds)
    return jax.nn.sigmoid(inside - outside)


def _components(z: Array, spike: float, slab: float, log_odds: Any) -> tuple[Array, Array]:
    return (
        jax.nn.log_sigmoid(log_odds) - jnp.log(slab) - (z / slab) ** 2 / 2,
        jax.nn.log_sigmoid(-log_odds) - jnp.log(spike) - (z / spike) ** 2 / 2,
    )


spike_and_slab.nonzero = _in_slab  # type: ignore[attr-defined]


def non_negative(position: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """z = |u|, so that a chain in u is reflected at zero."""
    return jnp.where(position < 0, -position, position)


PRIORS = {"normal": normal, "spike_and_slab": spike_and_slab}
CONSTRAINTS = {"non_negative": non_negative}
