"""Relative deviations u = y / μ − 1, less their local trends, on which modules are tested.

E[u_g u_h] does not depend on the genes' means or on depth, as in CS-CORE (Su et al., 2023). Each
cell's row is weighted by r = √size, and a plane is taken from every gene in each patch of a stratum,
which is one type in one group and sample. Values that are not counts are their own u, with r = 1.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jcoexp.cssn.normalize import Cells, Normalization
from jcoexp.cssn.normalize.patches import find_patches
from jcoexp.cssn.tissue import Streamed
from jcoexp.devices import Blocks, Segments, bucket, compiled, reduce, require_memory

PATCH_SIZE = 16
"""At most. A plane misses a trend's curvature, whose variance grows with the square of this."""
PLAIN = 1e4
"""A compression that leaves Pearson residuals as they are. Any other depends on the mean."""


class Local(NamedTuple):
    """Each cell's terms."""

    terms: Cells
    stratum: Int[Array, " cells"]
    patch: Int[Array, " cells"]
    weight: Float[Array, " cells"]
    basis: Float[Array, "cells axes"]
    """Orthonormal within each patch: the weight, and its products with the coordinates."""


class DeviationModel(NamedTuple):
    """What all cells share."""

    normalization: Normalization
    planes: Float[Array, "patches axes genes"]


class Deviation(NamedTuple):
    """A block of cells on the relative scale."""

    centred: Float[Array, "cells genes"]
    """r u, less its patch's plane."""
    level: Float[Array, "cells genes"] | None
    """r y / μ, for counts."""
    noise: Float[Array, "cells genes"] | None
    """r² y / μ², whose mean is the variance that counting adds."""
    freedom: Float[Array, " cells"]
    """One less the cell's leverage on its plane; zero for padding."""


def _relative(values: Array, local: Local, model: Normalization) -> tuple[Array, Array]:
    """r u, and the precision of u, which is zero for a gene that the stratum does not express."""
    residuals = model(values, local.terms)
    if model.rate is None:
        return local.weight[:, None] * residuals, jnp.ones_like(residuals)
    sensitivity = model.sensitivity(local.terms)
    inverse = jnp.where(sensitivity > 0, 1 / (sensitivity + 1e-30), 0)
    return local.weight[:, None] * residuals * inverse, sensitivity**2


def deviation(
    values: Float[Array, "cells genes"], local: Local, model: DeviationModel
) -> Deviation:
    """Apply the normalisation and the planes."""
    relative, precision = _relative(values, local, model.normalization)
    centred = relative - (local.basis[:, :, None] * model.planes[local.patch]).sum(axis=1)
    freedom = (local.weight > 0) * (1 - (local.basis**2).sum(axis=1))
    if model.normalization.rate is None:
        return Deviation(centred, None, None, freedom)
    weight, mean = local.weight[:, None], model.normalization.expected(local.terms)
    noise = jnp.where(precision > 0, values * (weight / (mean + 1e-15)) ** 2, 0)
    return Deviation(centred, relative + weight, noise, freedom)


@compiled
def plane_sums(
    values: Float[Array, "cells genes"],
    local: Local,
    model: Normalization,
    like: Float[Array, "patches 0"],
) -> tuple[tuple[Segments, Array, Array], None]:
    """Each patch's planes, and the sums of each gene's precision and of (r u)²."""
    relative, precision = _relative(values, local, model)
    planes = (local.basis[:, :, None] * relative[:, None]).reshape(len(values), -1)
    real = (local.weight > 0).astype(values.dtype)
    return (Segments(planes, local.patch, like), real @ precision, real @ relative**2), None


