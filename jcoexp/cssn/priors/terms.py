"""The terms of the learned prior that all types share: P, the profiles q, and their slopes B."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jcoexp.cssn.priors import profiles
from jcoexp.cssn.priors.archetypes import Archetypes, choose_archetypes
from jcoexp.cssn.priors.denoising import Noise, Pooled, Settings, denoise
from jcoexp.cssn.priors.profiles import Features, Surroundings
from jcoexp.cssn.priors.spectra import Evidence, leading_eigenpairs, off_diagonal, starting_axes
from jcoexp.cssn.tissue import Moments
from jcoexp.devices import compiled
from jcoexp.pairs import to_triangle


class Placing(NamedTuple):
    """What gives any cell its weights."""

    features: Features
    directions: Float[Array, "features profiles"]
    size: Float[Array, " profiles"]
    """The size of each profile's slope, which scales the space of the archetypes."""
    centres: Float[Array, "types profiles"]
    archetypes: Archetypes


class SharedTerms(NamedTuple):
    """Each term with the variance of its error."""

    pooled: Float[Array, " pairs"]
    pooled_error: Float[Array, " pairs"]
    spectrum: Pooled
    slopes: Float[Array, "profiles pairs"]
    slope_errors: Float[Array, "profiles pairs"]
    profile_errors: Float[Array, "types profiles"]
    placing: Placing


@compiled
def fit_shared_terms(
    moments: Moments,
    freedom: Float[Array, " types"],
    values: Float[Array, "sampled genes"],
    cells: Surroundings,
    real: Float[Array, " sampled"],
    extent: Float[Array, " axes"],
    settings: Settings,
) -> SharedTerms:
    """From the sums over all cells, and from a sample whose padding is not ``real``."""
    n_types = len(moments.n_cells)
    values, member = values * real[:, None], jax.nn.one_hot(cells.types, n_types) * real[:, None]
    start, overall = starting_axes(values, settings.rank), jax.tree.map(lambda m: m.sum(0), moments)
    n_cells = jnp.maximum(overall.n_cells, 1)
    noise = Noise.from_moments(overall, freedom @ moments.n_cells / n_cells)
    evidence = Evidence(noise.correlation, 0 * noise.correlation, noise.n_cells, values, real)
    pooled = denoise(evidence, noise, start, settings, None)
    eigenpairs = leading_eigenpairs(lambda axes: pooled.value @ axes, start, settings.n_iterations)
    spectrum = Pooled(pooled.mask, *eigenpairs)

    features = profiles.features_of(cells, member, extent, settings.n_slices, settings.n_waves)
    design = features(cells)
    # A gene that a slice lacks has no edges there anyway, and must not make a profile of slices.
    in_slice = jax.nn.one_hot(cells.slices, settings.n_slices, dtype=values.dtype) * real[:, None]
    spread = profiles.type_means(values**2, in_slice)
    large = in_slice.sum(axis=0)[:, None] >= settings.min_cells
    everywhere = ~(large & (spread < spread.max(axis=0, keepdims=True) / 10)).any(axis=0)
    found = _profiles(
        design, features, values * everywhere[None], member, noise, spectrum.axes, settings
    )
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
            value, variance, _ = denoise(
                evidence, tame_noise, start, settings, pooled.mask, spectrum
            )
            return to_triangle(value), to_triangle(variance)

        return jax.lax.cond(score.any(), fit, lambda: (0 * overall.products,) * 2)

    slopes, slope_errors = jax.lax.map(slope, scores.T)
    size = jnp.linalg.norm(slopes, axis=1)
    shares = member @ (moments.n_cells / jnp.maximum(member[:2048].sum(axis=0), 1))
    chosen = (scores * size[None])[:2048], cells.types[:2048], shares[:2048] / n_cells
    archetypes = choose_archetypes(*chosen, n_types, settings.n_archetypes)
    return SharedTerms(
        to_triangle(pooled.value),
        to_triangle(pooled.variance),
        spectrum._replace(mask=to_triangle(pooled.mask)),
        slopes,
        slope_errors,
        profiles.type_means(scores**2, member) * found.error[None],
        Placing(features, found.directions, size, centres, archetypes),
    )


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
