"""The learned prior: Σᵢ = P + Δ[type] + Σⱼ qᵢⱼ Bⱼ.

P is the pooled correlation, Δ a type's departure from it, and Bⱼ the slope of the products on a
profile qⱼ of neighbours and place. Each is denoised alike: a part of low rank, whose eigenvalues are
cross-validated, plus the entries that stand out from it.
"""

from functools import partial
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from jcoexp.cssn.priors import profiles
from jcoexp.cssn.priors.base import Estimate
from jcoexp.cssn.priors.denoising import Noise, Settings, denoise
from jcoexp.cssn.priors.padding import grown, padded_moments, padded_sample, padded_sizes, resized
from jcoexp.cssn.priors.profiles import Surroundings
from jcoexp.cssn.priors.spectra import (
    Evidence,
    off_diagonal,
    starting_axes,
    valid_correlation,
)
from jcoexp.cssn.priors.terms import Placing, SharedTerms, fit_shared_terms
from jcoexp.cssn.tissue import Moments, Tissue
from jcoexp.devices import compiled, map_cells, round_up
from jcoexp.pairs import from_triangle, to_triangle

MAX_ARCHETYPE_ENTRIES = 2**26
"""Archetypes beyond the types' means are at most this many ÷ genes², to bound the memory."""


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
    numbers = damping, 1.0 * min_cells, min_z, min_eigenvalue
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
    values: Any = grown(tissue.standardized(tissue.sample.cells), len(sample.cells), n_genes)
    values = jax.device_put(values)  # once, for both stages
    moments = padded_moments(tissue.moments, n_genes, n_types)
    real = (sample.cells >= 0).astype(values.dtype)
    freedom = grown(tissue.freedom, n_types, fill=1)
    terms = fit_shared_terms(moments, freedom, values, sampled, real, extent, settings)
    products = grown(moments.products, n_types + settings.n_archetypes)
    moments = moments._replace(products=None)  # type: ignore[arg-type]
    fit = fit_components(products, moments, freedom, values, sample.members, terms, settings)

    weights = map_cells(cell_weights, cells, terms.placing)
    found = [resized(each, tissue.values.shape[1]) for each in fit]
    if n_types == tissue.n_types:
        return Estimate(weights, found[0], found[1])
    kept = np.r_[: tissue.n_types, n_types : len(fit[0])]
    return Estimate(weights[:, kept], found[0][kept], found[1][kept])


def pooled(tissue: Tissue) -> Estimate:
    """One network for all cells, denoised as the learned prior's is."""
    return learned(tissue, min_cells=2**30, n_profiles=0)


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


@partial(compiled, donate=(0,))
def fit_components(
    products: Float[Array, "components pairs"],
    moments: Moments,
    freedom: Float[Array, " types"],
    values: Float[Array, "sampled genes"],
    members: Int[Array, "types members"],
    terms: SharedTerms,
    settings: Settings,
) -> tuple[Float[Array, "components pairs"], Float[Array, "components pairs"]]:
    """Each archetype's correlation, and the variance of its error.

    The types' ``products`` come apart from their other ``moments``, so that the components can
    take their memory.
    """
    start, archetypes = starting_axes(values, settings.rank), terms.placing.archetypes
    centres, n_cells = terms.placing.centres, jnp.maximum(moments.n_cells.sum(), 1)
    offsets = centres - (moments.n_cells @ centres / n_cells)[None]

    def type_mean(kind: Array, own_products: Array, _: Array) -> tuple[Array, Array]:
        sums, rows = jax.tree.map(lambda m: m[kind], moments), members[kind, :4096]
        own = Noise.from_moments(sums._replace(products=own_products), freedom[kind])
        large = sums.n_cells >= settings.min_cells
        varies = jnp.where(large, own.varies, moments.squares.any(axis=0))
        both, pooled = jnp.outer(varies, varies), from_triangle(terms.pooled)
        # The slopes predict how types differ, as far as this type's own cells agree.
        predicted = both * from_triangle(offsets[kind] @ terms.slopes)
        agreement = (predicted * (own.correlation - pooled)).sum() / ((predicted**2).sum() + 1e-12)
        baseline = both * pooled + jnp.clip(agreement, 0, 1) * predicted
        weights = (rows >= 0).astype(values.dtype)
        evidence = Evidence(
            own.correlation - baseline, baseline, own.n_cells, values[rows], weights
        )
        spectrum = terms.spectrum._replace(mask=from_triangle(terms.spectrum.mask))
        change, variance, _ = denoise(evidence, own, start, settings, 1.0, spectrum)  # type: ignore[assignment]
        departs = large & (sums.n_cells < n_cells)
        error = terms.pooled_error + terms.profile_errors[kind] @ terms.slopes**2
        return baseline + departs * change, error + departs * to_triangle(variance)

    def archetype(number: Array, mean: Array, error: Array) -> tuple[Array, Array]:
        place = archetypes.values[number] / (terms.placing.size + 1e-12)
        varies = (off_diagonal(from_triangle(mean)) != 0).any(axis=1)
        pairs = off_diagonal(from_triangle(mean + place @ terms.slopes))
        return pairs * jnp.outer(varies, varies), error + place**2 @ terms.slope_errors

    def write(number: Array, done: tuple[Array, Array]) -> tuple[Array, Array]:
        of_type = (rows[archetypes.types[number]] for rows in done)
        pairs, error = jax.lax.cond(number < len(members), type_mean, archetype, number, *of_type)
        varies = (pairs != 0).any(axis=1)
        valid = valid_correlation(pairs, jnp.asarray(settings.min_eigenvalue, pairs.dtype), start)
        valid = off_diagonal(valid * jnp.outer(varies, varies), 1)
        return done[0].at[number].set(to_triangle(valid)), done[1].at[number].set(error)

    def unused(number: Array, components: Array) -> Array:
        return components.at[number].set(to_triangle(jnp.eye(len(start), dtype=values.dtype)))

    n_used = (archetypes.types >= 0).sum()
    components, errors = jax.lax.fori_loop(0, n_used, write, (products, jnp.zeros_like(products)))
    return jax.lax.fori_loop(n_used, len(components), unused, components), errors
