"""Degrees where a cell's network is its prior alone, from only the pairs that can be edges.

By Cauchy and Schwarz, a weighted sum of covariances has no correlation larger than its terms' largest.
So a pair that is no edge in any component of a type is none in any of its cells.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Int16

from jcoexp.cssn.model import inverse_deviation
from jcoexp.devices import Backend, bucket, compiled, pad_rows, spans
from jcoexp.pairs import pair_index
from jcoexp.pairs.reducers import is_edge

if TYPE_CHECKING:
    from jcoexp.cssn.networks import FactoredNetworks

PAIRS_A_STEP = 128
CPU_VALUES, ACCELERATOR_VALUES = 2**17, 2**25
"""Cells × genes in a block."""


class Candidates(NamedTuple):
    """The pairs that can be edges in some cells, padded with pairs that have no covariance."""

    first: Int[Array, "steps pairs"]
    second: Int[Array, "steps pairs"]
    covariances: Float[Array, "steps pairs components"]
    n_steps: Int[Array, ""]
    variances: Float[Array, "genes components"]


@compiled
def candidate_degrees(
    candidates: Candidates,
    weights: Float[Array, "cells components"],
    expressed: Float[Array, " genes"],
    threshold: Float[Array, ""],
) -> Int16[Array, "cells genes"]:
    """Count each gene's edges in a block of cells of one group."""
    scale = inverse_deviation(candidates.variances @ weights.T) * expressed[:, None]

    def add(step: Array, degrees: Array) -> Array:
        first, second = candidates.first[step], candidates.second[step]
        scores = candidates.covariances[step] @ weights.T * (scale[first] * scale[second])
        edges = is_edge(scores, threshold).astype(degrees.dtype)
        return degrees.at[first].add(edges).at[second].add(edges)

    degrees = jax.lax.fori_loop(0, candidates.n_steps, add, jnp.zeros(scale.shape, jnp.int32))
    return degrees.astype(jnp.int16).T


def prior_degrees(
    networks: "FactoredNetworks",
    cells: np.ndarray,
    genes: np.ndarray,
    threshold: float,
    backend: Backend,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Positions in ``cells``, and those cells' degrees among ``genes``, a block at a time."""
    terms = networks.expression.cells
    types, groups = np.asarray(terms.type)[cells], np.asarray(terms.groups)[cells]
    most = (ACCELERATOR_VALUES if backend.accelerated else CPU_VALUES) // bucket(len(genes))
    size = min(max(most, 64), bucket(max(len(cells) // (types.max(initial=0) + 1), 256)))
    for kind in backend.progress(np.unique(types), len(np.unique(types)), "Degrees"):
        rows = np.flatnonzero(types == kind)
        rows = rows[np.argsort(groups[rows], kind="stable")]
        weights = networks.weights[cells[rows]]
        used = np.flatnonzero(weights.any(axis=0))
        candidates = backend.on_first(_candidates(networks, used, genes, threshold))
        weights = pad_rows(weights[:, used].T, candidates.variances.shape[1]).T

        def work(block: np.ndarray, at: tuple = (rows, weights, candidates)) -> tuple:
            rows, weights, candidates = at
            on = networks.expressed
            expressed = (
                np.ones(len(genes)) if on is None else 1.0 * on[groups[rows[block[0]]], genes]
            )
            given = backend.cast((pad_rows(weights[block], size), expressed, threshold * 1.0))
            return rows[block], np.asarray(candidate_degrees(candidates, *given))[: len(block)]

        runs = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(groups[rows])) + 1)
        yield from backend.map(work, [run[span] for run in runs for span in spans(len(run), size)])


def _candidates(
    networks: "FactoredNetworks", used: np.ndarray, genes: np.ndarray, threshold: float
) -> Candidates:
    """Those of the components that are ``used``, with ``genes`` numbered by their position."""
    n_genes, every = networks.shape[1], np.arange(networks.shape[1])
    diagonal, position = pair_index(every, every, n_genes), np.full(n_genes, -1)
    position[genes] = np.arange(len(genes))
    variances = networks.components[np.ix_(used, diagonal)]
    possible = np.zeros(networks.components.shape[1], bool)
    for number, least in zip(used, variances.min(axis=1), strict=True):
        possible |= np.abs(networks.components[number]) > (threshold - 1e-6) * least
    possible[diagonal] = False
    pairs = np.flatnonzero(possible)
    row = np.searchsorted(diagonal, pairs, side="right") - 1
    first, second = position[row], position[row + pairs - diagonal[row]]
    kept = (first >= 0) & (second >= 0)

    n_steps, width = -(-kept.sum() // PAIRS_A_STEP), bucket(max(len(used), 8))
    length = bucket(max(n_steps, 64)) * PAIRS_A_STEP
    covariances = pad_rows(networks.components[np.ix_(used, pairs[kept])], width).T
    steps = (
        pad_rows(each, length).reshape(-1, PAIRS_A_STEP, *each.shape[1:])
        for each in (first[kept], second[kept], covariances)
    )
    return Candidates(*steps, n_steps, pad_rows(variances[:, genes], width).T)  # type: ignore
