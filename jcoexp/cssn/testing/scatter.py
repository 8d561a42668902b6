"""Sums of products within units of neighbouring cells, on which the tests of edges are made.

Counting noise weakens a correlation more where genes are lower. So the products of two genes'
residuals are compared with the product of their *responses*: how far each residual moves with the
logarithm of its gene's rate. The ratio is a relative covariance, which does not depend on the means.
For values that are not counts the response is the standard deviation, and the ratio a correlation.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import isqrt
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jcoexp.cssn.normalize import Cells, Expression, Normalization
from jcoexp.cssn.normalize.patches import find_patches
from jcoexp.cssn.tissue import Streamed
from jcoexp.devices import Blocks, bucket, compiled, reduce, round_up
from jcoexp.errors import InputError

MIN_CELLS = 8
UNIT_SIZE, MIN_UNITS = 24, 256
"""A unit has up to this many cells, or more if that still leaves this many units."""
MAX_VALUE = 6.0
MIN_SPREAD = 0.3
"""Sparse genes may have next to no spread in a unit by chance. It counts as this share of the usual."""
OUTLYING = 8.0
"""A unit's variance is at least its squared departure ÷ this, so no one unit makes a finding."""
DRIFT = 0.5
"""What an artefact adds to a correlation is known, and constant, only to about this share of itself."""
PRIOR_VARIANCE = 100.0
"""Of a correlation. It keeps the ratio finite where a gene has next to no counts."""
ARRAYS_A_TILE = 16
"""About how many arrays of units × pairs a test holds at once."""


class Sums(NamedTuple):
    """Sums over cells, weighted by the sensitivities s, for a tile's row genes and column genes."""

    products: Float[Array, "*units rows columns"]
    """Σ s x s′ x′."""
    weights: Float[Array, "*units rows columns"]
    """Σ s² s′², less what detrending took."""
    squares: Float[Array, "*units genes"]
    gene_weights: Float[Array, "*units genes"]
    response: Float[Array, "*units genes"] | None
    trend: Float[Array, "*units 3 genes"]
    """Σ s², Σ s t and Σ t², for the trend t that was taken from x."""
    contamination: Float[Array, "*units genes"]
    """Σ c², for what the foreign shares took from x."""
    n_cells: Float[Array, "*units 1"]


class Scatter(NamedTuple):
    """A tile's pairs in each unit. ``products / exposure`` is a correlation.

    For counts it is the one that the unit would show if its genes were at their usual levels.
    """

    products: Float[Array, "units pairs"]
    exposure: Float[Array, "units pairs"]
    noise: Float[Array, "units pairs"]
    """The variance of the products if the genes are independent."""
    freedom: Float[Array, "units 1"]
    drift: Float[Array, " pairs"]
    """The variance among cells that dividing by the total may give each correlation."""
    trend: Float[Array, " pairs"]
    """The same for trends within patches."""
    contamination: Float[Array, " pairs"]
    """The same for the model of contamination, across types. Each has its own model."""
    self_normalized: Float[Array, ""]
    """1 if the exposure is the values' own spread, which makes a strong correlation more precise."""

    def correlation(self, groups: Int[Array, " units"]) -> Float[Array, "units pairs"]:
        """A row for each group, given each unit's; 0 where a gene does not vary."""
        products, exposure, noise = (totals(each, groups) for each in self[:3])
        return products * exposure / (exposure**2 + noise / PRIOR_VARIANCE + 1e-12)

    def departures(self, groups: Int[Array, " units"], null: Array) -> tuple[Array, Array]:
        """Each unit's products less what its group predicts, and their variance.

        The variance is that at the correlation ``null``. A unit of group −1 is left out.
        """
        used = (groups >= 0)[:, None] & (self.noise > 0)
        departure = used * (self.products - self.correlation(groups)[groups] * self.exposure)
        variance = used * self.noise * jnp.maximum(1 - self.self_normalized * null**2, 0.1) ** 2
        # Tails that are heavy in both genes at once make the products vary more than this.
        kept = 1 - self.freedom / (totals(self.freedom, groups)[groups] + 1e-12)
        ratio = (departure**2).sum(axis=0) / (jnp.maximum(kept, 1e-3) * variance + 1e-20).sum(
            axis=0
        )
        return departure, jnp.maximum(
            variance * jnp.maximum(ratio, 1)[None], departure**2 / OUTLYING
        )


