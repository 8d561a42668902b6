import sys

import psutil
import pytest

import jcoexp as jx
from jcoexp.devices import memory

MB = 10**6
V1 = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file", 2**63 - 4096
V2 = "memory.max", "memory.current", "inactive_file", "max"


@pytest.mark.parametrize(
    ("files", "line", "system", "root"),
    [
        (V1, "4:cpu,memory:/job/step", "cgroup", "/"),
        (V2, "0::/job/step", "cgroup2", "/"),
        (V1, "4:memory:/docker/a/job/step", "cgroup", "/docker/a"),
    ],
)
def test_the_limit_of_an_enclosing_cgroup_counts(tmp_path, monkeypatch, files, line, system, root):
    limit, usage, cached, unlimited = files
    (step := tmp_path / "tree/job/step").mkdir(parents=True)
    (step / limit).write_text(f"{unlimited}\n")
    (step.parent / limit).write_text(f"{200 * MB}\n")
    (step.parent / usage).write_text(f"{150 * MB}\n")
    (step.parent / "memory.stat").write_text(f"anon 5\n{cached} {50 * MB}\n")
    (tmp_path / "cgroup").write_text(f"1:pids:/other\n{line}\n")
    (tmp_path / "mountinfo").write_text(f"4 3 0:3 {root} {tmp_path}/tree rw - {system} none rw\n")
    monkeypatch.setattr(memory, "PROC", tmp_path)
    memory.require_memory(79 * MB, "It", "")
    with pytest.raises(jx.InputError, match=r"0\.1 GB of memory is free under .*cgroup"):
        memory.require_memory(81 * MB, "It", "")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_ulimit_counts(monkeypatch):
    limit = psutil.Process().memory_info().vms + 200 * MB
    limits = {psutil.RLIMIT_AS: (limit, limit), psutil.RLIMIT_DATA: (psutil.RLIM_INFINITY,) * 2}
    monkeypatch.setattr(psutil.Process, "rlimit", lambda _, kind: limits[kind])
    memory.require_memory(MB, "It", "")
    with pytest.raises(jx.InputError, match="ulimit -v"):
        memory.require_memory(300 * MB, "It", "")
