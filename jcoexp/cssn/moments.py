"""Weighted sums of the products x_g x_h, from which the prior is learned and edges are tested."""

from itertools import accumulate
from typing import Any

import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from jcoexp.devices import Backend, compiled, dense, pad_rows

CELLS_A_BLOCK = 512


@compiled
def weighted_scatter(
    values: Float[Array, "cells genes"], weight: Float[Array | np.ndarray, " cells"]
) -> Float[Array, "genes genes"]:
    """Σᵢ wᵢ xᵢ xᵢᵀ."""
    return (weight[:, None] * values).T @ values


def product_sums(values: np.ndarray, weights: np.ndarray, backend: Backend) -> np.ndarray:
    """Columns × genes × genes: Σᵢ wᵢ xᵢ xᵢᵀ for each column w of ``weights``.

    A column costs nothing in a block of cells where it is zero, so put like cells side by side.
    """
    # Long blocks are quicker, unless they hide zeros. With many genes they are quicker even so.
    short = CELLS_A_BLOCK * len(backend.devices)
    prefers_long = backend.accelerated or values.shape[1] > 2 * CELLS_A_BLOCK or weights.all()
    n_short = -(-len(values) // short)
    n_long, n_short = divmod(n_short, 4) if prefers_long else (0, n_short)
    sizes = [4 * short] * n_long + [short] * n_short
    parts = [slice(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]
    blocks = [backend.shard(values[part], part.stop - part.start, keep=True) for part in parts]
    columns = np.ascontiguousarray(pad_rows(weights, sum(sizes)).T, backend.dtype)
    sums = np.zeros((len(columns), values.shape[1], values.shape[1]), backend.dtype)

    def work(column: int) -> None:
        for block, part in zip(blocks, parts, strict=True):
            if (weight := columns[column, part]).any():
                sums[column] += np.asarray(weighted_scatter(block, weight))

    backend.each(work, range(len(columns)))
    return sums


def group_sums(values: Any, groups: np.ndarray, n_groups: int, weights: Any = 1.0) -> np.ndarray:
    """Groups × columns: the weighted sums of the rows of ``values``, dense or sparse."""
    cells = np.arange(len(groups))
    members = sparse.csr_array(
        (weights * np.ones(len(cells)), (groups, cells)), (n_groups, len(cells))
    )
    return dense(members @ values, np.float64)


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row of ``values``, the mean of its group's rows."""
    sizes = np.bincount(groups)
    return (group_sums(values, groups, len(sizes)) / np.maximum(sizes, 1)[:, None])[groups]