@dataclass(frozen=True)
class Deviations:
    """The streamed cells, and what is known of each stratum's genes."""

    blocks: Blocks
    local: Local
    model: DeviationModel
    precision: np.ndarray
    """Strata × genes: the mean of 1 / (1/μ + φ); zero for a gene that does not vary."""
    squares: np.ndarray
    """Strata × genes: the sum of the squared centred values."""
    freedom: np.ndarray
    """Each cell's degrees of freedom."""
    shares: np.ndarray
    """Each gene's share of the total, where that measures depth; else zeros."""

    @classmethod
    def from_values(
        cls, values: Streamed, strata: np.ndarray, coordinates: np.ndarray | None, draw: np.ndarray
    ) -> "Deviations":
        """With no ``coordinates``, ``draw`` makes random patches, which lose only their means."""
        terms, model = values.expression.cells, values.expression.normalization
        backend, (n_cells, n_genes) = values.blocks.backend, values.shape
        weight = np.ones(n_cells)
        if model.rate is not None:
            size = np.asarray(terms.size, float)
            weight = np.sqrt(size / size.mean())
            plain: Any = np.full((1, n_genes), PLAIN, backend.dtype)
            offset = None if model.slopes is None else model.offset
            model = replace(
                model, compression=plain, offset=offset, trend=None, mean=None, deviation=None
            )
        patch = find_patches(
            draw[:, None] if coordinates is None else coordinates, strata, PATCH_SIZE
        )
        coordinates = np.zeros((n_cells, 0)) if coordinates is None else coordinates
        basis, n_strata = _orthonormal(patch, weight, coordinates), int(strata.max()) + 1
        like = np.empty((bucket(patch.max() + 1, 4), 0), backend.dtype)
        subject = f"The trends of {n_genes:,} genes in {n_cells:,} cells"
        require_memory(16 * len(like) * basis.shape[1] * n_genes, subject, "Pass fewer genes.")

        given: Any = strata, patch, weight.astype(backend.dtype), basis.astype(backend.dtype)
        local = Local(terms, *given)
        blocks = values.blocks
        if not np.array_equal(blocks.groups, strata):
            blocks = Blocks(blocks.matrix, strata, backend)
        sums, precision, squares = reduce(
            plane_sums, blocks, local, model, like, by=strata, n_groups=n_strata, label="Planes"
        )[0]
        planes = sums.value.reshape(len(like), -1, n_genes)
        home, centred = np.zeros(len(like), int), squares.astype(float)
        home[patch] = strata
        np.subtract.at(centred, home, np.einsum("pag,pag->pg", planes, planes))
        varies = centred > 1e-4 * squares  # less is what rounding leaves of a constant
        precision = varies * precision / np.bincount(strata)[:, None]
        freedom = (weight > 0) * (1 - (basis**2).sum(axis=1))
        shared, shares = DeviationModel(model, planes), values.expression.shares()
        return cls(blocks, local, shared, precision, varies * centred, freedom, shares)

    def gene_weights(self, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Strata × genes: weights that bring two sides to one scale; and each gene's 1 / σ.

        ``sides`` is 0 or 1 for each cell, or −1 to leave it out. Within a side, a stratum counts by
        its precision. On both sides a gene's weights average 1 / σ, where σ² is the mean of the two
        sides' variances of u, so its level on either side does not change its share of a module.
        A gene that one side does not express has no weight. Other values than counts have no
        common scale, and are standardised on each side.
        """
        n_strata, strata = len(self.precision), np.asarray(self.local.stratum)
        mass = self.freedom * np.asarray(self.local.weight) ** 2
        masses = np.array([np.bincount(strata, mass * (sides == k), n_strata) for k in (0, 1)])
        inside, totals = masses > 0, masses @ self.precision
        variance = inside @ (self.precision * self.squares) / np.maximum(totals, 1e-30)
        shared = (variance > 0).all(axis=0)
        if self.model.normalization.rate is None:
            scale, by_side = 1.0 * shared, shared / np.sqrt(variance + ~shared)
        else:
            scale = shared / np.sqrt(variance.mean(axis=0) + ~shared)
            by_side = scale * masses.sum(axis=1, keepdims=True) / np.maximum(totals, 1e-30)
        return self.precision * (inside.T @ by_side), scale

    def sum_by(self, step: Any, labels: Any, *shared: Any, by: np.ndarray, label: str) -> Any:
        """`reduce` of a ``step`` that is given each cell's ``labels`` too."""
        cells, n_groups = (self.local, labels), int(by.max()) + 1
        return reduce(
            step, self.blocks, cells, self.model, *shared, by=by, n_groups=n_groups, label=label
        )[0]


def _orthonormal(patch: np.ndarray, weight: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Gram–Schmidt within each patch. An axis along which a patch has no extent gives zeros."""
    first = np.unique(patch, return_index=True)[1][patch]
    basis: list[np.ndarray] = []
    for column in (weight, *(weight * (coordinates - coordinates[first]).T)):
        least = 1e-6 * np.sqrt(np.bincount(patch, column**2))
        for earlier in basis:
            column = column - earlier * np.bincount(patch, earlier * column)[patch]
        length = np.sqrt(np.bincount(patch, column**2))
        basis.append(column / np.where(length > least, length, np.inf)[patch])
    return np.column_stack(basis)
