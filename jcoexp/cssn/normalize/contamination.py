"""Contamination: counts that come from other cells, or from a background that ignores cell size.

A cell's mean is a mixture of its own type's rates and those of other types, with Gamma shares. They
are estimated from markers alone, the genes that another type expresses far more, so a cell's own
programs are not taken for them. Each share is then drawn from its posterior: taking the posterior
mean would remove some of the markers' own noise, and make them correlate negatively.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jcoexp.devices import compiled

FIRST_SHARE, CELL_STEPS, PRIOR_STEPS = 0.02, 12, 60


class Mixture(NamedTuple):
    """What is known of each type's markers, or of one type's."""

    sources: Float[Array, "*types types markers"]
    """The other types' rates, and zero for a gene that is no marker in this type."""
    own: Float[Array, "*types markers"]
    shape: Float[Array, "*types types"]
    rate: Float[Array, "*types types"]
    """These two are of the Gamma prior on each source's share."""

    def posterior(
        self,
        counts: Float[Array, "cells markers"],
        size: Float[Array, " cells"],
        shares: Float[Array, "cells types"],
    ) -> tuple[Array, Array, Array]:
        """One EM step: the shares' Gamma shape and rate, and the counts over their means."""
        ratio = counts / (self.own[None] + shares @ self.sources + 1e-12)
        molecules = shares * (ratio @ self.sources.T)
        exposure = jnp.outer(size, self.sources.sum(axis=1))
        return self.shape[None] + molecules, self.rate[None] + exposure, ratio


@compiled
def fit_mixtures(
    counts: Float[Array, "sampled markers"],
    size: Float[Array, " sampled"],
    members: Int[Array, "types members"],
    rates: Float[Array, "types markers"],
    is_source: Bool[Array, " types"],
    marker_ratio: Float[Array, ""],
) -> Mixture:
    """Learn each type's own rates of the markers, and the priors of its shares, by EM."""

    def of_type(given: tuple[Array, Array]) -> Mixture:
        rows, own = given
        real = (rows >= 0).astype(size.dtype)
        marks = (rates > marker_ratio * own[None]) & is_source[:, None]
        present, n_cells = marks.any(axis=1), jnp.maximum(real.sum(), 1)
        values, sizes = counts[rows] * real[:, None], size[rows] * real

        def improve(_: Array, state: tuple[Mixture, Array]) -> tuple[Mixture, Array]:
            mixture, shares = state
            shape, rate, ratio = mixture.posterior(values, sizes, shares)
            shares = shape / rate
            mean = real @ shares / n_cells + 1e-9
            variance = real @ (shares**2 + shares / rate) / n_cells - mean**2
            # A share that all cells have alike cannot be told from their own expression.
            shape = jnp.minimum(mean**2 / jnp.maximum(variance, 1e-18), 1)
            own = mixture.own * ratio.sum(axis=0) / (sizes.sum() + 1e-30)
            return Mixture(mixture.sources, own, shape * present, shape / mean), shares

        sources = rates * present[:, None] * marks.any(axis=0)[None]
        first = Mixture(
            sources,
            own,
            0.1 * present.astype(own.dtype),
            jnp.full_like(size[: len(rates)], 0.1 / FIRST_SHARE),
        )
        shares = jnp.outer(real, FIRST_SHARE * present)
        return jax.lax.fori_loop(0, PRIOR_STEPS, improve, (first, shares))[0]

    return jax.lax.map(of_type, (members[:, :2048], rates))


@compiled
def foreign_shares(
    counts: Float[Array, "cells genes"],
    cells: tuple[tuple[Array, Array, Array], Bool[Array, " cells"]],
    mixtures: Mixture,
    markers: Int[Array, " markers"],
    type_seeds: Int[Array, " types"],
) -> tuple[Float[Array, " types"], tuple[Float[Array, "cells types"], Float[Array, " cells"]]]:
    """For a block of one type: Σ size · share, each cell's drawn shares, and their expected sum."""
    (types, size, seeds), observed = cells
    mixture, counts = jax.tree.map(lambda each: each[types[0]], mixtures), counts[:, markers]

    def improve(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        return mixture.posterior(counts, size, state[0] / state[1])[:2]

    first = jnp.outer(jnp.ones_like(size), FIRST_SHARE * (mixture.shape > 0))
    shape, rate = jax.lax.fori_loop(0, CELL_STEPS, improve, (first, jnp.ones_like(first)))

    # Wilson and Hilferty's cube is smooth in the shape, so rounding cannot change a draw by much.
    pairs = jnp.stack(jnp.meshgrid(seeds, type_seeds, indexing="ij"), axis=-1).astype(jnp.uint32)
    keys = jax.random.wrap_key_data(pairs, impl="threefry2x32")
    normal = jax.vmap(jax.vmap(lambda key: jax.random.normal(key, (), jnp.float32)))(keys)
    spread = jax.lax.rsqrt(9 * shape + 1e-6)
    drawn = shape / rate * jnp.maximum(1 - spread**2 + spread * normal, 0) ** 3
    drawn /= jnp.maximum(drawn.sum(axis=1, keepdims=True), 1)
    return (size * observed) @ drawn, (drawn, jnp.minimum((shape / rate).sum(axis=1), 1))


@compiled
def flat_background(
    sums: tuple[Array, ...], overdispersion: Float[Array, "1 genes"], min_z: Float[Array, ""]
) -> Float[Array, "groups genes"]:
    """The intercept of each gene's regression on size, which the groups share, if it stands out."""
    total, by_size, _, powers = sums
    n_cells, sizes, square_sizes = powers.T[..., None]
    mean, slope = total / jnp.maximum(n_cells, 1), sizes / (square_sizes + 1e-30)
    weight = (total > 0) / (mean * (1 + overdispersion * mean) + 1e-12)
    information = (weight * jnp.maximum(n_cells - slope * sizes, 1e-3 * n_cells)).sum(
        axis=0
    ) + 1e-12
    intercept = (weight * (total - slope * by_size)).sum(axis=0) / information
    intercept *= jnp.maximum(1 - min_z**2 / (intercept**2 * information + 1e-12), 0)
    return jnp.clip(intercept[None], 0, 0.99 * mean)
