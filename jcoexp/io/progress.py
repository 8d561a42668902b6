"""Progress bars for the work of the cores, which themselves print nothing."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

from jcoexp.devices import Backend, no_progress
from jcoexp.options import DeviceOptions

T = TypeVar("T")
QUIET_SECONDS = 2.0


def bar(steps: Iterable[T], total: int, label: str) -> Iterable[T]:
    """A bar on standard error that appears once the work has lasted, and then clears itself."""
    if total < 2:
        return steps
    return tqdm(steps, label, total, leave=False, delay=QUIET_SECONDS, mininterval=0.5)


def backend_for(options: DeviceOptions) -> Backend:
    """The backend that ``options`` ask for, with bars if they ask for those."""
    return Backend.of(options, bar if options.progress else no_progress)
