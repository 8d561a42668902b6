"""What no output may replace: write-protected files, and anything else that a zarr store holds."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from jcoexp.errors import InputError, listing

ZARR_NODES = (".zgroup", ".zarray", "zarr.json")
ZARR_METADATA = (*ZARR_NODES, ".zattrs", ".zmetadata")
ANNDATA_SLOTS = ("X", "layers", "obs", "obsm", "obsp", "raw", "uns", "var", "varm", "varp")
CHUNK = re.compile(r"(c|\d+)(\.\d+)*")
DESKTOP_FILES = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini")


def require_replaceable(path: str | os.PathLike[str]) -> None:
    """Refuse an output that is write-protected, or whose writing would harm a zarr store."""
    target = Path(path).expanduser().resolve()
    if stores := [folder for folder in target.parents if is_zarr_node(folder)]:
        raise InputError(
            f"The output {path} is inside the zarr store {stores[-1]}. Name a place outside it."
        )
    if is_zarr_node(target) and (foreign := sorted(_foreign(target, top=True))):
        names = listing(each.relative_to(target).as_posix() for each in foreign)
        raise InputError(
            f"The output {path} holds {names}, which is no part of an AnnData and would be lost. "
            "Move it out of the store, or name another output."
        )
    for each in (target, *target.rglob("*")) if target.is_dir() else (target,):
        if _is_protected(each):
            raise InputError(
                f"The output {each} is write-protected. Name another, or make it writable."
            )


def is_zarr_node(folder: Path) -> bool:
    """Whether this is a zarr group or array."""
    return any(os.path.isfile(folder / name) for name in ZARR_NODES)  # noqa: PTH113, never raises


def _is_protected(path: Path) -> bool:
    """A rename needs no right to the file, and root has every right, so the mode decides too."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError, NotADirectoryError:
        return False
    return not (mode & stat.S_IWUSR and os.access(path, os.W_OK))


def _foreign(folder: Path, top: bool = False) -> Iterator[Path]:
    """The entries of a store that are neither metadata, nor chunks, nor elements of an AnnData."""
    for entry in folder.iterdir():
        if entry.name in ZARR_METADATA or DESKTOP_FILES.fullmatch(entry.name):
            continue
        if top and entry.name not in ANNDATA_SLOTS:
            yield entry
        elif entry.is_dir() and (is_zarr_node(entry) or CHUNK.fullmatch(entry.name)):
            yield from _foreign(entry)
        elif not CHUNK.fullmatch(entry.name):
            yield entry
