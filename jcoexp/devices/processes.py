"""Sharing cells among the processes of a ``jax.distributed`` job. Alone, each is the identity."""

from typing import Any

import jax
import numpy as np


def own_rows(n_cells: int) -> slice:
    """The consecutive cells that this process reads."""
    share = most_rows(n_cells)
    return slice(*(min(share * (jax.process_index() + k), n_cells) for k in (0, 1)))


def most_rows(n_cells: int) -> int:
    """The most cells that any process reads."""
    return -(-n_cells // jax.process_count())


def gathered(rows: np.ndarray) -> np.ndarray:
    """Every process's rows, in the order of the processes."""
    if jax.process_count() == 1:
        return rows
    from jax.experimental.multihost_utils import process_allgather

    # Sent as bytes, because JAX would narrow float64, and padded, because shapes must agree.
    data = np.ascontiguousarray(rows).reshape(-1).view(np.uint8)
    sizes = process_allgather(np.array(divmod(len(data), 2**30), np.int32)) @ np.array([2**30, 1])
    padded = process_allgather(np.pad(data, (0, max(sizes.max(), 1) - len(data))))
    joined = np.concatenate([part[:size] for part, size in zip(padded, sizes, strict=True)])
    return joined.view(rows.dtype).reshape(-1, *rows.shape[1:])


def summed(tree: Any) -> Any:
    """The sum over processes of every array, the same to the bit in each process."""
    if jax.process_count() == 1:
        return tree
    return jax.tree.map(lambda leaf: gathered(np.asarray(leaf)[None]).sum(axis=0), tree)


def meet() -> None:
    """Wait until every process is here."""
    gathered(np.zeros(1))


def is_writer() -> bool:
    """Whether this is the one process that writes files."""
    return jax.process_index() == 0
