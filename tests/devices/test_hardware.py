import os
import subprocess
import sys

import pytest

import jcoexp as jx
from jcoexp import hardware
from jcoexp.cli import main


def test_the_devices_are_listed(capsys):
    assert main(["devices"]) == 0
    assert "cpu:0" in capsys.readouterr().out


@pytest.mark.slow
def test_four_devices_pass_the_check():
    """They round differently from one, so this tests the limits that the manual states."""
    settings = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    command = [sys.executable, "-m", "jcoexp", "check"]
    heading, *lines = subprocess.check_output(command, env=settings, text=True).splitlines()
    assert heading.startswith("4 × ")
    assert [line.split()[-1] for line in lines] == ["ok"] * 5


def test_a_device_that_rounds_coarsely_fails_it(monkeypatch, capsys):
    scores, every = jx.pairs.scores, hardware.differences
    types = iter(["float32", "float16"])
    monkeypatch.setattr(jx.pairs, "scores", lambda *args: scores(*args).astype(next(types)))
    monkeypatch.setattr(hardware, "differences", lambda backend: [next(every(backend))])
    assert main(["check"]) == 1
    assert "DIFFERENT" in capsys.readouterr().out
