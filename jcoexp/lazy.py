"""Importing a large library on first use."""

import gc
from importlib import import_module
from typing import Any


def imported(name: str) -> Any:
    """A module. Its many objects are no garbage, so the collector need not scan them as they come."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return import_module(name)
    finally:
        if collecting:
            gc.enable()
