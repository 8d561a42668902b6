"""A table of a config as a validated call, and what identifies that call on any machine."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath
from typing import Any

from jcoexp.errors import InputError
from jcoexp.options import Part
from jcoexp.options.parts import find, options_of
from jcoexp.runs.documents import Table, plain, rooted

INCIDENTAL = ("device", "memory_gb", "progress", "checkpoint", "backed")
"""Options that change how a result is reached, and not the result."""


@dataclass(frozen=True)
class Call:
    """A part, and those of its options that were stated."""

    part: Part
    given: Table

    @classmethod
    def of(
        cls,
        spec: Any,
        built_in: Mapping[str, Callable[..., Any]],
        path: str,
        offered: Table | None = None,
        n_arguments: int | None = None,
    ) -> "Call":
        """Validate ``spec``. It gets those ``offered`` options that it takes and does not state."""
        table = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
        name = plain(table.pop("name"))
        function = name if callable(name) else find(str(name), built_in, path)
        fields = options_of(function, n_arguments).model_fields
        given = {key: value for key, value in (offered or {}).items() if key in fields}
        for key, value in table.items():
            is_path = key in fields and "Path" in str(fields[key].annotation)
            given[key] = rooted(value) if is_path and not _is_inline(value) else plain(value)
        part = Part.resolve({"name": name, **given}, built_in, path, n_arguments)
        stated = given.keys() | getattr(name, "keywords", {}).keys()  # a partial's too
        return cls(part, {key: part.options[key] for key in stated})

    def __call__(self, *args: Any, **more: Any) -> Any:
        return self.part.function(*args, **self.given, **more)

    def resolved(self) -> Table:
        """The name and every option, with defaults filled in."""
        return {"name": self.part.name, **self.part.options}


def _is_inline(value: Any) -> bool:
    """Whether this is a table of lists, such as gene sets, stated in place of their file."""
    return isinstance(value, Mapping) and all(isinstance(each, list) for each in value.values())


def identity(value: Any) -> Any:
    """``value`` with each path replaced by a hash of its contents, and nothing incidental."""
    if isinstance(value, Mapping):
        return {str(k): identity(v) for k, v in value.items() if k not in INCIDENTAL}
    if isinstance(value, list | tuple):
        return [identity(each) for each in value]
    if isinstance(value, PurePath):
        return _contents(Path(value))
    if callable(value):
        part = Part.resolve(value, {}, "")
        return [part.name, identity(part.options), part.source()]
    return value.tolist() if hasattr(value, "tolist") else value


def _contents(path: Path) -> Any:
    if not path.exists():
        raise InputError(f"{path} does not exist. A path is relative to the config that states it.")
    if path.is_dir():
        return {entry.name: _contents(entry) for entry in path.iterdir() if entry.name[0] != "."}
    status = path.stat()
    return _digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def _digest(file: Path, *state: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
