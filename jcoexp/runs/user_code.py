"""Importing the modules that sit beside a config."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def importable(folders: list[Path]) -> Iterator[None]:
    """Let modules in ``folders`` be imported as they now stand on disk, and then forget them.

    A module that was imported before an edit would otherwise run under the hash of its new text.
    """
    earlier, caching = _remove_modules(folders), sys.dont_write_bytecode
    entries = [str(folder) for folder in folders]
    sys.path[:0] = entries
    sys.dont_write_bytecode = True  # cached bytecode misses an edit made within the same second
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = caching
        for entry in entries:
            sys.path.remove(entry)
        _remove_modules(folders)
        sys.modules.update(earlier)


def _remove_modules(folders: list[Path]) -> dict[str, Any]:
    local = {entry.stem: entry for folder in folders[::-1] for entry in folder.iterdir()}
    removed = {}
    for name, module in list(sys.modules.items()):
        entry = local.get(package := name.partition(".")[0])
        if entry is not None and package not in {"jcoexp", "__main__"}:
            file = Path(getattr(module, "__file__", None) or "/")
            if file.is_relative_to(entry.with_suffix("")) or file == entry.with_suffix(".py"):
                removed[name] = sys.modules.pop(name)
    return removed
