"""Gene co-expression in JAX: a network for every cell (CSSN) and consensus modules (scLM)."""

from typing import TYPE_CHECKING

import lazy_loader

from jcoexp.errors import InputError

if TYPE_CHECKING:
    from jcoexp import (
        baselines,
        cssn,
        datasets,
        devices,
        get,
        io,
        metrics,
        options,
        pairs,
        pl,
        pp,
        runs,
        sclm,
        simulate,
        tl,
    )
    from jcoexp.io import read, write
    from jcoexp.runs import compare, run
    from jcoexp.runs.reports import report

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "baselines",
    "compare",
    "cssn",
    "datasets",
    "devices",
    "get",
    "io",
    "metrics",
    "options",
    "pairs",
    "pl",
    "pp",
    "read",
    "report",
    "run",
    "runs",
    "sclm",
    "simulate",
    "tl",
    "write",
]

_FUNCTIONS = {"io": ["read", "write"], "runs": ["run", "compare"], "runs.reports": ["report"]}
_PACKAGES = set(__all__).difference(["InputError"], *_FUNCTIONS.values())
if not TYPE_CHECKING:  # so that ``import jcoexp`` loads neither JAX nor anndata
    __getattr__, __dir__, _ = lazy_loader.attach(__name__, _PACKAGES, _FUNCTIONS)
