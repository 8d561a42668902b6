"""The built-in normalisers. Each takes a `RawTissue`, and fits its terms from sums over the cells."""

from dataclasses import replace
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from jcoexp.cssn.normalize.closure import Closure, fit_closure, steady_weights
from jcoexp.cssn.normalize.contamination import without_contamination
from jcoexp.cssn.normalize.expression import Cells, Normalization, normalize_block
from jcoexp.cssn.normalize.patches import find_patches
from jcoexp.cssn.normalize.source import RawTissue
from jcoexp.devices import Segments, bucket, compiled, reduce


def cpm(source: RawTissue) -> tuple[Cells, Normalization]:
    """log2(1 + counts per million), as in the paper."""
    return Cells(source.types, depth=source.depth), Normalization()  # type: ignore[arg-type]


def as_given(source: RawTissue) -> tuple[Cells, Normalization]:
    """The values themselves, less the effects of slices and covariates."""
    if source.covariates is None and not source.centre_groups:
        return Cells(source.types), Normalization()  # type: ignore[arg-type]
    cells = Cells(source.types, source.groups, covariates=source.covariates)  # type: ignore
    return cells, _with_means(source, cells, Normalization())


def residuals(
    source: RawTissue,
    *,
    compression: Annotated[float, Field(gt=0, le=100)] = 2.0,
    n_closure_genes: NonNegativeInt = 256,
    closure_z: NonNegativeFloat = 5.0,
    min_expression: NonNegativeFloat = 0.05,
    marker_ratio: Annotated[float, Field(gt=1)] = 5.0,
    background_z: NonNegativeFloat = 4.0,
    patch_size: Annotated[int, Field(ge=4)] = 10,
    trend_deviation: PositiveFloat = 2.0,
) -> tuple[Cells, Normalization]:
    """Compressed Pearson residuals of a negative binomial, with a rate for each type and slice.

    A residual grows as a logarithm beyond ``compression``.

    Where depth is the cell's own total, erratic genes weigh less in it. The correlation that
    dividing by it adds is then undone among the ``n_closure_genes`` that have most of it. A gene
    is corrected as an independent one would be, unless it departs by ``closure_z`` standard errors.

    Against contamination, a type does not express a gene that has under ``min_expression`` of its
    highest rate in any type, and its residuals are zero. Other types' shares of a cell come from the
    genes that they express ``marker_ratio`` times as much. A flat background needs
    ``background_z`` standard errors. Against trends, patches have up to ``patch_size`` cells,
    and their relative deviations a prior standard deviation of ``trend_deviation``.
    """
    backend, sampled = source.blocks.backend, np.asarray(source.sample.cells)
    weights: Any = np.ones(source.blocks.matrix.shape[1])
    with backend.active():
        if source.own_depth:
            given = source.sampled_values, source.depth[sampled], source.sample.members
            weights = steady_weights(*backend.cast(given))
    sums, size = source.group_sums(count_sums, source.depth, weights, label="Depth")
    cells = Cells(source.types, source.groups, size=size, covariates=source.covariates)  # type: ignore
    with backend.active():
        model = negative_binomial_moments(sums)
    model = replace(model, compression=backend.cast(np.full((1, len(weights)), 1.0 * compression)))
    if "contamination" in source.adjust:
        limits = min_expression, marker_ratio, background_z
        cells, model = without_contamination(source, cells, model, sums, *limits)
    if source.covariates is not None or source.centre_groups:
        model = _with_means(source, cells, model)
    if "trend" in source.adjust and source.coordinates is not None:
        cells, model = without_trends(source, cells, model, patch_size, trend_deviation)
    if not (source.own_depth and n_closure_genes):
        return cells, model

    genes = np.sort(np.argsort(-np.asarray(weights) * sums[0].sum(axis=0))[:n_closure_genes])
    share = (np.asarray(weights) * sums[0].sum(axis=0))[genes].sum() / size[source.observed].sum()
    noise = source.draw[sampled]
    given = source.sampled_values[:, genes], cells.at(sampled), noise, model.of_genes(genes)  # type: ignore
    with backend.active():
        closure = fit_closure(*backend.cast((*given, source.sample.members, share, closure_z)))
    shared = model.of_genes(genes), closure, genes
    excess = source.group_sums(closure_excess, (cells, source.draw), *shared, label="Closure")[1]
    loading: Any = np.zeros((source.n_groups, len(weights)), backend.dtype)
    loading[:, genes] = np.asarray(closure.loading)[source.type_of_group]
    return cells._replace(excess=excess), replace(
        model, loading=loading * (np.asarray(model.rate) > 0)
    )


def without_trends(
    source: RawTissue,
    cells: Cells,
    model: Normalization,
    patch_size: int,
    deviation: float = np.inf,
) -> tuple[Cells, Normalization]:
    """Add the mean of each patch of neighbouring cells of one type and slice.

    Its prior has that ``deviation``, or a patch of a few molecules would lose them all to its mean.
    """
    most = round(patch_size / source.observed.mean())
    patch: Any = find_patches(source.coordinates, source.groups, most)  # type: ignore[arg-type]
    cells = cells._replace(patch=patch)
    like = np.empty((bucket(patch.max() + 1, 2), 0), source.blocks.backend.dtype)
    moved, weight = source.group_sums(patch_sums, cells, model, like, label="Trends")[0]
    return cells, replace(model, trend=moved.value / (weight.value + max(deviation**-2, 1e-20)))


