"""How much of a warm call a faster device could shorten, and how many bytes it would move.

Call `measure` in a process that is held to one core, so that no two threads count the same time.
"""

import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import jax
import numpy as np

from jcoexp.cssn import Neighbourhoods
from jcoexp.cssn.normalize.patches import find_patches
from jcoexp.pairs import sweep_block

JITTED = type(sweep_block)


def measure(work: Callable[[], object]) -> str:
    """Run ``work`` twice, and describe the second run."""
    assert len(os.sched_getaffinity(0)) == 1
    work()
    tally: Counter[str] = Counter()

    def counted(function: Callable[..., Any], clock: str, way: str = "", kind: Any = ()) -> Any:
        def call(*args: Any, **options: Any) -> Any:
            leaves = [each for each in jax.tree.leaves(args) if isinstance(each, kind)]
            tally[way] += sum(each.nbytes for each in leaves)
            start = time.perf_counter()
            found = jax.block_until_ready(function(*args, **options))
            tally[clock] += time.perf_counter() - start  # type: ignore[assignment]
            return found

        return call

    def as_array(values: Any, *args: Any, convert: Any = np.asarray, **options: Any) -> Any:
        tally["back"] += values.nbytes if isinstance(values, jax.Array) else 0
        return convert(values, *args, **options)

    patches = [
        patch.object(jax, "device_put", counted(jax.device_put, "", "there", np.ndarray)),
        patch.object(jax, "device_get", counted(jax.device_get, "", "back", jax.Array)),
        patch.object(np, "asarray", as_array),
        patch.object(Neighbourhoods, "composition", counted(Neighbourhoods.composition, "tree")),
    ]
    for module in [each for name, each in sys.modules.items() if name.startswith("jcoexp.")]:
        for name, each in vars(module).items():
            if isinstance(each, JITTED):
                patches.append(patch.object(module, name, counted(each, "in", "there", np.ndarray)))
            elif each is find_patches:
                patches.append(patch.object(module, name, counted(each, "tree")))
    for each in patches:
        each.start()
    counted(work, "all")()
    patch.stopall()
    outside = 1 - tally["in"] / (tally["all"] - tally["tree"])
    return (
        f"{outside:.0%} of {tally['all'] - tally['tree']:.3g} s outside compiled code; "
        f"{tally['there'] / 1e6:,.0f} MB to the device, {tally['back'] / 1e6:,.0f} MB back"
    )
