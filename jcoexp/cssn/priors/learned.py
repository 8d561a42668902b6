"""The learned prior: Σᵢ = P + Δ[type] + Σⱼ qᵢⱼ Bⱼ.

P is the pooled correlation, Δ a type's departure from it, and Bⱼ the slope of the products on a
profile qⱼ of neighbours and place. Each is denoised alike: a part of low rank, whose eigenvalues are
cross-validated, plus the entries that stand out from it.
"""

from typing import Annotated, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from jcoexp.cssn.priors import profiles
from jcoexp.cssn.priors.archetypes import Archetypes, choose_archetypes
from jcoexp.cssn.priors.base import Estimate
from jcoexp.cssn.priors.padding import grown, padded_moments, padded_sample, padded_sizes, resized
from jcoexp.cssn.priors.profiles import Features, Surroundings
from jcoexp.cssn.priors.shrinkage import adaptive_shrinkage, support
from jcoexp.cssn.priors.spectra import (
    Evidence,
    along_axes,
    cross_validated_low_rank,
    leading_eigenpairs,
    off_diagonal,
    starting_axes,
    valid_correlation,
)
from jcoexp.cssn.sampling import Sample
from jcoexp.cssn.tissue import Moments, Tissue
from jcoexp.devices import compiled, map_cells, round_up
from jcoexp.pairs import from_triangle, to_triangle

MAX_ARCHETYPE_ENTRIES = 2**26
"""Archetypes beyond the types' means are at most this many ÷ genes², to bound the memory."""


class Settings(eqx.Module):
    """The options of `learned`. Sizes are static, and the rest is traced."""

    rank: int = eqx.field(static=True)
    n_folds: int = eqx.field(static=True)
    n_iterations: int = eqx.field(static=True)
    sparse_axes: bool = eqx.field(static=True)
    shared_axes: bool = eqx.field(static=True)
    entrywise: bool = eqx.field(static=True)
    support_rounds: int = eqx.field(static=True)
    n_profiles: int = eqx.field(static=True)
    n_waves: int = eqx.field(static=True)
    n_archetypes: int = eqx.field(static=True)
    n_slices: int = eqx.field(static=True)
    damping: float
    min_cells: float
    min_z: float
    missed: float
    min_eigenvalue: float


class Noise(NamedTuple):
    """How the products of some cells vary."""

    correlation: Float[Array, "genes genes"]
    """As observed, with zeros on the diagonal."""
    kurtosis: Float[Array, " genes"]
    """Each gene's excess, which is large for a sparse one."""
    shared: Float[Array, ""]
    """The mean of x_g² x_h², which exceeds 1 if some cells are noisier in all genes."""
    varies: Float[Array, " genes"]

    @classmethod
    def from_moments(cls, sums: Moments) -> "Noise":
        """Of one type's sums, or of those of all types."""
        varies, n_cells = (
            (sums.squares > 0).astype(sums.squares.dtype),
            jnp.maximum(sums.n_cells, 2),
        )
        kurtosis = jnp.maximum(sums.fourth_powers * n_cells / (sums.squares**2 + 1e-12) - 3, 0)
        independent = sums.squares.sum() ** 2 - sums.squares @ sums.squares
        shared = jnp.maximum(sums.square_products * n_cells / (independent + 1e-12), 1)
        return cls(
            off_diagonal(from_triangle(sums.products)) / (n_cells - 1), kurtosis, shared, varies
        )

    def along(self, axes: Float[Array, "genes rank"]) -> Float[Array, " rank"]:
        """The cells' variance along unit axes."""
        return jnp.maximum(1 + (axes * (self.correlation @ axes)).sum(axis=0), 1e-3)

    def variance(self, mean: Float[Array, "genes genes"]) -> Float[Array, "genes genes"]:
        """One cell's part in a correlation's variance. Sparse genes get theirs from few cells."""
        tails = jnp.abs(mean) * jnp.outer(jnp.sqrt(self.kurtosis), jnp.sqrt(self.kurtosis))
        return self.shared * jnp.maximum(1 - self.correlation**2, 0.1) ** 2 + tails


class Denoised(NamedTuple):
    """An estimate, the variance of its error, and the mask that its part of low rank was given."""

    value: Float[Array, "genes genes"]
    variance: Float[Array, "genes genes"]
    mask: Float[Array, "genes genes"] | float


class Pooled(NamedTuple):
    """What the other terms take from the pooled correlation."""

    mask: Float[Array, "genes genes"] | float
    eigenvalues: Float[Array, " rank"]
    axes: Float[Array, "genes rank"]


