"""The generator of section 3 of the CSSN paper."""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from scipy import linalg

from jcoexp.cssn import Neighbourhoods
from jcoexp.devices import Backend
from jcoexp.errors import InputError
from jcoexp.simulate.common import annotated, layout

if TYPE_CHECKING:
    from anndata import AnnData

ORDERS = [(0, 1, 2, 3, 4), (0, 2, 1, 3, 4), (0, 2, 1, 4, 3), (2, 0, 1, 4, 3), (2, 1, 4, 0, 3)]
"""The order of the five modules along the diagonal, in each of the paper's five types."""
EXTRA_FREEDOM = 50
WEAKEST_EDGE = 0.5
ADDED_VARIANCE = 5


def paper_tissue(
    *,
    n_cells: Annotated[int, Field(ge=2)] = 1998,
    n_genes: Annotated[int, Field(ge=10, multiple_of=5)] = 100,
    n_types: PositiveInt = 5,
    n_new_places: NonNegativeInt = 0,
    radius: PositiveFloat = 80,
    coordinates: Any = None,
    types: Any = None,
    seed: NonNegativeInt = 0,
) -> "AnnData":
    """A slice in which each cell draws its covariance around that of its neighbours' types.

    ``coordinates`` and ``types`` replace the random layout. ``obsm["true_edges"]`` holds each
    cell's edges, as ``np.packbits`` over ``np.triu_indices(n_genes, 1)``. ``uns["new_places"]``
    holds the ``coordinates`` and ``true_edges`` of places with no cell.
    """
    if n_genes % 5 or n_genes < 10:
        raise InputError(f"n_genes={n_genes} must be a multiple of five, and at least 10.")
    if (coordinates is None) != (types is None):
        raise InputError("Pass both coordinates and types, or neither.")
    generator = np.random.default_rng(seed)
    if coordinates is None:
        coordinates, types = layout(generator, n_cells, n_types)
    coordinates = np.asarray(coordinates, np.float64)
    types = np.unique(np.asarray(types), return_inverse=True)[1]
    covariances = _type_covariances(generator, n_genes, types.max() + 1)

    slices, radii = np.zeros(len(types), int), np.full((1, coordinates.shape[1]), float(radius))
    neighbourhoods = Neighbourhoods(coordinates, slices, radii)
    shares = neighbourhoods.composition(types, Backend.of())
    values, edges = _draw(generator, shares, covariances)

    extra = {}
    if n_new_places:
        bounds = coordinates.min(axis=0), coordinates.max(axis=0)
        places = generator.uniform(*bounds, (n_new_places, coordinates.shape[1]))
        around = neighbourhoods.around(places) @ np.eye(len(covariances))[types] + 1e-9
        truth = _draw(generator, around / around.sum(axis=1, keepdims=True), covariances)[1]
        extra["new_places"] = {"coordinates": places, "true_edges": truth}
    obsm = {"spatial": coordinates, "true_edges": edges}
    return annotated(values, {"cell_type": types}, obsm=obsm, uns=extra)


def _type_covariances(generator: np.random.Generator, n_genes: int, n_types: int) -> np.ndarray:
    size = n_genes // 5
    apart, identity = linalg.toeplitz(np.arange(size)), np.eye(size)
    present = generator.random((size, size)) < 0.2
    scattered = np.triu(generator.uniform(-0.2, 0.8, (size, size)) * present, 1)
    scattered += scattered.T
    modules = [
        0.7**apart + 0.5 * identity,
        np.maximum(1 - apart / 10, 0),
        -0.3 * (apart == 1) + 1.3 * identity,
        1 - apart / (n_genes // 2),
        scattered + (max(-np.linalg.eigvalsh(scattered)[0], 0) + 0.01) * identity,
    ]
    orders = [ORDERS[k] if k < len(ORDERS) else generator.permutation(5) for k in range(n_types)]
    return np.array([[modules[m] for m in order] for order in orders])


def _draw(
    generator: np.random.Generator, shares: np.ndarray, covariances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's values and packed edges. ``covariances`` are types × blocks × size × size."""
    n_genes = covariances.shape[1] * covariances.shape[2]
    upper, diagonal = np.triu_indices(n_genes, 1), np.diag_indices(n_genes)
    values = np.empty((len(shares), n_genes))
    edges = np.empty((len(shares), -(-len(upper[0]) // 8)), np.uint8)
    for cell, share in enumerate(shares):
        # Bartlett's decomposition: with Ψ = L Lᵀ, the draw is (L A⁻ᵀ)(L A⁻ᵀ)ᵀ.
        scale = (EXTRA_FREEDOM - 1) * np.tensordot(share, covariances, 1)
        root = linalg.block_diag(*np.linalg.cholesky(scale))
        bartlett = np.zeros((n_genes, n_genes))
        bartlett[upper[::-1]] = generator.standard_normal(len(upper[0]))
        bartlett[diagonal] = generator.chisquare(n_genes + EXTRA_FREEDOM - diagonal[0]) ** 0.5
        factor = linalg.solve_triangular(bartlett, root.T, lower=True, check_finite=False)
        drawn = factor.T @ factor

        covariance = np.where(np.abs(drawn) >= WEAKEST_EDGE, drawn, 0)
        covariance[diagonal] = drawn[diagonal] + ADDED_VARIANCE
        edges[cell] = np.packbits(covariance[upper] != 0)
        values[cell] = _root(covariance) @ generator.standard_normal(n_genes)
    return values, edges


def _root(covariance: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:  # with large modules, the added variance can fall short
        shortfall = 0.01 - np.linalg.eigvalsh(covariance)[0]
        return np.linalg.cholesky(covariance + shortfall * np.eye(len(covariance)))
