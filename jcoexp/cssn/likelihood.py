"""How well a prior predicts cells that it has not seen."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcoexp.cssn.model import correlation
from jcoexp.cssn.networks import FactoredNetworks
from jcoexp.devices import Backend, compiled, pad_rows, processes, spans
from jcoexp.pairs import from_triangle

RIDGE = 1e-3
"""The share of the identity in a scored correlation, without which a singular prior scores −∞."""
CELLS_A_BLOCK = 16


@compiled
def log_density(
    expression: Float[Array, "cells genes"],
    weights: Float[Array, "cells components"],
    components: Float[Array, "components genes genes"],
) -> Float[Array, " cells"]:
    """log N(x̃ᵢ; 0, Rᵢ), where Rᵢ is the correlation of ``weights[i] @ components``."""
    identity = jnp.eye(expression.shape[1], dtype=expression.dtype)

    def one_cell(cell: tuple[Array, Array]) -> Array:
        shared = (1 - RIDGE) * correlation(jnp.tensordot(cell[1], components, 1))
        root = jnp.linalg.cholesky(jnp.where(identity > 0, 1, shared))
        white = jax.scipy.linalg.solve_triangular(root, cell[0], lower=True)
        return -(white**2 / 2 + jnp.log(jnp.diagonal(root)) + jnp.log(2 * jnp.pi) / 2).sum()

    return jax.lax.map(one_cell, (expression, weights))


def log_likelihood(networks: FactoredNetworks, cells: np.ndarray, backend: Backend) -> np.ndarray:
    """Each of ``cells``' Gaussian log-likelihood under its prior; ``cells`` are increasing."""
    own = processes.own_rows(networks.shape[0])
    cells = cells[(cells >= own.start) & (cells < own.stop)]
    components = backend.replicate(from_triangle(networks.components))

    def work(span: slice) -> np.ndarray:
        values = networks.expression.standardized(networks.standardizer, cells[span], backend.dtype)
        padded = (pad_rows(each, CELLS_A_BLOCK) for each in (values, networks.weights[cells[span]]))
        block, weights = backend.cast(tuple(padded))
        return np.asarray(log_density(block, weights, components))[: len(values)]

    blocks = backend.map(work, spans(len(cells), CELLS_A_BLOCK), "Scoring")
    return processes.gathered(np.concatenate([np.zeros(0), *blocks]))
