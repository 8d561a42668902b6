"""Refusing what the host's memory cannot hold, before it is allocated."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from jcoexp.errors import InputError

PROC = Path("/proc/self")
CGROUP_FILES = {
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}
"""By file system: the limit, the usage, and the prefix of the statistics that count subgroups."""


def require_memory(n_bytes: int, subject: str, remedy: str) -> None:
    """Raise if ``subject`` would take more than four fifths of the memory that is free."""
    free, limit = min([(psutil.virtual_memory().available, ""), *_cgroups(), *_ulimits()])
    if n_bytes > 0.8 * free:
        raise InputError(
            f"{subject} would take {n_bytes / 1e9:,.1f} GB, and {max(free, 0) / 1e9:,.1f} GB of "
            f"memory is free{limit}. {remedy}"
        )


def _ulimits() -> Iterator[tuple[int, str]]:
    """What is left of the address space and of the data segment, where the system limits them."""
    if not hasattr(psutil, "RLIMIT_AS"):
        return
    process = psutil.Process()
    for kind, used, flag in ((psutil.RLIMIT_AS, "vms", "v"), (psutil.RLIMIT_DATA, "data", "d")):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield limit - getattr(process.memory_info(), used), f" under ulimit -{flag}"


def _cgroups() -> Iterator[tuple[int, str]]:
    """What is left in each control group that holds this process. Cached files can be evicted."""
    for folder, system in _cgroup_folders():
        limit, usage, prefix = CGROUP_FILES[system]
        if (most := _number(folder / limit)) is None:
            continue
        statistics = dict(line.partition(" ")[::2] for line in _lines(folder / "memory.stat"))
        cached = sum(int(statistics.get(f"{prefix}{k}_file", 0)) for k in ("active", "inactive"))
        used = max((_number(folder / usage) or 0) - cached, 0)
        yield most - used, " under the job's or container's limit (cgroup)"


def _cgroup_folders() -> Iterator[tuple[Path, str]]:
    """This process's groups and their ancestors: Slurm limits the job, and runs a task below it."""
    groups = {}
    for line in _lines(PROC / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _lines(PROC / "mountinfo"):
        mount, _, source = line.partition(" - ")
        if (system := source.partition(" ")[0]) in groups:
            root, point = mount.split()[3:5]
            # A container may be shown only its own group, as the top of the tree.
            group = groups[system]
            below = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
            yield from ((Path(point, each), system) for each in (below, *below.parents))


def _number(file: Path) -> int | None:
    """None if the file is absent, or says ``max``."""
    text = "".join(_lines(file))
    return int(text) if text.isdecimal() else None


def _lines(file: Path) -> list[str]:
    with suppress(OSError):
        return file.read_text(errors="replace").splitlines()
    return []