def learned(
    tissue: Tissue,
    *,
    rank: PositiveInt = 32,
    n_folds: Annotated[int, Field(ge=2, le=32)] = 5,
    n_iterations: PositiveInt = 5,
    damping: NonNegativeFloat = 0.05,
    sparse_axes: bool = True,
    shared_axes: bool = True,
    entrywise: bool = True,
    support_rounds: NonNegativeInt = 3,
    min_cells: PositiveInt = 10,
    n_profiles: NonNegativeInt = 6,
    n_waves: NonNegativeInt = 48,
    min_z: NonNegativeFloat = 3.5,
    missed: NonNegativeFloat = 0.05,
    n_archetypes: NonNegativeInt = 32,
    min_eigenvalue: Annotated[float, Field(gt=0, lt=1)] = 0.05,
) -> Estimate:
    """A prior that changes with a cell's type, its neighbours' types and its place.

    Parameters
    ----------
    rank, n_folds, n_iterations
        The eigenvectors of each term, the folds that judge them, and the steps that find them.
    damping
        A gene weighs 1 / √(1 + damping × its excess kurtosis) in the search for eigenvectors.
    sparse_axes
        Shrink the loadings that chance explains, on the eigenvectors that held-out cells confirm.
    shared_axes
        First fit each term along the eigenvectors of the pooled correlation.
    entrywise
        Add the entries that stand out from the part of low rank.
    support_rounds
        The rounds that find which pairs are correlated at all, from their shared neighbours.
    min_cells
        A smaller type has no departure of its own.
    n_profiles, n_waves, min_z
        The most profiles, the cosine waves that describe place, and the held-out z-score that a
        profile needs.
    missed
        What shrinkage misses: a share of the profiles' variance, and of a type's departure. It is
        added to the errors, and was set for the coverage of simulations.
    n_archetypes
        The most components beside the one of each type.
    min_eigenvalue
        Of every component.
    """
    n_more = min(n_archetypes, MAX_ARCHETYPE_ENTRIES // tissue.values.shape[1] ** 2)
    sizes = (
        min(n_profiles, n_more),
        n_waves,
        n_more * (n_profiles > 0),
        round_up(tissue.n_slices, 8),
    )
    numbers = damping, 1.0 * min_cells, min_z, missed, min_eigenvalue
    settings = Settings(
        rank,
        n_folds,
        n_iterations,
        sparse_axes,
        shared_axes,
        entrywise,
        support_rounds,
        *sizes,
        *numbers,
    )
    n_genes, n_types = padded_sizes(tissue.values.shape[1], tissue.n_types)
    sample = padded_sample(tissue.sample, n_genes, n_types)
    proportions = grown(tissue.proportions, len(tissue.types), n_types)
    cells = Surroundings(tissue.types, tissue.slices, tissue.quantiles, proportions)
    sampled = jax.tree.map(lambda leaf: leaf[sample.cells], cells)
    places = tissue.coordinates[tissue.sample.cells]
    extent = places.max(axis=0) - places.min(axis=0)
    values = grown(tissue.standardized(tissue.sample.cells), len(sample.cells), n_genes)
    moments = padded_moments(tissue.moments, n_genes, n_types)
    fit = fit_components(moments, values, sampled, sample, extent, settings)

    weights = map_cells(cell_weights, cells, fit.placing)
    found = [resized(each, tissue.values.shape[1]) for each in (fit.components, fit.errors)]
    if n_types == tissue.n_types:
        return Estimate(weights, found[0], found[1])
    real = np.r_[: tissue.n_types, n_types : len(fit.components)]
    return Estimate(weights[:, real], found[0][real], found[1][real])


def pooled(tissue: Tissue) -> Estimate:
    """One network for all cells, denoised as the learned prior's is."""
    return learned(tissue, min_cells=2**30, n_profiles=0)


class Placing(NamedTuple):
    """What gives any cell its weights."""

    features: Features
    directions: Float[Array, "features profiles"]
    size: Float[Array, " profiles"]
    """Of each profile's slope, which scales the space of the archetypes."""
    centres: Float[Array, "types profiles"]
    archetypes: Archetypes


class Components(NamedTuple):
    """The fitted prior, with one component for each archetype."""

    components: Float[Array, "components pairs"]
    errors: Float[Array, "components pairs"]
    placing: Placing


@compiled
def cell_weights(cells: Surroundings, placing: Placing) -> Float[Array, "cells components"]:
    """Each cell's weights on the archetypes of its type."""
    archetypes = placing.archetypes

    def spread() -> Array:
        scores = placing.features(cells) @ placing.directions - placing.centres[cells.types]
        return archetypes.weights(profiles.winsorize(scores) * placing.size[None], cells.types)

    means = jax.nn.one_hot(cells.types, len(archetypes.types), dtype=placing.centres.dtype)
    return jax.lax.cond(
        (archetypes.types[len(placing.centres) :] >= 0).any(), spread, lambda: means
    )


def denoise(
    evidence: Evidence,
    noise: Noise,
    start: Float[Array, "genes rank"],
    settings: Settings,
    mask: Float[Array, "genes genes"] | float | None,
    pooled: Pooled | None = None,
) -> Denoised:
    """Low rank times a mask, plus sparse. A ``mask`` of None is learned: the `support`."""
    weights = noise.varies * jax.lax.rsqrt(1 + settings.damping * noise.kurtosis)
    shared = shared_error = 0 * evidence.mean
    if pooled is not None and settings.shared_axes:
        shared, shared_error = along_axes(evidence, pooled.eigenvalues, pooled.axes)
        shared, shared_error = pooled.mask * shared, pooled.mask * shared_error
        evidence = evidence._replace(
            mean=evidence.mean - shared, baseline=evidence.baseline + shared
        )
    low = cross_validated_low_rank(
        evidence, weights, start, settings.n_folds, settings.n_iterations
    )
    if settings.sparse_axes:
        # A gene's chance correlation with a module shows in all its pairs, so loadings are judged too.
        error = jnp.sqrt(noise.shared * noise.along(low.axes) / evidence.total)
        z = (evidence.mean @ low.axes / error[None]).T
        nonzero = jax.vmap(lambda z: adaptive_shrinkage(z, 2 * noise.varies).nonzero)(z).T
        axes = low.axes * (1 - low.reliability[None] ** 4 * (1 - nonzero))
        low = low._replace(estimate=off_diagonal((axes * low.multiples[None]) @ axes.T))
    counted = off_diagonal(jnp.outer(noise.varies, noise.varies))
    sampling = noise.variance(evidence.mean + evidence.baseline) / evidence.total
    if mask is None:
        unit = jax.lax.rsqrt(sampling)
        mask = support(unit * evidence.mean, unit * low.estimate, counted, settings.support_rounds)

    # The noise that passes is that of each gene's share of variance along the axes that are kept.
    kept = jnp.minimum(low.axes**2 @ (low.reliability * noise.along(low.axes)), 1)
    value = mask * low.estimate
    variance = (1 - jnp.outer(1 - kept, 1 - kept)) * sampling
    # The support comes from the pooled term's own noise, so it cannot vouch for that term's zeros.
    variance = variance * (1 if pooled is None else mask) + (1 - mask) * value * low.estimate
    if settings.entrywise:
        rest = adaptive_shrinkage(
            (evidence.mean - value) * jax.lax.rsqrt(sampling), counted, None, 16
        )
        value += rest.mean * jnp.sqrt(sampling)
        variance += rest.variance * jnp.maximum(sampling - variance, 0)
    return Denoised(
        counted * (value + shared), counted * jnp.minimum(variance + shared_error, sampling), mask
    )


@compiled
def fit_components(
    moments: Moments,
    values: Float[Array, "sampled genes"],
    cells: Surroundings,
    sample: Sample,
    extent: Float[Array, " axes"],
    settings: Settings,
) -> Components:
    """Fit the prior from the sums over all cells, and from a sample of them."""
    n_types, real = len(moments.n_cells), (sample.cells >= 0).astype(values.dtype)
    values, member = values * real[:, None], jax.nn.one_hot(cells.types, n_types) * real[:, None]
    start, overall = starting_axes(values, settings.rank), jax.tree.map(lambda m: m.sum(0), moments)
    noise, n_cells = Noise.from_moments(overall), jnp.maximum(overall.n_cells, 1)
    evidence = Evidence(noise.correlation, 0 * noise.correlation, n_cells, values, real)
    pooled = denoise(evidence, noise, start, settings, None)
    eigenpairs = leading_eigenpairs(lambda axes: pooled.value @ axes, start, settings.n_iterations)
    shared = Pooled(pooled.mask, *eigenpairs)

    features = profiles.features_of(cells, member, extent, settings.n_slices, settings.n_waves)
    design = features(cells)
    found = _profiles(design, features, values, member, noise, shared.axes, settings)
    centres = profiles.type_means(design @ found.directions, member)
    scores = profiles.centred(
        profiles.winsorize(design @ found.directions - member @ centres), member
    )

    tame = profiles.winsorize(values)  # or one cell with two outlying genes would make a slope
    tame_noise = noise._replace(kurtosis=jnp.maximum((tame**4).sum(axis=0) / real.sum() - 3, 0))

    def slope(score: Array) -> tuple[Array, Array]:
        def fit() -> tuple[Array, Array]:
            mean = off_diagonal((score[:, None] * tame).T @ tame) / (score @ score)
            evidence = Evidence(mean, pooled.value, score @ score, tame, score)
            value, variance = denoise(evidence, tame_noise, start, settings, pooled.mask, shared)[
                :2
            ]
            return to_triangle(value), to_triangle(variance)

        return jax.lax.cond(score.any(), fit, lambda: (0 * overall.products,) * 2)

    slopes, slope_errors = jax.lax.map(slope, scores.T)
    unknown = profiles.type_means(scores**2, member) * (found.error + settings.missed / 2)[None]
    size = jnp.linalg.norm(slopes, axis=1)
    shares = member @ (moments.n_cells / jnp.maximum(member[:2048].sum(axis=0), 1))
    chosen = (scores * size[None])[:2048], cells.types[:2048], shares[:2048] / n_cells
    archetypes = choose_archetypes(*chosen, n_types, settings.n_archetypes)
    offsets = centres - (moments.n_cells @ centres / n_cells)[None]

    def type_mean(kind: Array, _: tuple[Array, Array]) -> tuple[Array, Array]:
        sums, rows = jax.tree.map(lambda m: m[kind], moments), sample.members[kind, :4096]
        own, n_own = Noise.from_moments(sums), jnp.maximum(sums.n_cells, 1)
        varies = jnp.where(n_own < settings.min_cells, noise.varies, own.varies)
        # The slopes predict how types differ, as far as this type's own cells agree.
        both, predicted = jnp.outer(varies, varies), from_triangle(offsets[kind] @ slopes)
        agreement = (both * predicted * (own.correlation - pooled.value)).sum()
        trust = jnp.clip(agreement / ((both * predicted**2).sum() + 1e-12), 0, 1)
        baseline = both * (pooled.value + trust * predicted)
        weights = (rows >= 0).astype(values.dtype)
        evidence = Evidence(own.correlation - baseline, baseline, n_own, values[rows], weights)
        change = jax.lax.cond(
            (n_own >= settings.min_cells) & (n_own < n_cells),
            lambda: denoise(evidence, own, start, settings, 1.0, shared)[:2],
            lambda: (0 * baseline, 0 * baseline),
        )
        error = (
            to_triangle(pooled.variance + change[1] + (2 * settings.missed * change[0]) ** 2)
            + unknown[kind] @ slopes**2
        )
        return baseline + change[0], error

    def archetype(number: Array, own_type: tuple[Array, Array]) -> tuple[Array, Array]:
        mean, error = own_type
        place, square = archetypes.values[number] / (size + 1e-12), from_triangle(mean)
        varies = (off_diagonal(square) != 0).any(axis=1)
        pairs = off_diagonal(square + from_triangle(place @ slopes)) * jnp.outer(varies, varies)
        return pairs, error + place**2 @ slope_errors + settings.missed / 2 * (place @ slopes) ** 2

    def write(number: Array, done: tuple[Array, Array]) -> tuple[Array, Array]:
        own_type = jax.tree.map(lambda rows: rows[archetypes.types[number]], done)
        pairs, error = jax.lax.cond(number < n_types, type_mean, archetype, number, own_type)
        varies = (pairs != 0).any(axis=1)
        valid = valid_correlation(pairs, jnp.asarray(settings.min_eigenvalue, pairs.dtype), start)
        valid = jnp.fill_diagonal(valid * jnp.outer(varies, varies), 1, inplace=False)
        error += to_triangle(off_diagonal(valid - pairs)) ** 2
        return done[0].at[number].set(to_triangle(valid)), done[1].at[number].set(error)

    unused = jnp.tile(
        to_triangle(jnp.eye(len(start), dtype=values.dtype)), (len(archetypes.types), 1)
    )
    done = jax.lax.fori_loop(0, (archetypes.types >= 0).sum(), write, (unused, 0 * unused))
    placing = Placing(features, found.directions, size, centres, archetypes)
    return Components(done[0], done[1], placing)


def _profiles(
    design: Float[Array, "sampled features"],
    features: Features,
    values: Float[Array, "sampled genes"],
    member: Float[Array, "sampled types"],
    noise: Noise,
    axes: Float[Array, "genes rank"],
    settings: Settings,
) -> profiles.Profiles:
    if not settings.n_profiles:
        return profiles.Profiles(
            jnp.zeros((design.shape[1], 1), design.dtype), jnp.zeros(1, design.dtype)
        )
    strength = noise.correlation**2 / noise.variance(noise.correlation)
    leading = axes[:, -min(16, -(-len(axes) // 3)) :]
    products = profiles.telling_products(values, member, leading, strength)
    given = profiles.centred(design, member), features.same_kind, products, member.sum()
    return profiles.find_profiles(*given, settings.n_profiles, settings.n_folds, settings.min_z)  # type: ignore
