"""Refusing what the host's memory cannot hold, before it is allocated."""

import psutil

from jcoexp.errors import InputError


def require_memory(n_bytes: int, subject: str, remedy: str) -> None:
    """Raise if ``subject`` would take more than four fifths of the memory that is free."""
    free = psutil.virtual_memory().available
    if n_bytes > 0.8 * free:
        raise InputError(
            f"{subject} would take {n_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB of memory is "
            f"free. {remedy}"
        )
