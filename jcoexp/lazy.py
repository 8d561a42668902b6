"""Importing a large library on first use, without the garbage collector's help."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the collector. Imports and tracing make many objects, and it would scan them in vain."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@uncollected()
def imported(name: str) -> Any:
    """The module of that name."""
    return import_module(name)
