"""A folder in which unfinished fits are kept."""

import io
import logging
import os
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile

import jax
import numpy as np

from jcoexp.devices import processes
from jcoexp.io.atomic import replacing
from jcoexp.io.fingerprint import fingerprint

log = logging.getLogger("jcoexp")

# zipfile raises RuntimeError for a damaged flag, and NumPy TokenError for a damaged header.
DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    KeyError,
    RuntimeError,
    SyntaxError,
    BadZipFile,
    TokenError,
)


class CheckpointFolder:
    """Files of plain arrays, named by what was being fitted, so no other fit can pick them up."""

    def __init__(self, folder: str | os.PathLike[str], *identity: Any) -> None:
        self._folder, self._digest = Path(folder).expanduser(), fingerprint(identity).digest
        if self._digest is None:
            log.warning(
                "No checkpoint is kept, because a replaced part holds something that cannot be "
                "hashed, such as an open file, a generator or a lock."
            )

    def load(self, name: str) -> dict[str, np.ndarray] | None:
        """The arrays that were saved; None if there are none, or if their file is damaged.

        Every process gets the writer's, since the others may have a disk of their own.
        """
        arrays = self._read(name) if processes.is_writer() else None
        if jax.process_count() == 1:
            return arrays
        packed = io.BytesIO()
        if arrays:
            np.savez(packed, **arrays)  # type: ignore[arg-type]
        sent = processes.gathered(np.frombuffer(packed.getvalue(), np.uint8)).tobytes()
        return dict(np.load(io.BytesIO(sent))) if sent else None

    def _read(self, name: str) -> dict[str, np.ndarray] | None:
        if self._digest is None or not (path := self._path(name)).exists():
            return None
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
                arrays = dict(saved)
            if str(arrays.pop("checksum")) == _checksum(arrays):
                return arrays
        except DAMAGE:
            pass
        log.warning(f"The checkpoint {path} is damaged, so that fit starts again.")
        return None

    def save(self, name: str, arrays: dict[str, Any]) -> None:
        if self._digest is not None and processes.is_writer():
            with replacing(self._path(name)) as draft:
                np.savez(draft, **arrays, checksum=_checksum(arrays))

    def _path(self, name: str) -> Path:
        return self._folder / f"sclm-{self._digest:.16}-{name}.npz"


def _checksum(arrays: dict[str, Any]) -> str:
    return str(fingerprint({key: np.asarray(arrays[key]) for key in sorted(arrays)}).digest)
