"""A folder in which unfinished fits are kept."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from jcoexp.devices import processes
from jcoexp.io.atomic import replacing


class CheckpointFolder:
    """Files of plain arrays, named by what was being fitted, so no other fit can pick them up."""

    def __init__(self, folder: str | os.PathLike[str], *identity: Any) -> None:
        digest = hashlib.sha256()
        for part in identity:
            digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        self._folder, self._prefix = Path(folder).expanduser(), digest.hexdigest()[:16]

    def load(self, name: str) -> dict[str, np.ndarray] | None:
        if not self._path(name).exists():
            return None
        with np.load(self._path(name)) as saved:
            return dict(saved)

    def save(self, name: str, arrays: dict[str, Any]) -> None:
        if processes.is_writer():
            with replacing(self._path(name)) as draft:
                np.savez(draft, **arrays)

    def _path(self, name: str) -> Path:
        return self._folder / f"sclm-{self._prefix}-{name}.npz"
