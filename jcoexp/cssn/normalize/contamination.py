"""Contamination: counts that come from other cells, or from a background that ignores cell size.

A cell's mean is a mixture of its own type's rates and those of other types, its sources. A source's
share is estimated from the sum of its markers alone, so a cell's own programs are not taken for it.
The prior of each share is a distribution on a grid, fitted by EM (Kiefer and Wolfowitz, 1956). The
share is then drawn from its posterior: the posterior mean would remove some of the markers' own
noise, and make them correlate negatively.
"""

from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jcoexp.cssn.normalize.expression import Cells, Normalization
from jcoexp.cssn.normalize.source import RawTissue
from jcoexp.devices import compiled

SHARES = np.linspace(0, 1, 32, dtype=np.float32) ** 2
"""The grid, whose steps are even in Poisson errors."""
N_STEPS, MAX_CELLS, MIN_SOURCE_CELLS = 30, 1024, 20
"""A cell's steps of EM, the cells of a type that fit its priors, and the size of the smallest source."""


class Mixture(NamedTuple):
    """One type's model of its cells' sums over the markers of each source."""

    markers: Float[Array, "genes sources"]
    rates: Float[Array, "sources sources"]
    """Each source's rate of each source's markers."""
    own: Float[Array, " sources"]
    overdispersion: Float[Array, " sources"]
    """The overdispersion of the markers' sums. Without it, one erratic marker would pass for a whole cell of its type."""
    prior: Float[Array, "grid sources"]

    def refined(self, shares: Array, sums: Array, size: Array) -> Float[Array, "cells sources"]:
        """One EM step towards the shares of highest likelihood."""
        ratio = sums / (self.own[None] + shares @ self.rates + 1e-12)
        return shares * (ratio @ self.rates.T) / (jnp.outer(size, self.rates.sum(axis=1)) + 1e-12)

    def posterior(self, shares: Array, sums: Array, size: Array) -> tuple[Array, Array]:
        """Grid × sources × cells: each share's posterior given the others, and the rates on it."""
        direct, phi = jnp.diagonal(self.rates)[:, None], self.overdispersion[None, :, None]
        others = jnp.maximum((shares @ self.rates).T - shares.T * direct, 0)
        base, sums = jax.lax.optimization_barrier(
            (self.own[:, None] + others + 1e-12, sums.T[None])
        )
        rate = base[None] + SHARES[:, None, None] * direct[None]
        likelihood = sums * jnp.log(rate) - (sums + 1 / phi) * jnp.log(
            1 + phi * size[None, None] * rate
        )
        joint = jax.lax.optimization_barrier(likelihood + jnp.log(self.prior + 1e-30)[..., None])
        weight = jnp.exp(joint - jax.lax.optimization_barrier(reduce(jnp.maximum, joint))[None])
        return weight / jnp.tensordot(np.ones(len(SHARES), "f"), weight, 1)[None], rate


def without_contamination(
    source: RawTissue,
    cells: Cells,
    model: Normalization,
    sums: tuple[Any, ...],
    min_expression: float,
    marker_ratio: float,
    background_z: float,
) -> tuple[Cells, Normalization]:
    """Silence what a type does not express, and add other types' shares and the flat background.

    ``sums`` are each group's `count_sums`.
    """
    backend, members = source.blocks.backend, np.asarray(source.sample.members)
    totals, (n_cells, sizes) = sums[0], sums[3].T[:2, :, None]
    by_type = np.eye(len(members))[source.type_of_group].T
    rates = by_type @ totals / (by_type @ sizes + 1e-30)
    of_sources = rates * (by_type @ n_cells >= MIN_SOURCE_CELLS)
    highest = of_sources.max(axis=0)
    rate = np.asarray(model.rate) * (rates >= min_expression * highest)[source.type_of_group]
    markers = (highest > marker_ratio * rates)[:, :, None] & (of_sources == highest).T

    if markers.any():
        sampled, seeds = np.asarray(source.sample.cells), (source.draw * 2**31).astype(np.int32)
        given = source.sampled_values, cells.at(sampled).size, members, markers * 1.0, rates
        phi = model.overdispersion
        with backend.active():
            mixtures = fit_mixtures(*backend.cast((*given, phi)))
        each, of_types = (source.types, cells.size, seeds), seeds[sampled[members[:, 0]]]
        taken, shares = source.group_sums(foreign_shares, each, mixtures, of_types, label="Sources")
        mean = taken / (sizes + 1e-30)
        left = np.maximum(1 - mean.sum(axis=1, keepdims=True), 0.1)
        rate = np.maximum(rate - mean @ rates, rate / 10) / left
        cells = cells._replace(foreign=shares[0], foreign_share=shares[1])
        model = replace(model, sources=rates)
    with backend.active():
        flat: Any = np.asarray(
            flat_background(*backend.cast((sums, model.overdispersion, background_z)))
        )
    return cells, replace(
        model, background=flat, rate=rate * (1 - flat * n_cells / (totals + 1e-30))
    )


