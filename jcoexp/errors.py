"""The error raised for anything that the caller can fix, and the phrases it is built from."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any

LAZY = "Open its file with jx.read(path, backed=True), which streams, or call adata.to_memory()."


class InputError(ValueError):
    """Data or options that cannot be used. The message names the cause and the remedy."""


def require_extra(module: str, extra: str, purpose: str) -> Any:
    """A library that only one of jcoexp's extras installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module.partition('.')[0]}. Install jcoexp with its {extra!r} extra: "
            f'pip install ".[{extra}]" in the checkout.'
        ) from error


def listing(names: Iterable[object], most: int = 5) -> str:
    """The first few names, quoted, and how many more there are."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest if quoted else "nothing"


def suggestion(name: object, valid: Iterable[object]) -> str:
    """A sentence that offers the valid name nearest to ``name``; empty if none is near."""
    known = {str(each).casefold(): str(each) for each in valid}
    nearest = get_close_matches(str(name).casefold(), known, n=1)
    return f" Did you mean {known[nearest[0]]!r}?" if nearest else ""
