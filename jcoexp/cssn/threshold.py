"""Thresholds: the size of correlation above which a pair is an edge."""

import math
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from pydantic import Field

from jcoexp.cssn.model import inverse_deviation
from jcoexp.cssn.priors import Estimate, Prior
from jcoexp.cssn.tissue import Tissue
from jcoexp.devices import compiled
from jcoexp.pairs import pair_index, to_triangle

STEP, N_STEPS, N_ERRORS = 0.005, 200, 128
TRUNCATED_VARIANCE = 0.759
"""Of a standard normal within ±1.96."""
MAX_ENTRIES = 2**25
"""The networks that are counted have about this many pairs in all."""


def fixed(tissue: Tissue, prior: Prior | Estimate, nu: Array, *, at: float = 0.1) -> float:
    """The same number for all data; the paper's is 0.1."""
    return at


def by_fdr(
    tissue: Tissue,
    prior: Prior | Estimate,
    nu: Array,
    *,
    fdr: Annotated[float, Field(gt=0, lt=1)] = 0.05,
    at_least: Annotated[float, Field(ge=0, lt=1)] = 0.05,
) -> Float[Array, ""]:
    """The lowest threshold at which ``fdr`` of the edges are expected to be false.

    Every pair whose 95% interval holds zero is taken for a true zero, and passes the threshold as
    often as the spread of such pairs allows (Storey, 2002). Of the edges, at most twice ``fdr`` are
    such pairs. With many cells any correlation is significant, so the threshold is ``at_least`` that.
    """
    n_genes, sizes = tissue.values.shape[1], tissue.type_sizes
    cells = tissue.sample.cells[: min(max(MAX_ENTRIES // n_genes**2, tissue.n_types), 256)]
    found: Any = prior
    weights, share = found.weights[cells], 1 / (nu - n_genes)
    own = share[cells] if share.ndim else jnp.full(len(cells), share)
    errors = found.errors if isinstance(prior, Estimate) else None
    totals = None if errors is not None else found.weights.sum(axis=0)
    members = jax.nn.one_hot(jnp.where(cells >= 0, tissue.types[cells], -1), tissue.n_types)
    counts = members @ (sizes / jnp.maximum(members.sum(axis=0), 1))
    return lowest_threshold(weights, found.components, errors, totals, own, counts, fdr, at_least)


@compiled
def lowest_threshold(
    weights: Float[Array, "cells components"],
    components: Float[Array, "components pairs"],
    errors: Float[Array, "components pairs"] | None,
    totals: Float[Array, " components"] | None,
    own_share: Float[Array, " cells"],
    counts: Float[Array, " cells"],
    fdr: float,
    at_least: float,
) -> Float[Array, ""]:
    """From the networks of some cells, each of which stands for ``counts`` cells.

    Without ``errors``, a component counts as a plain correlation of the cells that it weighs.
    """
    grid = STEP * jnp.arange(N_STEPS, dtype=weights.dtype)[None]
    deviations = jnp.geomspace(1e-3, 1, N_ERRORS, dtype=weights.dtype)[:, None]

    n_genes = math.isqrt(2 * components.shape[1])
    first, second = (to_triangle(each) for each in jnp.indices((n_genes, n_genes), jnp.int32))
    diagonal = pair_index(np.arange(n_genes), np.arange(n_genes), n_genes)

    def histogram(cell: tuple[Array, Array, Array]) -> Array:
        weight, share, count = cell
        covariance = weight @ components
        scale = jax.lax.optimization_barrier(inverse_deviation(covariance[diagonal]))
        size = jnp.abs(covariance) * scale[first] * scale[second] * (first < second)
        prior = weight @ errors if errors is not None else weight**2 @ (1 / jnp.maximum(totals, 1))  # type: ignore
        by_size = jnp.minimum(size / STEP, N_STEPS - 1).astype(jnp.int32)
        by_error = jnp.round((N_ERRORS - 1) * (1 + jnp.log10(jnp.clip(prior + share, 1e-6, 1)) / 6))
        bins = jnp.where(
            size > 0, by_error.astype(jnp.int32) * N_STEPS + by_size, N_ERRORS * N_STEPS
        )
        return count * jnp.zeros(N_ERRORS * N_STEPS, jnp.int32).at[bins].add(1, mode="drop")

    cells, at_once = (weights, own_share, counts / counts.sum()), max(2**21 // len(first), 1)
    pairs = jax.lax.map(
        histogram, cells, batch_size=min(2 ** at_once.bit_length() // 2, len(weights))
    )
    pairs = pairs.sum(axis=0).reshape(N_ERRORS, N_STEPS)
    doubtful = pairs * (grid + STEP / 2 < 1.96 * deviations)
    called, doubted = (jax.lax.cumsum(each, axis=1, reverse=True) for each in (pairs, doubtful))
    # Shrunk zeros vary less than their error, as in a rare type, so their spread is measured.
    squares = doubtful @ (grid.T + STEP / 2) ** 2 / (doubted[:, :1] + 1e-12)
    spread = jnp.clip(jnp.sqrt(squares / TRUNCATED_VARIANCE), deviations / 1.5, deviations)
    by_chance = doubted[:, :1] * 2 * jax.scipy.special.ndtr(-grid / spread)
    false = jnp.maximum(jnp.minimum(by_chance, called), doubted / 2).sum(axis=0)
    rate = jnp.where(grid[0] > at_least - STEP / 2, false / jnp.maximum(called.sum(axis=0), 1), 1)
    return jnp.maximum(grid[0, jnp.argmax(rate <= jnp.maximum(fdr, rate.min()))], at_least)
