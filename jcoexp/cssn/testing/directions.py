"""Directions of change: sets of genes whose correlations differ most between blocks of cells.

They are leading eigenvectors of Σ Δ², for the samples' differences Δ of genes × genes. That sum is
the same whichever way each sample differs. So it favours no set for the agreement of its samples,
which is what the test then judges, even though the test sees other cells of the same samples.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import linalg

from jcoexp.cssn.testing.deviations import DeviationModel, Deviations, Local, deviation
from jcoexp.cssn.testing.differences import Comparison
from jcoexp.devices import compiled, require_memory

LARGEST_VALUE = 6.0
"""In standard deviations. Without a limit, the leading directions would be single cells."""


@compiled
def block_products(
    values: Float[Array, "cells genes"],
    cells: tuple[Local, Bool[Array, " cells"]],
    model: DeviationModel,
    weights: Float[Array, "strata genes"],
    genes: Int[Array, " chosen"],
) -> tuple[tuple[Float[Array, "chosen chosen"], Float[Array, ""]], None]:
    """Σ x xᵀ over the cells that are in use, and their total weight."""
    local, used = cells
    found = deviation(values, local, model)
    x = (used[:, None] * weights[local.stratum] * found.centred)[:, genes]
    x = jnp.clip(x, -LARGEST_VALUE, LARGEST_VALUE)
    return (x.T @ x, (used * found.freedom * local.weight**2).sum()), None


def find_directions(
    data: Deviations, comparison: Comparison, used: np.ndarray, count: int, max_genes: int
) -> list[np.ndarray]:
    """Up to ``count`` sets of genes that share none, from the ``used`` cells. Leading genes come first."""
    weights, scale = data.gene_weights(comparison.sides)
    genes = np.sort(np.argsort(-scale, kind="stable")[:max_genes])
    n_blocks, dtype = len(comparison.first), data.blocks.backend.dtype
    subject = f"The directions of change of {len(genes):,} genes"
    require_memory(24 * n_blocks * len(genes) ** 2, subject, "Pass a lower n_direction_genes.")
    shared, blocks = (weights.astype(dtype), genes.astype(np.int32)), comparison.blocks
    products, mass = data.sum_by(
        block_products, used & (blocks >= 0), *shared, by=blocks.clip(0), label="Directions"
    )
    changes = _changes(products, np.maximum(mass, 1e-3), comparison)
    changes *= 1 - np.eye(len(genes), dtype=dtype)

    found: list[np.ndarray] = []
    left = np.flatnonzero(scale[genes] > 0)
    while len(found) < count and len(left) > 1:
        chosen = _leading_set(changes[:, left[:, None], left])
        found.append(genes[left[chosen]])
        left = np.delete(left, chosen)
    return found


def _changes(products: np.ndarray, mass: np.ndarray, comparison: Comparison) -> np.ndarray:
    """Each pair of blocks' difference, or each block's from the mean, over its standard error."""
    covariance, first = products / mass[:, None, None], comparison.first
    if comparison.paired:
        error = np.sqrt(1 / mass[first] + 1 / mass[~first])
        return (covariance[first] - covariance[~first]) / error[:, None, None]
    return (covariance - products.sum(axis=0) / mass.sum()) * np.sqrt(mass)[:, None, None]


def _leading_set(changes: np.ndarray) -> np.ndarray:
    """The genes at one end of the leading eigenvector whose pairs' sum has the largest χ²."""
    n_genes = changes.shape[-1]
    stacked = changes.reshape(-1, n_genes)
    vector = linalg.eigh(stacked.T @ stacked, subset_by_index=[n_genes - 1] * 2)[1][:, 0]
    orders, sizes = np.argsort([vector, -vector], kind="stable"), np.arange(2, n_genes + 1)
    sums = [
        np.tril(changes[:, order[:, None], order]).sum(axis=2).cumsum(axis=1) for order in orders
    ]
    scores = np.square(sums).sum(axis=1)[:, 1:] / (sizes * (sizes - 1))
    end, size = np.unravel_index(scores.argmax(), scores.shape)
    return orders[end, : sizes[size]]
