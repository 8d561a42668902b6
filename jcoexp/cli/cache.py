"""A private folder of compiled programs, so that a command compiles only on its first run."""

import os
import platform
import warnings
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

MAX_BYTES = 2**28


def use_compilation_cache() -> None:
    """Point JAX, which must not be imported yet, at the folder, unless the user chose another."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    # Machines that share a home folder need not share a processor.
    folder = user_cache_path("jcoexp") / f"compiled-{platform.node()}"
    with suppress(OSError):  # the cache only saves time
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(folder):
            _trim(folder)
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
            warnings.filterwarnings(
                "ignore", "Error (reading|writing) persistent compilation cache"
            )


def _is_private(folder: Path) -> bool:
    """Whoever can write in the folder, or put another in its place, can run code as the user."""
    if not hasattr(os, "getuid"):  # Windows, where a user's cache is their own
        return True
    own, parent = folder.lstat(), folder.parent.stat()
    others_write = own.st_mode & 0o077 or parent.st_mode & 0o002
    return own.st_uid == parent.st_uid == os.getuid() and not others_write


def _trim(folder: Path) -> None:
    """Keep the newest programs that fit. XLA has a subfolder of its choices of GPU kernels."""
    entries = [(entry.stat(), entry) for entry in folder.rglob("*") if entry.is_file()]
    total = 0
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        if (total := total + status.st_size) > MAX_BYTES:
            entry.unlink()
