"""Sharing cells among the processes of a ``jax.distributed`` job. Alone, each is the identity."""

from collections.abc import Callable
from contextvars import ContextVar
from itertools import count
from typing import Any

import jax
import numpy as np

from jcoexp.errors import InputError

WAIT_MS = 20 * 24 * 3600 * 1000
"""Longer than any write. If the writer dies, JAX's heartbeat ends the other processes."""

_turns = count()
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
    # A collective has a timeout of its own, and JAX has no public name for its key-value store.
    from jax._src.distributed import global_state

    store: Any = global_state.client
    key = f"jcoexp/written/{next(_turns)}"
    if store is None:  # a TPU pod without jax.distributed.initialize has no such timeout
        if is_writer():
            action()
        return
    if not is_writer():
        kind, _, message = store.blocking_key_value_get(key, WAIT_MS).partition(":")
        if kind != "done":
            raise (InputError if kind == "InputError" else OSError)(message)
        return
    outcome, token = "done", _writing.set(True)
    try:
        action()
    except BaseException as error:
        outcome = f"{type(error).__name__}:{error}"
        raise
    finally:
        _writing.reset(token)
        store.key_value_set(key, outcome)