def totals(values: Float[Array, "units columns"], groups: Int[Array, " units"]) -> Array:
    """A row of sums for each group. Rows of zeros keep the shape, so that few shapes are compiled."""
    return jax.ops.segment_sum(values, groups, len(values))


def kept_freedom(expression: Expression) -> np.ndarray:
    """Each cell's degree of freedom, less its share of the one that its patch's trend took."""
    patch = expression.cells.patch
    if patch is None:
        return np.ones(len(expression.cells.type))
    return 1 - 1 / np.bincount(patch)[patch]


@compiled
def tile_sums(
    values: Float[Array, "cells all_genes"],
    cells: tuple[Cells, Float[Array, " cells"]],
    model: Normalization,
    genes: Int[Array, " genes"],
) -> tuple[Sums, None]:
    """The `Sums` of a block. The first half of ``genes`` are the rows, and ``model`` is of those.

    For a Poisson count y, the derivative of E x(y) in the log rate is E y (x(y) − x(y − 1)).
    """
    (terms, kept), values, half = cells, values[:, genes], len(genes) // 2
    used = (kept > 0)[:, None]

    def normalized(counts: Array) -> Array:
        return jnp.where(used, jnp.clip(model(counts, terms), -MAX_VALUE, MAX_VALUE), 0)

    x, s, response = normalized(values), jnp.ones_like(values), None
    if model.rate is not None:
        s = model.sensitivity(terms)
        response = kept @ (s * values * (x - normalized(values - 1)))
    z, w = s * x, jnp.sqrt(kept)[:, None] * s**2
    pairs = (each[:, :half].T @ each[:, half:] for each in (z, w))
    whole = model(values, terms)
    taken = replace(model, trend=None)(values, terms) - whole
    trend = jnp.where(used[None], jnp.stack([s**2, s * taken, taken**2]), 0).sum(axis=1)
    foreign = jnp.where(used, model(values, terms._replace(foreign=None)) - whole, 0)
    by_gene = (z**2).sum(axis=0), kept @ s**2, response, trend, (foreign**2).sum(axis=0)
    return Sums(*pairs, *by_gene, used.sum(axis=0, dtype=x.dtype)), None  # type: ignore


def leftover_trend(
    sums: Sums, variance: Float[Array, "units genes"], freedom: Float[Array, "units 1"]
) -> Float[Array, " genes"]:
    """The share of each gene's variance that its trend still has within patches.

    A smooth trend's variance grows with area, so this is (F − 1) ÷ a patch's cells, for the ratio
    F of the variance between a unit's patches to that within them.
    """
    weight, total, squares = sums.trend.swapaxes(0, 1)
    n_patches = sums.n_cells - freedom
    between = (n_patches > 1.5) * (squares - total**2 / (weight + 1e-12))
    chance = jnp.maximum(n_patches - 1, 0) * variance
    ratio = between.sum(axis=0) / (chance.sum(axis=0) + 1e-6)
    return jnp.maximum(ratio - 1, 0) * n_patches.sum() / sums.n_cells.sum()


@compiled
def tile_scatter(
    sums: Sums,
    groups: Int[Array, " units"],
    freedom: Float[Array, "units 1"],
    shares: Float[Array, " genes"],
) -> Scatter:
    """The `Scatter` of the units' sums, given each one's type within its slice."""

    def outer(each: Array) -> Array:
        rows, columns = jnp.split(each, 2, axis=-1)
        return (rows[..., None] * columns[..., None, :]).reshape(*each.shape[:-1], -1)

    products, weights = (each.reshape(len(groups), -1) for each in sums[:2])
    variance = sums.squares / (sums.gene_weights + 1e-12)
    usual = (totals(sums.squares, groups) / (totals(sums.gene_weights, groups) + 1e-12))[groups]
    noise = weights * jnp.maximum(outer(variance), MIN_SPREAD**2 * outer(usual) + 1e-6)
    if sums.response is None:
        exposure = weights * outer(jnp.sqrt(variance))
    else:
        exposure = weights * outer(sums.response / (sums.gene_weights + 1e-12))
        measured = outer(jnp.sqrt(sums.squares)).sum(axis=0)
        exposure *= (measured / (exposure.sum(axis=0) + 1e-12))[None]
    own = jnp.asarray(sums.response is None, products.dtype)
    taken = jnp.minimum(sums.contamination.sum(axis=0) / sums.n_cells.sum(), 1)
    drift, contamination = outer(DRIFT * shares), outer(DRIFT * taken)
    # Two genes' gradients are seldom parallel, which halves their effect.
    trend = outer(DRIFT / 2 * leftover_trend(sums, variance, freedom))
    return Scatter(products, exposure, noise, freedom, drift, trend, contamination, own)


