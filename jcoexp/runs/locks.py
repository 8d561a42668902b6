"""One config at a time in a folder. The system frees a lock when its process ends, however it does."""

import errno
import logging
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from jcoexp.errors import InputError

log = logging.getLogger("jcoexp")

LOCKS = ".locks"
BUSY = (errno.EACCES, errno.EAGAIN)


@contextmanager
def running(output: Path, config: str) -> Iterator[None]:
    """Hold ``output`` for the config that has this hash. Its other workers may hold it too."""
    own = output / LOCKS / f"{config}-{uuid.uuid4().hex}.run"
    with ExitStack() as stack:
        with exclusive(output):
            for other in own.parent.glob("*.run"):
                if _is_held(other) and not other.name.startswith(f"{config}-"):
                    raise InputError(
                        f"Another config is running in {output}. Wait for it to end, or name "
                        "another folder."
                    )
            stack.callback(_remove, own)
            file = stack.enter_context(own.open("ab"))
            if _lock(file) is None:
                log.warning(f"{output} cannot be locked. Run no other config in it meanwhile.")
        yield


@contextmanager
def exclusive(output: Path) -> Iterator[None]:
    """Take turns with the folder's other workers, for a moment."""
    (output / LOCKS).mkdir(parents=True, exist_ok=True)
    with (output / LOCKS / "turn").open("ab") as file:
        while _lock(file) is False:
            time.sleep(0.02)
        yield


type Claim = Callable[[str], AbstractContextManager[bool]]
"""Given a trial's name, holds it and says whether this process is to run it."""


def alone(name: str) -> AbstractContextManager[bool]:
    """The `Claim` of a process that shares its trials with no other."""
    return nullcontext(True)


@contextmanager
def claimed(claims: Path, name: str, *, wait: bool) -> Iterator[bool]:
    """True unless another job has run the trial or, without ``wait``, is running it."""
    with (claims / name).open("ab") as file:
        while (busy := _lock(file) is False) and wait:
            time.sleep(0.02)
        own = not busy and not (claims / name).stat().st_size
        yield own
        if own:
            file.write(b"done")


def _is_held(path: Path) -> bool:
    """Whether a live process holds this file. One that a killed run left is removed."""
    with path.open("ab") as file:
        if _lock(file) is False:
            return True
    _remove(path)
    return False


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _lock(file: BinaryIO) -> bool | None:
    """Lock a file until it is closed: False if it is taken, None if its file system has no locks."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return False if error.errno in BUSY else None
    return True
