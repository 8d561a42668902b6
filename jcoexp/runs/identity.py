"""What identifies some calls on any machine: their code, their options and the files they read."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jcoexp.errors import InputError
from jcoexp.io.fingerprint import fingerprint
from jcoexp.io.input_files import contents
from jcoexp.options import Part

Hashes = dict[Path, dict[str, str]]

HARDWARE = ("device", "memory_gb", "progress")
STORAGE = ("checkpoint", "backed")
"""Options that change how a result is reached, and not the result."""


@dataclass(frozen=True)
class Identity:
    """A hash, and the files that went into it."""

    digest: str | None
    """None if something cannot be hashed."""
    inputs: Hashes
    """The paths that options state."""
    mentioned: Hashes
    """The data files that a user's code names, to read or perhaps to write."""

    @classmethod
    def from_parts(cls, parts: Iterable[Part], *settings: Any) -> "Identity":
        inputs: Hashes = {}
        hashed = [replace(part, options=_decisive(part, inputs)) for part in parts]
        found = fingerprint([hashed, _by_contents(settings, inputs)])
        return cls(found.digest, inputs, found.files)

    def require_unchanged(self) -> None:
        """Raise if an input is no longer what was hashed."""
        if paths := changed(self.inputs):
            raise InputError(f"{paths[0]} changed during the run. Run the config again.")


def changed(hashes: Hashes) -> list[Path]:
    """The paths whose contents are no longer these."""
    return [path for path, earlier in hashes.items() if contents(path) != earlier]


def _decisive(part: Part, inputs: Hashes) -> dict[str, Any]:
    """The options that decide a part's result. A user's ``checkpoint`` may be a model's weights."""
    built_in = part.name == part.short_name
    options = {k: v for k, v in sorted(part.options.items()) if k not in HARDWARE}
    storage = {key: options.pop(key) for key in STORAGE if key in options}
    return _by_contents(options, inputs) | ({} if built_in else storage)


def _by_contents(value: Any, inputs: Hashes) -> Any:
    """``value`` with each path replaced by hashes of its files, which are added to ``inputs``."""
    if type(value) is dict:
        return {key: _by_contents(each, inputs) for key, each in value.items()}
    if type(value) in (list, tuple):
        return [*(_by_contents(each, inputs) for each in value), *_dataset_names(value)]
    if not isinstance(value, Path):
        return value
    if not value.exists():
        raise InputError(
            f"{value} does not exist. A path is relative to the config that states it."
        )
    inputs[value] = contents(value)
    # Split, so that the names are not taken for those of files in the working folder.
    files = [(*name.split("."), digest) for name, digest in inputs[value].items()]
    return files, value.suffix if value.is_file() else ""


def _dataset_names(values: Any) -> list[list[str]]:
    """Several files are told apart by name, which thus becomes part of the data."""
    paths = [each.absolute() for each in values if isinstance(each, Path)]
    if len(paths) < 2:
        return []
    common = os.path.commonpath(paths) if len({path.anchor for path in paths}) == 1 else ""
    return [path.as_posix()[len(common) :].split(".") for path in paths]
