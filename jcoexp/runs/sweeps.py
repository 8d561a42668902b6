"""The settings of a sweep: a grid, or a seeded random search."""

import math
import random
from itertools import product
from typing import Any

from jcoexp.errors import InputError
from jcoexp.options.config import Range, Search
from jcoexp.runs.config_files import Table

MAX_SETTINGS = 100_000
UNSWEPT = ("seeds", "sweep", "slurm", "extends")


def settings(sweep: Table) -> list[Table]:
    """Each setting, as dotted key → value. No sweep is one empty setting."""
    search, axes = axes_of(sweep)
    count = search.trials or math.prod(len(values) for values in axes.values())
    if count > MAX_SETTINGS:
        raise InputError(
            f"The sweep has {count:,} settings, and the most is {MAX_SETTINGS:,}. Set "
            "sweep.trials to draw fewer at random."
        )
    if search.trials is None:
        return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    # A draw depends on its key and number alone, so more trials or keys keep the earlier draws.
    return [
        {k: _draw(v, random.Random(f"{search.seed} {n} {k}").random()) for k, v in axes.items()}
        for n in range(count)
    ]


def axes_of(sweep: Table) -> tuple[Search, Table]:
    """How a sweep searches, and each key's list of values or `Range`."""
    search = Search.parse({k: v for k, v in sweep.items() if k in Search.model_fields}, "sweep.")
    if search.search == "tpe" and search.trials is None:
        raise InputError("sweep.search='tpe' needs sweep.trials, the number of settings to try.")
    return search, {
        k: _axis(k, v, search) for k, v in sweep.items() if k not in Search.model_fields
    }


def is_data_key(key: str) -> bool:
    """Whether a swept key chooses the dataset. Settings are compared within datasets."""
    return key.partition(".")[0] == "data"


def _axis(key: str, values: Any, search: Search) -> Any:
    if key.partition(".")[0] in UNSWEPT:
        raise InputError(f"sweep.{key} cannot be swept. Set it at the top level.")
    if isinstance(values, dict):
        if search.trials is None:
            raise InputError(f"sweep.{key} is a range, so set sweep.trials, or list its values.")
        return Range.parse(values, f"sweep.{key}.")
    if not (isinstance(values, list) and values):
        raise InputError(
            f"sweep.{key}={values!r} must be a list of values, or a range {{min = …, max = …}}. "
            "The other keys of a sweep are trials, search and seed."
        )
    return values


def _draw(axis: Any, uniform: float) -> Any:
    if isinstance(axis, list):
        return axis[int(uniform * len(axis))]
    whole = isinstance(axis.min, int) and isinstance(axis.max, int)
    low, high = axis.min, axis.max + whole
    value = low * (high / low) ** uniform if axis.log else low + (high - low) * uniform
    # Six digits are the same on every machine, which the last bits of a power need not be.
    return math.floor(value) if whole else min(max(float(f"{value:.6g}"), low), high)
