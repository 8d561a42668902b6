"""Writing that is all or nothing."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jcoexp.io.protection import require_replaceable


@contextmanager
def replacing(path: str | os.PathLike[str], *, discard: bool = False) -> Iterator[Path]:
    """Yield a path to write a file or folder at, which takes the place of ``path`` on success.

    After an error or a kill, whatever was at ``path`` is as it was. ``discard`` leaves it so in
    any case, for the processes of a job that are not its writer. A write-protected ``path``, or one
    inside a zarr store, is refused.
    """
    if not discard:
        require_replaceable(path)
    target = Path(path).expanduser().resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".jcoexp-", dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        yield draft
        if discard:
            return
        for file in draft.rglob("*") if draft.is_dir() else [draft]:
            if file.is_file():
                with file.open("r+b") as written:
                    os.fsync(written.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        if draft.is_dir() and target.is_dir():
            _swap(draft, target, Path(scratch, f"{target.name}.previous"))
        else:
            draft.replace(target)


def _swap(draft: Path, target: Path, aside: Path) -> None:
    """No rename replaces a folder. A kill between these two leaves the old one whole, aside."""
    target.rename(aside)
    try:
        draft.rename(target)
    except BaseException:
        aside.rename(target)
        raise
