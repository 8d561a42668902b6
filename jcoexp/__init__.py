"""Gene co-expression in JAX: a network for every cell (CSSN) and consensus modules (scLM)."""

from typing import TYPE_CHECKING, Any

from jcoexp.errors import InputError
from jcoexp.lazy import imported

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

_FUNCTIONS = {
    "read": "io",
    "write": "io",
    "run": "runs",
    "compare": "runs",
    "report": "runs.reports",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that ``import jcoexp`` loads neither JAX nor anndata."""
    if name in _FUNCTIONS:
        return getattr(imported(f"jcoexp.{_FUNCTIONS[name]}"), name)
    if name in __all__:
        return imported(f"jcoexp.{name}")
    raise AttributeError(f"module 'jcoexp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
