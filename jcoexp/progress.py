"""Progress bars for the work of the cores, which themselves print nothing."""

import sys
from collections.abc import Iterable

from tqdm import tqdm

from jcoexp.devices import Backend, no_progress
from jcoexp.options import DeviceOptions


def bar[T](steps: Iterable[T], total: int, label: str) -> Iterable[T]:
    """A bar on standard error that appears once the work has lasted, and then clears itself."""
    if total < 2:
        return steps
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    delay, interval = (2, 0.3) if watched else (10, 10)  # a log file keeps every refresh
    return tqdm(steps, label, total, leave=False, delay=delay, mininterval=interval)


def backend_for(options: DeviceOptions) -> Backend:
    """The backend that ``options`` ask for, with bars if they ask for those."""
    return Backend.from_options(options, bar if options.progress else no_progress)
