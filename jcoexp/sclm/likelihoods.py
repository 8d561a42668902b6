"""Distributions of a count.

A likelihood is ``f(counts, log_mean, dispersion)``, the log-probability, element by element. Its
attribute ``terms``, if it has one, gives that as two terms: the one that depends on the mean, and
the rest. The steps for z and β then never compute the rest.
"""

import math
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from jcoexp.sclm.priors import Learned

Values = Float[Array, "*shape"]

# Stirling's series, to the term in y⁻⁵, errs by less than 4e-8 from here on.
STIRLING_FROM = 4


def _summed(terms: Callable[..., tuple[Array, Array]]) -> Any:
    """The likelihood that is the sum of these terms, and keeps them as an attribute."""

    @wraps(terms)
    def likelihood(counts: Array, log_mean: Array, dispersion: Array) -> Array:
        return jnp.add(*terms(counts, log_mean, dispersion))

    likelihood.terms = terms  # type: ignore[attr-defined]
    return likelihood


@_summed
def negative_binomial(
    counts: Values, log_mean: Values, dispersion: Values
) -> tuple[Values, Values]:
    """Equation 9: log NB(x; μ, θ), whose variance is μ + μ²/θ.

    With t = log(μ/θ), the terms in the mean are −x softplus(−t) − θ softplus(t). Both are
    negative, so nothing cancels in float32.
    """
    below, above = _softplus_pair(log_mean - jnp.log(dispersion))
    return -counts * below - dispersion * above, _log_coefficient(counts, dispersion)


@_summed
def poisson(counts: Values, log_mean: Values, dispersion: Values) -> tuple[Values, Values]:
    """log Poisson(x; μ), measured from its value at μ = x so that large counts do not cancel."""
    log_counts = jnp.log(jnp.where(counts > 0, counts, 1))
    in_mean = counts * (log_mean - log_counts + 1) - jnp.exp(log_mean)
    shifted = counts + 1 + STIRLING_FROM
    rising = math.prod((counts + 1 + k) / shifted for k in range(STIRLING_FROM))
    ratio = jnp.where(counts > 0, (1 + STIRLING_FROM) / jnp.where(counts > 0, counts, 1), 0)
    rest = jnp.log(rising / jnp.sqrt(shifted)) - counts * jnp.log1p(ratio)
    return in_mean, rest + 1 + STIRLING_FROM - _stirling_remainder(shifted)


def zero_inflated(
    counts: Values,
    log_mean: Values,
    dispersion: Values,
    *,
    logit: Any = Learned(-2.0),  # noqa: B008
) -> Values:
    """A negative binomial count, which is lost with probability π = sigmoid(``logit``)."""
    kept = jax.nn.log_sigmoid(-logit) + negative_binomial(counts, log_mean, dispersion)
    return jnp.where(counts == 0, jnp.logaddexp(jax.nn.log_sigmoid(logit), kept), kept)


LIKELIHOODS = {
    "negative_binomial": negative_binomial,
    "poisson": poisson,
    "zero_inflated": zero_inflated,
}


@jax.custom_jvp
def _softplus_pair(t: Values) -> tuple[Values, Values]:
    """softplus(−t) and softplus(t), from one exponential."""
    shared = _log1p_of_fraction(jnp.exp(-jnp.abs(t)))
    return shared + jnp.maximum(-t, 0), shared + jnp.maximum(t, 0)


def _log1p_of_fraction(u: Values) -> Values:
    """log(1 + u) for u from 0 to 1, at less cost than the general function.

    It is the series of 2 atanh(s) at s = u / (2 + u) ≤ ⅓, whose every term gains three bits.
    """
    s, series = u / (2 + u), jnp.zeros_like(u)
    for k in reversed(range(jnp.finfo(u.dtype).nmant // 3)):
        series = series * (s * s) + 2 / (2 * k + 1)
    return s * series


@_softplus_pair.defjvp
def _softplus_pair_jvp(primals: tuple, tangents: tuple) -> tuple:
    (t,), (dt,) = primals, tangents
    below, above = _sigmoid_pair(t)
    return _softplus_pair(t), (-below * dt, above * dt)


@jax.custom_jvp
def _sigmoid_pair(t: Values) -> tuple[Values, Values]:
    """σ(−t) and σ(t), from the same exponential."""
    small = jnp.exp(-jnp.abs(t))
    share = 1 / (1 + small)
    return jnp.where(t > 0, small, 1) * share, jnp.where(t > 0, 1, small) * share


@_sigmoid_pair.defjvp
def _sigmoid_pair_jvp(primals: tuple, tangents: tuple) -> tuple:
    below, above = _sigmoid_pair(primals[0])
    slope = below * above * tangents[0]
    return (below, above), (-slope, slope)


@jax.custom_jvp
def _log_coefficient(x: Values, theta: Values) -> Values:
    """log Γ(x + θ) − log Γ(θ) − log Γ(x + 1).

    At a count of 10⁶ each log Γ is 10⁷, and float32 would lose their difference. So the
    arguments are raised by Γ(y + 1) = y Γ(y) until Stirling's series holds, and its large terms
    are cancelled by hand.
    """
    a, b, c = x + 1 + STIRLING_FROM, theta + STIRLING_FROM, x + theta + STIRLING_FROM
    rising = math.prod((theta + k) * ((x + 1 + k) / (x + theta + k)) for k in range(STIRLING_FROM))
    return (
        (a - 0.5) * jnp.log1p((theta - 1) / a)
        + (b - 0.5) * jnp.log1p(x / b)
        + jnp.log(rising * c**-STIRLING_FROM * jax.lax.rsqrt(c))
        + (1 + STIRLING_FROM)
        + (_stirling_remainder(c) - _stirling_remainder(a) - _stirling_remainder(b))
    )


@partial(_log_coefficient.defjvp, symbolic_zeros=True)
def _log_coefficient_jvp(primals: tuple, tangents: tuple) -> tuple:
    """Written out, since the derivative of the value's formula takes twice as long."""
    x, theta = primals
    slopes = _digamma_gain(x + 1, theta - 1), _digamma_gain(theta, x)
    moving = zip(slopes, tangents, strict=True)
    change = sum(slope * each for slope, each in moving if not isinstance(each, SymbolicZero))
    return _log_coefficient(x, theta), change


def _digamma_gain(y: Values, gap: Values) -> Values:
    """ψ(y + gap) − ψ(y)."""

    def beyond_logarithm(y: Values) -> Values:
        """ψ(y) − log(y + 3½), by four steps of ψ(y + 1) = ψ(y) + 1/y and the series at y + 4."""
        r, product = (y + 3.5) ** -2, y * (y + 3)
        steps = (2 * y + 3) * (1 / product + 1 / (product + 2))
        return r * (1 / 24 - r * (7 / 960 - r * (31 / 8064))) - steps

    return jnp.log1p(gap / (y + 3.5)) + (beyond_logarithm(y + gap) - beyond_logarithm(y))


def _stirling_remainder(y: Values) -> Values:
    """log Γ(y) − (y − ½) log y + y."""
    r = 1 / y
    return 0.5 * math.log(2 * math.pi) + r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260)))