@compiled
def fit_mixtures(
    counts: Float[Array, "sampled genes"],
    size: Float[Array, " sampled"],
    members: Int[Array, "types members"],
    markers: Float[Array, "types genes sources"],
    rates: Float[Array, "types genes"],
    overdispersion: Float[Array, "1 genes"],
) -> Mixture:
    """Each type's `Mixture`, along a first axis."""
    is_zero = (SHARES == 0)[:, None]

    def of_type(given: tuple[Array, Array, Array]) -> Mixture:
        rows, markers, own = given
        present, real = markers.any(axis=0), (rows >= 0).astype(size.dtype)
        sums, sizes = counts[rows] @ markers * real[:, None], size[rows] * real

        def improve(_: Array, state: tuple[Mixture, Array]) -> tuple[Mixture, Array]:
            mixture, shares = state
            shares = mixture.refined(mixture.refined(shares, sums, sizes), sums, sizes)
            chance, rate = mixture.posterior(shares, sums, sizes)
            # What all cells have alike could be either own or foreign. Imagined zeros make it own.
            prior = chance @ real + is_zero * (1 + real.sum() / 20)
            chance /= 1 + mixture.overdispersion[None, :, None] * sizes[None, None] * rate
            seen, expected = (sums.T[None] * chance / rate) @ real, chance @ sizes
            own = mixture.own * seen.sum(axis=0) / (expected.sum(axis=0) + 1e-12)
            # EM crawls towards a sparse prior, so each step is taken twice.
            prior *= prior / (mixture.prior + 1e-30)
            return mixture._replace(own=own, prior=prior / prior.sum(axis=0, keepdims=True)), shares

        prior = (is_zero + present[None] / len(SHARES)).astype(size.dtype)
        of_sources = present[:, None] * rates @ markers
        phi = jnp.diagonal(overdispersion * rates**2 @ markers) / (
            jnp.diagonal(of_sources) ** 2 + 1e-20
        )
        first = Mixture(markers, of_sources, own @ markers, phi + 1e-3, prior)
        return jax.lax.fori_loop(0, N_STEPS // 2, improve, (first, jnp.ones_like(sums)))[0]

    return jax.lax.map(of_type, (members[:, :MAX_CELLS], markers, rates))


@compiled
def foreign_shares(
    counts: Float[Array, "cells genes"],
    cells: tuple[tuple[Array, Array, Array], Bool[Array, " cells"]],
    mixtures: Mixture,
    source_seeds: Int[Array, " sources"],
) -> tuple[Float[Array, " sources"], tuple[Float[Array, "cells sources"], Float[Array, " cells"]]]:
    """For a block of one type: Σ size · share, each cell's drawn shares, and their expected sum."""
    (types, size, seeds), observed = cells
    mixture = jax.tree.map(lambda each: each[types[0]], mixtures)
    sums = counts @ mixture.markers
    shares = jax.lax.fori_loop(
        0, N_STEPS, lambda _, shares: mixture.refined(shares, sums, size), jnp.ones_like(sums)
    )
    above = jnp.tensordot(
        np.triu(np.ones((len(SHARES),) * 2, "f"), 1), mixture.posterior(shares, sums, size)[0], 1
    )

    # The cell's and the source's names fix the draw. Its steps are rounded off, so that rounding
    # errors cannot make it jump.
    pairs = jnp.stack(jnp.meshgrid(seeds, source_seeds), axis=-1).astype(jnp.uint32)
    keys = jax.random.wrap_key_data(pairs, impl="threefry2x32")
    uniform = jax.vmap(jax.vmap(lambda key: jax.random.uniform(key, (), jnp.float32, 1e-3, 0.999)))(
        keys
    )
    passed, missed = (above * (1 - uniform[None])) ** 4, ((1 - above) * uniform[None]) ** 4
    steps = np.diff(SHARES, append=SHARES[-1])
    drawn, mean = (jnp.tensordot(steps, each, 1).T for each in (passed / (passed + missed), above))
    drawn /= jnp.maximum(drawn.sum(axis=1, keepdims=True), 1)
    return (size * observed) @ drawn, (drawn, jnp.minimum(mean.sum(axis=1), 1))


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
