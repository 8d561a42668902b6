"""Empirical-Bayes shrinkage of a noisy genes × genes array, entry by entry."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

N_BINS, BIN_WIDTH, N_KNOTS = 128, 0.05, 7
"""The prior is fitted to a histogram of asinh |z|, which reaches |z| = 290."""


class Posterior(NamedTuple):
    """The posterior of the true value behind a z-score, in its units."""

    mean: Float[Array, "genes genes"]
    variance: Float[Array, "genes genes"]
    nonzero: Float[Array, "genes genes"]
    """The probability that it is not zero."""


def adaptive_shrinkage(
    z: Float[Array, "genes genes"],
    counted: Float[Array, "genes genes"],
    covariate: Float[Array, "genes genes"] | None = None,
    min_scale: float = 1,
) -> Posterior:
    """Shrink under a mixture of zero and centred normals, fitted by EM (Stephens, 2017).

    Only entries that are ``counted`` fit it. Its shares change with a standardised ``covariate``.
    Normals of a variance under ``min_scale`` count as noise, as in Efron's empirical null.
    """
    n_knots = 1 if covariate is None else N_KNOTS
    place = jnp.minimum(jnp.log(jnp.abs(z) + jnp.sqrt(1 + z**2)) / BIN_WIDTH, N_BINS - 1.001)
    knot = 0 * place if covariate is None else jnp.clip(1.5 * (covariate + 1), 0, N_KNOTS - 1.001)
    # Tables of knots × bins are indexed flat: pairs of indices would take twice the memory of z.
    row, above = knot.astype(jnp.int32) * N_BINS, knot % 1
    bins, histogram = row + jnp.round(place).astype(jnp.int32), jnp.zeros(n_knots * N_BINS, z.dtype)
    histogram = histogram.at[bins].add(counted * (1 - above) / 2)
    if covariate is not None:
        histogram = histogram.at[bins + N_BINS].add(counted * above / 2)
    histogram = histogram.reshape(n_knots, N_BINS)

    grid = jnp.sinh(BIN_WIDTH * jnp.arange(N_BINS, dtype=z.dtype))[:, None]
    scales = jnp.append(0, 4.0 ** jnp.arange(8, dtype=z.dtype))[None]
    likelihood = jax.nn.softmax(-(grid**2 / (1 + scales) + jnp.log1p(scales)) / 2, axis=1)

    def responsibilities(shares: Array) -> Array:
        joint = shares[:, None] * likelihood[None] + 1e-30
        return joint / joint.sum(axis=2, keepdims=True)

    def update(_: Array, shares: Array) -> Array:
        # Stephens's penalty: nine imagined zeros, so that noise alone is not taken for signal.
        counts = jnp.einsum("kb,kbs->ks", histogram, responsibilities(shares)) + 9 * (scales == 0)
        return counts / counts.sum(axis=1, keepdims=True) + 1e-12

    chance = responsibilities(jax.lax.fori_loop(0, 100, update, jnp.ones((n_knots, 9), z.dtype)))
    gains = (scales / (1 + scales) * (scales >= min_scale))[0]
    gain = chance @ gains
    variance = gain + grid.T**2 * (chance @ gains**2 - gain**2)

    def at_entries(table: Array) -> Array:
        def in_row(start: Array) -> Array:
            low, high = (table.ravel()[start + place.astype(jnp.int32) + k] for k in (0, 1))
            return low + (high - low) * (place % 1)

        lower = in_row(row)
        return lower if covariate is None else lower + (in_row(row + N_BINS) - lower) * above

    nonzero = chance @ (gains > 0)
    return Posterior(
        z * at_entries(gain), jnp.maximum(at_entries(variance), 0), at_entries(nonzero)
    )


def support(
    z: Float[Array, "genes genes"],
    estimate: Float[Array, "genes genes"],
    counted: Float[Array, "genes genes"],
    n_rounds: int,
) -> Float[Array, "genes genes"]:
    """The probability that each pair is correlated, given its z-score and its shared neighbours.

    The prior changes with the cosine between the two genes' other edges. These come from
    ``estimate``, in units of z, in the first round, and then from the round before.
    """

    def refine(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        strength = jnp.abs(state[0]) * counted
        energy = (strength**2).sum(axis=1, keepdims=True)
        others = jax.lax.rsqrt(jnp.maximum(energy - strength**2, 0) + 1)
        cosine, n_pairs = strength @ strength * others * others.T, counted.sum() + 1e-9
        cosine -= (counted * cosine).sum() / n_pairs
        spread = jnp.sqrt((counted * cosine**2).sum() / n_pairs) + 1e-3
        posterior = adaptive_shrinkage(z, counted, cosine / spread)
        return posterior.mean, posterior.nonzero

    return jax.lax.fori_loop(0, n_rounds, refine, (estimate, jnp.ones_like(z)))[1]
