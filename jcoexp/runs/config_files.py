"""Config files as nested tables: reading, extending and overriding them."""

import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from jcoexp.errors import InputError
from jcoexp.options.text import from_text

Table = dict[str, Any]

SOURCES = ("file", "dataset", "simulator")
SELECTORS = ("name", *SOURCES)
"""The keys that say what a table is. Its other keys are the options of that thing."""


class Stated(str):
    """Text that remembers the folder of the file that stated it, in case it is a path."""

    folder: Path


def load(path: str | os.PathLike[str], below: tuple[Path, ...] = ()) -> tuple[Table, list[Path]]:
    """A config merged over those that it extends, and the folders of all of them."""
    file = Path(path).expanduser().resolve()
    if file in below:
        raise InputError(f"{file} extends itself. Remove one of the extends keys.")
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"The config {file} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{file} is not TOML in UTF-8: {error}.") from error
    return parse(table, file.parent, (*below, file))


def parse(table: Table, folder: Path, below: tuple[Path, ...] = ()) -> tuple[Table, list[Path]]:
    """`load`, for tables that are already read."""
    parent, table = table.pop("extends", None), stated(table, folder)
    if isinstance(table.get("sweep"), dict):
        table["sweep"] = dotted(table["sweep"])
    if parent is None:
        return table, [folder]
    if not isinstance(parent, str | Path):
        raise InputError(f"extends={parent!r} must be the path of one config.")
    base, folders = load(folder / Path(parent).expanduser(), below)
    return merged(base, table), [folder, *folders]


def stated(value: Any, folder: Path | Callable[[str], Path]) -> Any:
    """``value``, with each text marked as coming from ``folder``, which may depend on the text."""

    def mark(text: str) -> Stated:
        marked = Stated(text)
        marked.folder = folder(text) if callable(folder) else folder
        return marked

    return _on_text(value, mark)


def plain(value: Any) -> Any:
    """``value`` with ordinary text."""
    return _on_text(value, str)


def rooted(value: Any) -> Any:
    """``value`` with its text as paths, each relative to the file that stated it."""
    return _on_text(
        value, lambda text: getattr(text, "folder", Path.cwd()) / Path(text).expanduser()
    )


def merged(base: Table, changes: Table) -> Table:
    """Tables merge key by key, but a table that selects something else starts afresh.

    A key that ``changes`` fixes is no longer swept, unless ``changes`` sweeps it too.
    """
    if any(_selects_anew(base, key, value) for key, value in changes.items()):
        return changes
    result = dict(base)
    if isinstance(base.get("sweep"), dict):
        result["sweep"] = {k: v for k, v in base["sweep"].items() if not _fixes(changes, k)}
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else value
    return result


def overridden(table: Table, overrides: Mapping[str, Any] | Iterable[str]) -> Table:
    """``table`` after ``key=value`` texts, or a mapping of dotted keys. Paths are from here."""
    if isinstance(overrides, str):
        overrides = [overrides]
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_assignment, overrides)
    for key, value in pairs:
        value, sweep = stated(value, Path.cwd()), sweep_of(table)
        if key == "sweep" and isinstance(value, dict):
            table = table | {"sweep": dotted(value)}
        elif key.startswith("sweep."):
            table = table | {"sweep": sweep | {key.removeprefix("sweep."): value}}
        else:
            swept = {
                k: _each_with_key(v, key.removeprefix(f"{k}."), value)
                if key.startswith(f"{k}.")
                else v
                for k, v in sweep.items()
                if not f"{k}.".startswith(f"{key}.")
            }
            table = with_key(table, key, value) | {"sweep": swept}
    return table


def with_key(table: Any, key: str, value: Any) -> Any:
    """A copy of ``table`` with one dotted key merged in. A number picks an entry of a list."""
    first, _, rest = key.partition(".")
    if isinstance(table, list) and first.isdecimal() and int(first) < len(table):
        entries, index = list(table), int(first)
        entries[index] = with_key(table[index], rest, value) if rest else value
        return entries
    if isinstance(table, str) or callable(table):  # a part that was given by its name alone
        table = {"name": table}
    if not isinstance(table, dict):
        raise InputError(f"{key!r} cannot be set inside {table!r}, which is no table.")
    if rest:
        return table | {first: with_key(table.get(first, {}), rest, value)}
    return merged(table, {first: value}) if first != "name" else table | {first: value}


def sweep_of(table: Table) -> Table:
    """A config's sweep, which may be empty."""
    if not isinstance(sweep := table.get("sweep", {}), dict):
        raise InputError("sweep must be a table of dotted keys and their values.")
    return sweep


def dotted(sweep: Table, prefix: str = "") -> Table:
    """A sweep by dotted keys, however it was nested. A table with a ``min`` or ``max`` is a range."""
    flat: Table = {}
    for key, value in sweep.items():
        nested = isinstance(value, dict) and not value.keys() & {"min", "max"}
        flat |= dotted(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def _each_with_key(tables: Any, key: str, value: Any) -> Any:
    return [with_key(table, key, value) for table in tables] if isinstance(tables, list) else tables


def _selects_anew(table: Table, key: str, value: Any) -> bool:
    if key not in SELECTORS or not table.keys() & SELECTORS:
        return False
    return key not in table or (key != "file" and table[key] != value)


def _fixes(table: Any, key: str) -> bool:
    first, _, rest = key.partition(".")
    return isinstance(table, dict) and first in table and (not rest or _fixes(table[first], rest))


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise InputError(f"The override {text!r} must be key=value, as in method.threshold=0.2.")
    return key.strip(), from_text(value.strip())


def _on_text(value: Any, change: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _on_text(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [_on_text(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
