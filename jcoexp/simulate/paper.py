"""The generator of section 3 of the CSSN paper."""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from scipy import linalg

from jcoexp.cssn import Neighbourhoods
from jcoexp.devices import Backend, spans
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
    shares = neighbourhoods.composition(types, Backend.from_options())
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
    (first, second), genes = np.triu_indices(n_genes, 1), np.arange(n_genes)
    values = np.empty((len(shares), n_genes))
    edges = np.empty((len(shares), -(-len(first) // 8)), np.uint8)
    for cells in spans(len(shares), max(2**19 // n_genes**2, 1)):
        drawn = _inverse_wishart(generator, np.tensordot(shares[cells], covariances, 1))
        covariance = np.where(np.abs(drawn) >= WEAKEST_EDGE, drawn, 0)
        covariance[:, genes, genes] = drawn[:, genes, genes] + ADDED_VARIANCE
        edges[cells] = np.packbits(covariance[:, first, second] != 0, axis=1)
        values[cells] = np.matvec(_root(covariance), generator.standard_normal(drawn.shape[:2]))
    return values, edges


def _inverse_wishart(generator: np.random.Generator, mean_blocks: np.ndarray) -> np.ndarray:
    """One draw a cell, given the diagonal blocks of its mean.

    By Bartlett's decomposition the draw is (A⁻¹ Lᵀ)ᵀ (A⁻¹ Lᵀ), where the scale is L Lᵀ.
    """
    n_cells, n_blocks, size, _ = mean_blocks.shape
    n_genes = n_blocks * size
    roots = np.linalg.cholesky((EXTRA_FREEDOM - 1) * mean_blocks)
    root = np.einsum("cbij,ab->caibj", roots, np.eye(n_blocks)).reshape(n_cells, n_genes, n_genes)
    bartlett = np.tril(generator.standard_normal(root.shape), -1)
    genes = np.arange(n_genes)
    freedom = n_genes + EXTRA_FREEDOM - genes
    bartlett[:, genes, genes] = generator.chisquare(freedom, root.shape[:2]) ** 0.5
    factor = np.linalg.solve(bartlett, root.mT)
    return factor.mT @ factor


def _root(covariance: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:  # with large modules, the added variance can fall short
        shortfall = np.maximum(0.01 - np.linalg.eigvalsh(covariance)[:, :1, None], 0)
        return np.linalg.cholesky(covariance + shortfall * np.eye(covariance.shape[-1]))
