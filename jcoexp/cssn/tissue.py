"""The data of CSSN, as a pytree, and the moments of its types."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jcoexp.cssn.model import correlation
from jcoexp.cssn.neighbours import Neighbourhoods
from jcoexp.cssn.normalize.expression import Cells, Expression, Normalization
from jcoexp.cssn.sampling import Sample
from jcoexp.devices import Blocks, compiled, processes, reduce, spans
from jcoexp.pairs import from_triangle, to_triangle


class Moments(NamedTuple):
    """Sums over each type's standardised cells."""

    n_cells: Float[Array, " types"]
    products: Float[Array, "types pairs"]
    """Σ x xᵀ, as triangles."""
    squares: Float[Array, "types genes"]
    fourth_powers: Float[Array, "types genes"]
    square_products: Float[Array, " types"]
    """Σ x_g² x_h² over all pairs of different genes."""


@compiled
def product_sums(
    values: Float[Array, "cells genes"],
    cells: tuple[Cells, Bool[Array, " cells"]],
    normalization: Normalization,
) -> tuple[Moments, None]:
    """The `Moments` of a block of cells of one type."""
    terms, observed = cells
    x = jnp.where(observed[:, None], normalization(values, terms), 0)
    x, weight = jax.lax.optimization_barrier(x), observed.astype(x.dtype)
    products, fourth = _upper_products(x), weight @ x**4
    crossed = (((x**2) @ jnp.ones(x.shape[1], x.dtype)) ** 2).sum() - fourth.sum()
    return Moments(
        weight.sum(), to_triangle(products), jnp.diagonal(products), fourth, crossed
    ), None


def _upper_products(x: Float[Array, "cells genes"]) -> Float[Array, "genes genes"]:
    """xᵀ x on and above the diagonal. Strips of genes spare almost half of the work."""
    strips = spans(x.shape[1], max(x.shape[1] // 8 + 1, 512))
    return jnp.vstack(
        [jnp.pad(x[:, s].T @ x[:, s.start :], ((0, 0), (s.start, 0))) for s in strips]
    )


@compiled
def type_correlations(moments: Moments) -> Float[Array, "types pairs"]:
    """A gene that is constant within a type has variance 1 there, and no covariance."""

    def of_type(products: Array) -> Array:
        return to_triangle(
            jnp.fill_diagonal(correlation(from_triangle(products)), 1, inplace=False)
        )

    return jax.lax.map(of_type, moments.products)


@dataclass(frozen=True)
class Streamed:
    """Standardised values that are never whole: each pass rebuilds them a block at a time."""

    expression: Expression
    blocks: Blocks
    observed: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.expression.values.shape

    @property
    def moments(self) -> Moments:
        cells, types = (self.expression.cells, self.observed), self.expression.cells.type
        shared, n_types = self.expression.normalization, int(types.max()) + 1
        sums = reduce(
            product_sums, self.blocks, cells, shared, by=types, n_groups=n_types, label="Products"
        )[0]
        self.blocks.release()
        return self.blocks.backend.on_first(sums)

    def __getitem__(self, cells: Any) -> np.ndarray:
        def read(rows: np.ndarray) -> np.ndarray:
            return self.expression.standardized(rows, self.blocks.backend)

        return processes.from_all_processes(read, np.arange(self.shape[0])[cells], self.shape[0])


class Tissue(eqx.Module):
    """What the estimator, and any prior, may draw on. ``jx.get.cssn_data`` makes it."""

    values: Float[Array, "cells genes"] | Streamed
    """Normalised, and standardised within types."""
    types: Int[Array, " cells"]
    slices: Int[Array, " cells"]
    coordinates: Float[Array, "cells axes"]
    """From the lowest corner of the cell's slice."""
    quantiles: Float[Array, "cells axes"]
    """Each coordinate's quantile within the slice, which does not depend on units or outliers."""
    proportions: Float[Array, "cells types"]
    observed: Bool[Array, " cells"]
    """False for cells that are held out, whose values no fit may use."""
    freedom: Float[Array, " types"]
    """The share of the cells' degrees of freedom that removing trends has left."""
    sample: Sample
    n_slices: int = eqx.field(static=True)

    @classmethod
    def from_values(
        cls, values: Streamed, around: Neighbourhoods, sample: Sample, proportions: np.ndarray
    ) -> "Tissue":
        """Add the places to normalised values. They are measured from each slice's own corner."""
        dtype, levels = values.blocks.backend.dtype, np.linspace(0, 1, 33)
        places, quantiles = np.empty((2, *around.coordinates.shape), dtype)
        for number in range(len(around.radius)):
            cells = np.flatnonzero(around.slices == number)
            for axis, own in enumerate(around.coordinates[cells].T):
                knots, first = np.unique(np.quantile(own, levels), return_index=True)
                places[cells, axis] = own - knots[0]
                quantiles[cells, axis] = np.interp(own, knots, levels[first])
        types, slices = values.expression.cells.type, around.slices
        freedom = values.expression.freedom(values.observed).astype(dtype)
        given: Any = types, slices, places, quantiles, proportions, values.observed, freedom, sample
        return cls(values, *given, n_slices=len(around.radius))  # type: ignore[misc]

    @property
    def n_types(self) -> int:
        return self.proportions.shape[-1]

    @property
    def type_sizes(self) -> Float[Array, " types"]:
        """The observed cells of each type."""
        if isinstance(self.values, Streamed):
            return np.bincount(self.types, self.observed, self.n_types)  # type: ignore[return-value]
        return jax.ops.segment_sum(1.0 * self.observed, self.types, self.n_types)

    @property
    def moments(self) -> Moments:
        """Each use makes a pass over the cells."""
        if isinstance(self.values, Streamed):
            return self.values.moments
        cells, identity = (Cells(self.types), self.observed), Normalization()
        return reduce(
            product_sums, self.values, cells, identity, by=self.types, n_groups=self.n_types
        )[0]

    @property
    def type_covariances(self) -> Float[Array, "types pairs"]:
        """Triangles of Σ̂ₖ. ``jx.pairs.from_triangle`` makes squares of them."""
        triangles = type_correlations(self.moments)
        return jax.device_get(triangles) if isinstance(self.values, Streamed) else triangles

    def composition(self) -> Float[Array, "cells types"]:
        """The proportions of types among each cell's neighbours."""
        return self.proportions

    def standardized(self, cells: Any) -> Float[Array, "chosen genes"]:
        """Some cells' values; zeros for those that are held out."""
        return self.values[cells] * self.observed[cells][:, None]
