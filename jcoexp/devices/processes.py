"""Sharing cells among the processes of a ``jax.distributed`` job. Alone, each is the identity."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from typing import Any

import jax
import numpy as np

from jcoexp.errors import InputError

HEARTBEAT = 5.0
"""The seconds between two meetings while one process writes. A collective has a timeout."""

_writing = ContextVar("writing", default=False)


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


def from_all_processes(
    read: Callable[[np.ndarray], np.ndarray], cells: np.ndarray, n_cells: int
) -> np.ndarray:
    """``read(cells)``, each process reading its own rows. All of them must make the call."""
    if jax.process_count() == 1:
        return read(cells)
    rows, inverse = np.unique(cells, return_inverse=True)
    own = own_rows(n_cells)
    return gathered(read(rows[(rows >= own.start) & (rows < own.stop)]))[inverse]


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


def on_writer(action: Callable[[], Any]) -> None:
    """Run ``action`` in the writer. The others wait for it, and raise if it does.

    A process that went on to exit would abort the writer once JAX's shutdown timeout had passed.
    """
    if jax.process_count() == 1 or _writing.get():
        action()
        return

    def write() -> None:
        _writing.set(True)
        action()

    with ThreadPoolExecutor(1) as pool:
        writing, outcome = pool.submit(write) if is_writer() else None, ""
        while not outcome:
            if writing is not None and wait([writing], HEARTBEAT).done:
                error = writing.exception()
                outcome = "done" if error is None else f"{type(error).__name__}:{error}"
            outcome = gathered(np.frombuffer(outcome.encode(), np.uint8)).tobytes().decode()
    if writing is not None:
        writing.result()
    elif outcome != "done":
        kind, _, message = outcome.partition(":")
        raise (InputError if kind == "InputError" else OSError)(message)