@dataclass(frozen=True)
class Units:
    """Sets of neighbouring cells of one type and slice. They hold whole patches, so are independent.

    Their number is padded with empty ones.
    """

    expression: Expression
    blocks: Blocks
    """Its groups are the units."""
    kept: np.ndarray
    """Each cell's share of a degree of freedom."""
    groups: np.ndarray
    """Each cell's type within its slice."""

    @classmethod
    def from_groups(cls, values: Streamed, groups: np.ndarray, places: np.ndarray) -> "Units":
        """Cut ``groups`` of cells by their ``places``. Groups of under eight cells are left out."""
        expression, large = values.expression, np.bincount(groups)[groups] >= MIN_CELLS
        if not large.any():
            raise InputError(f"No type has {MIN_CELLS} cells in one slice. Pass coarser labels.")
        unit = np.zeros(len(groups), np.int32)
        size = max(UNIT_SIZE, len(groups) // MIN_UNITS)
        unit[large] = find_patches(places[large], groups[large], size)
        values.blocks.release()
        blocks = Blocks(expression.values, unit, values.blocks.backend)
        return cls(expression, blocks, large * kept_freedom(expression), groups)

    @property
    def freedom(self) -> np.ndarray:
        unit = self.blocks.groups
        return np.bincount(unit, self.kept, bucket(max(unit.max() + 1, 64), 2))

    def label(self, labels: np.ndarray) -> np.ndarray:
        """Each unit's label, of those that its cells share; −1 for an empty one."""
        found, used = np.full(len(self.freedom), -1), self.kept > 0
        found[self.blocks.groups[used]] = labels[used]
        return found

    def numbered(self, labels: np.ndarray) -> np.ndarray:
        """The same, numbered from 0 with no gaps."""
        return np.unique(np.append(self.label(labels), -1), return_inverse=True)[1][:-1] - 1

    def over_pairs(self, test: Callable[[Scatter], Any]) -> np.ndarray:
        """Rows × pairs: what ``test`` finds, in the order of ``np.triu_indices(n_genes, 1)``.

        Each tile of pairs takes a pass over the cells, and is as large as the memory budget allows.
        """
        backend, n_genes = self.blocks.backend, self.expression.values.shape[1]
        freedom, groups = self.freedom[:, None], self.numbered(self.groups)
        most = isqrt(backend.memory // (ARRAYS_A_TILE * backend.dtype.itemsize * len(freedom)))
        n_sides = -(-n_genes // max(most, 8))
        sides = np.arange(n_sides * round_up(-(-n_genes // n_sides), 8)).reshape(n_sides, -1)
        tiles = list(combinations_with_replacement(sides[sides[:, 0] < n_genes], 2))
        cells, unit = backend.on_first(((self.expression.cells, self.kept), self.blocks.groups))
        shares, found = self.expression.shares(), None
        for rows, columns in backend.progress(tiles, len(tiles), "Pairs"):
            genes = np.minimum(np.concatenate([rows, columns]), n_genes - 1)
            shared = backend.on_first((self.expression.normalization.of_genes(genes), genes))
            sums = reduce(tile_sums, self.blocks, cells, *shared, by=unit, n_groups=len(freedom))[0]
            with backend.active():
                tile = np.array(
                    test(tile_scatter(sums, *backend.cast((groups, freedom, shares[genes]))))
                )
            if found is None:
                found = np.empty((len(tile), n_genes * (n_genes - 1) // 2))
            a, b = np.repeat(rows, len(columns)), np.tile(columns, len(rows))
            real = (a < b) & (b < n_genes)
            found[:, (a * (2 * n_genes - a - 3) // 2 + b - 1)[real]] = tile[:, real]
        return found  # type: ignore[return-value]