def standardized(source: RawTissue, cells: Cells, model: Normalization) -> Normalization:
    """Add each type's means and standard deviations, which divide by n − 1."""
    backend, n_types = source.blocks.backend, len(source.sample.members)
    first = np.asarray(source.sample.cells)[np.maximum(source.sample.members[:, 0], 0)]
    with (
        backend.active()
    ):  # measuring from a type's first cell leaves exact zeros for a constant gene
        origin = normalize_block(*backend.cast((source.blocks.take(first), cells.at(first), model)))
    both, by = (cells, source.observed), source.types
    sums = reduce(moment_sums, source.blocks, both, model, origin, by=by, n_groups=n_types)[0]
    total, squares, n_cells = (each.astype(np.float64) for each in sums)
    shift = total / np.maximum(n_cells, 1)
    variance = np.maximum(squares - shift * total, 0) / np.maximum(n_cells - 1, 1)
    mean, deviation = np.asarray(origin) + shift, np.sqrt(variance)
    # A spread within rounding of the mean is no spread.
    deviation[deviation <= 4 * np.finfo(backend.dtype).eps * np.abs(mean)] = 0
    return replace(jax.device_get(model), mean=mean, deviation=deviation)


@compiled
def count_sums(
    counts: Float[Array, "cells genes"],
    cells: tuple[Float[Array, " cells"], Bool[Array, " cells"]],
    weights: Float[Array, " genes"],
) -> tuple[tuple[Array, ...], Float[Array, " cells"]]:
    """Σ y, Σ y s, Σ y² and Σ (1, s, s²), and the size s: the depth with these genes reweighted."""
    depth, observed = cells
    size = jnp.maximum(depth - counts @ (1 - weights), 0)
    powers = observed[None] * jnp.stack([jnp.ones_like(size), size, size**2])
    return (powers[0] @ counts, powers[1] @ counts, powers[0] @ counts**2, powers.sum(axis=1)), size


@compiled
def negative_binomial_moments(sums: tuple[Array, ...]) -> Normalization:
    """Each group's rates, and each gene's φ by the method of moments. A constant gene has rate 0."""
    total, by_size, squares, powers = sums
    n_cells, sizes, square_sizes = powers.T[..., None]
    varies = squares * n_cells > total**2 * (1 + 1e-5)
    rate = varies * total / jnp.maximum(sizes, 1e-30)
    expected = rate**2 * square_sizes
    extra = (varies * (squares - 2 * rate * by_size + expected - total)).sum(axis=0, keepdims=True)
    return Normalization(
        rate, jnp.maximum(extra, 0) / (expected.sum(axis=0, keepdims=True) + 1e-30)
    )


@compiled
def regression_sums(
    values: Float[Array, "cells genes"],
    cells: tuple[tuple[Cells, Float[Array, "cells columns"]], Bool[Array, " cells"]],
    model: Normalization,
) -> tuple[Float[Array, "columns genes"], None]:
    """Σ d xᵀ for the columns d of a design."""
    (terms, design), observed = cells
    return (observed[:, None] * design).T @ model(values, terms), None


@compiled
def patch_sums(
    values: Float[Array, "cells genes"],
    cells: tuple[Cells, Bool[Array, " cells"]],
    model: Normalization,
    like: Float[Array, "patches 0"],
) -> tuple[tuple[Segments, Segments], None]:
    """Σ s x and Σ s² within each patch, for the sensitivities s."""
    terms, observed = cells
    weight = (observed[:, None] * model.sensitivity(terms)).astype(values.dtype)
    sums = jnp.where(weight > 0, weight * model(values, terms), 0), weight**2
    return (Segments(sums[0], terms.patch, like), Segments(sums[1], terms.patch, like)), None


@compiled
def closure_excess(
    counts: Float[Array, "cells genes"],
    cells: tuple[tuple[Cells, Float[Array, " cells"]], Bool[Array, " cells"]],
    model: Normalization,
    closure: Closure,
    genes: Array,
) -> tuple[None, Float[Array, " cells"]]:
    """Each cell's move along its type's loading."""
    (terms, draw), _ = cells
    return None, closure(model(counts[:, genes], terms), terms, draw)


@compiled
def moment_sums(
    values: Float[Array, "cells genes"],
    cells: tuple[Cells, Bool[Array, " cells"]],
    model: Normalization,
    origin: Float[Array, "types genes"],
) -> tuple[tuple[Array, ...], None]:
    """Σ d, Σ d² and n, for the distances d from the type's origin."""
    terms, observed = cells
    distance = jnp.where(observed[:, None], model(values, terms) - origin[terms.type], 0)
    ones = jnp.ones(len(values), values.dtype)
    return (ones @ distance, ones @ distance**2, observed.sum(keepdims=True)), None


def _with_means(source: RawTissue, cells: Cells, model: Normalization) -> Normalization:
    """Add each group's means, and the least-squares slopes of the covariates within groups."""
    groups, observed = source.groups, source.observed
    covariates = np.zeros((len(groups), 0)) if source.covariates is None else source.covariates
    n_cells = np.maximum(np.bincount(groups, observed), 1)[:, None]
    totals = [np.bincount(groups, observed * column) for column in covariates.T]
    centres = np.reshape(totals, (-1, len(n_cells))).T / n_cells
    centred = (covariates - centres[groups]) * observed[:, None]
    design = np.column_stack([np.ones(len(groups)), centred])
    sums = source.group_sums(regression_sums, (cells, design), model, label="Means")[0]
    precision = np.linalg.pinv(centred.T @ centred / len(groups), 1e-9, hermitian=True)
    slopes = precision @ sums[:, 1:].sum(axis=0) / len(groups)
    offset = sums[:, 0] / n_cells - centres @ slopes
    return replace(model, offset=offset, slopes=slopes if len(slopes) else None)
