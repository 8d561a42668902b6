"""Penalties on a cell's loadings β. A penalty part is a function that returns a `Penalty`."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jcoexp.options.parts import Fraction

Loadings = Float[Array, "*shape"]


class Penalty(NamedTuple):
    """A penalty of unit weight that is a sum over coordinates."""

    value: Callable[[Loadings], Loadings]
    """Each coordinate's penalty."""
    prox: Callable[[Loadings, Loadings], Loadings]
    """``prox(v, step)`` minimises step · value(β) + ½ (β − v)², for each coordinate."""


def soft_threshold(values: Loadings, threshold: Loadings) -> Loadings:
    """Move towards zero by ``threshold``, and stop there."""
    return values - jnp.clip(values, -threshold, threshold)


def lasso() -> Penalty:
    """|β|, the published penalty."""
    return Penalty(jnp.abs, soft_threshold)


def elastic_net(*, l1_ratio: Fraction = 0.5) -> Penalty:
    """ρ |β| + (1 − ρ) β² / 2, with ρ the ``l1_ratio``."""
    return Penalty(
        lambda beta: l1_ratio * jnp.abs(beta) + (1 - l1_ratio) * beta**2 / 2,
        lambda beta, step: soft_threshold(beta, l1_ratio * step) / (1 + (1 - l1_ratio) * step),
    )


PENALTIES = {"lasso": lasso, "elastic_net": elastic_net}
