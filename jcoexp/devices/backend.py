"""The devices that a computation runs on, and how blocks of cells reach them."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jcoexp.devices.blocks import pad_rows
from jcoexp.devices.diagnosis import why_no_gpu
from jcoexp.errors import InputError
from jcoexp.options import DeviceOptions

type Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]
"""Wraps an iterable, given its length and a label, to report on it."""

EXTRAS = {"gpu": "cuda", "tpu": "tpu"}
MAX_THREADS = 16
_job: int | None = None


@contextmanager
def as_job(number: int) -> Iterator[None]:
    """Give every backend of this process one device, which jobs take in turn by their ``number``."""
    global _job
    before, _job = _job, number
    try:
        yield
    finally:
        _job = before


def no_progress[T](steps: Iterable[T], total: int, label: str) -> Iterable[T]:
    """Report nothing."""
    return steps


def compiled[**P, R](function: Callable[P, R], donate: tuple[int, ...] = ()) -> Callable[P, R]:
    """``jax.jit`` with matrix products at full precision, which is no accelerator's default."""

    @wraps(function)
    def pinned(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return jax.jit(pinned, donate_argnums=donate)


@dataclass(frozen=True)
class Backend:
    """Devices, a floating-point type and a memory budget in bytes."""

    devices: tuple[Any, ...]
    dtype: np.dtype
    memory: int
    progress: Progress = no_progress

    @classmethod
    def from_options(
        cls, options: DeviceOptions | None = None, progress: Progress = no_progress
    ) -> "Backend":
        """The backend that ``options`` ask for."""
        options = options or DeviceOptions()
        try:
            devices = jax.local_devices(
                backend=None if options.device == "auto" else options.device
            )
        except RuntimeError as error:
            if options.device not in EXTRAS:
                raise
            extra = EXTRAS[options.device]
            cause = (options.device == "gpu" and why_no_gpu()) or (
                f"On a machine that has one, install jcoexp with its {extra!r} extra: "
                f'pip install ".[{extra}]" in the checkout.'
            )
            raise InputError(f"device={options.device!r}, but JAX sees none. {cause}") from error
        if options.precision == "float64" and devices[0].platform == "tpu":
            raise InputError("A TPU has no float64. Pass precision='float32' or device='cpu'.")
        if _job is not None:
            devices = [devices[_job % len(devices)]]
        on_device = (devices[0].memory_stats() or {}).get("bytes_limit", 2e9)
        memory = options.memory_gb * 1e9 if options.memory_gb else on_device / 2
        return cls(tuple(devices), np.dtype(options.precision), int(memory), progress)

    @property
    def accelerated(self) -> bool:
        """Whether blocks should fill a large device, rather than fit a core's cache."""
        return self.devices[0].platform != "cpu"

    @contextmanager
    def active(self) -> Iterator[None]:
        """A context in which JAX uses this backend's floating-point type and first device."""
        with jax.enable_x64(self.dtype == np.float64), jax.default_device(self.devices[0]):
            yield

    def cast(self, tree: Any) -> Any:
        """Host arrays of the working types."""

        def convert(leaf: Any) -> np.ndarray:
            array = np.asarray(leaf)
            kinds = {"f": self.dtype, "i": np.dtype(np.int32)}
            return array.astype(kinds.get(array.dtype.kind, array.dtype), copy=False)

        return jax.tree.map(convert, tree)

    def replicate(self, tree: Any) -> Any:
        """Put a copy of every array on each device."""
        with self.active():
            return jax.device_put(self.cast(tree), _over(self.devices))

    def on_first(self, tree: Any) -> Any:
        """Put every array on the first device, for work that is not shared among them."""
        with self.active():
            return jax.device_put(self.cast(tree), self.devices[0])

    def shard(self, tree: Any, length: int, *, keep: bool = False) -> Any:
        """Pad every array to ``length`` cells, its first axis, and share them among the devices.

        Unless they are to be kept, arrays for one device stay on the host: a compiled function
        moves them ten times faster than ``device_put`` does.
        """
        padded = jax.tree.map(lambda leaf: pad_rows(leaf, length), self.cast(tree))
        if len(self.devices) == 1 and not keep:
            return padded
        with self.active():
            return jax.device_put(padded, _over(self.devices, "cells"))

    def map[T, R](self, work: Callable[[T], R], items: Sequence[T], label: str = "") -> Iterator[R]:
        """``work(item)`` for every item, in order, a few at a time.

        XLA keeps a small block on one core, so blocks run side by side in threads. On an
        accelerator the threads prepare the next blocks while it computes. Programs that span
        several devices must start in one order everywhere, so they get one thread.
        """

        def run(item: T) -> R:
            with self.active():
                return work(item)

        threads = min(len(items), _cores()) if len(self.devices) == 1 else 1
        results = _in_threads(run, items, threads) if threads > 1 else map(run, items)
        return iter(self.progress(results, len(items), label) if label else results)

    def each[T, R](self, work: Callable[[T], R], items: Sequence[T], label: str = "") -> list[R]:
        """All the results of `map`."""
        return list(self.map(work, items, label))


def _over(devices: Sequence[Any], *axes: str | None) -> Any:
    if len(devices) == 1:
        return devices[0]
    return NamedSharding(Mesh(np.array(devices), ("cells",)), PartitionSpec(*axes))


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, MAX_THREADS)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), "jcoexp")


def _in_threads[T, R](work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Like ``Executor.map``, but holding only a few results that the caller has not taken."""
    pending: deque[Future[R]] = deque()
    for item in items:
        pending.append(_pool().submit(work, item))
        if len(pending) >= 2 * threads:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
