"""The files that reading a path may open, and hashes of their contents."""

import hashlib
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from jcoexp.io.protection import ZARR_METADATA

LOGS = (".log", ".out", ".err", ".pyc")
RUN_FILES = ("run.json", "results.csv", "summary.csv", "summary.png", "trials")


def input_files(path: Path) -> list[Path]:
    """A file or all of a folder, and the tables beside it that are read with its matrix."""
    from jcoexp.io.readers.instruments import companions

    path = Path(os.path.normpath(path.expanduser().absolute()))
    return sorted({file for each in (path, *companions(path)) for file in _files(each)})


def contents(path: Path) -> dict[str, str]:
    """The hash of each of the `input_files`, by its place relative to ``path``."""
    return {Path(os.path.relpath(f, path)).as_posix(): _digest(f) for f in input_files(path)}


def is_run_folder(folder: Path) -> bool:
    """Whether ``jx.run`` has written here."""
    mark = folder / "run.json"
    return mark.is_file() and b'"jcoexp_run"' in mark.read_bytes()


def _files(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed. Hidden files, logs and the results of runs are no input."""
    if path.is_file():
        yield path
    elif path.is_dir() and (real := path.resolve()) not in above:
        results = (*RUN_FILES, "slurm", "report.html") if is_run_folder(path) else ()
        for entry in path.iterdir():
            hidden = entry.name.startswith(".") and entry.name not in ZARR_METADATA
            if not (hidden or entry.suffix in LOGS or entry.name in results):
                yield from _files(entry, (*above, real))


def _digest(file: Path) -> str:
    try:
        status = file.stat()
        return _read(file, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except FileNotFoundError, PermissionError:  # no reader can open it either
        return "unreadable"


@cache
def _read(file: Path, *state: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
