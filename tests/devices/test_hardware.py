import os
import subprocess
import sys

import pytest

import jcoexp as jx
from jcoexp import hardware
from jcoexp.cli import main
from jcoexp.devices import diagnosis


def test_the_devices_are_listed(capsys):
    assert main(["devices"]) == 0
    assert "cpu:0" in capsys.readouterr().out


@pytest.mark.slow
def test_four_devices_pass_the_check():
    """They round differently from one, so this tests the limits that the manual states."""
    settings = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    command = [sys.executable, "-m", "jcoexp", "check"]
    printed = subprocess.check_output(command, env=settings, text=True)
    assert printed.startswith("4 × ")
    assert printed.count("| ok |") == 4


def test_a_device_that_rounds_coarsely_fails_it(monkeypatch, capsys):
    scores, every = jx.pairs.scores, hardware.differences
    types = iter(["float32", "float16"])
    monkeypatch.setattr(jx.pairs, "scores", lambda *args: scores(*args).astype(next(types)))
    monkeypatch.setattr(hardware, "differences", lambda backend: [next(every(backend))])
    assert main(["check"]) == 1
    assert "DIFFERENT" in capsys.readouterr().out


def test_the_benchmark_times_both_defaults(monkeypatch, capsys):
    fitted, cssn = [], jx.tl.cssn
    monkeypatch.setattr(hardware, "differences", lambda options: [])
    monkeypatch.setattr(jx.tl, "cssn", lambda a, **k: cssn(a, method="paper", **k), raising=False)
    monkeypatch.setattr(jx.tl, "sclm", lambda a, **k: fitted.append(a.shape), raising=False)
    assert main(["check", "--benchmark", "--scale", "0.001"]) == 0
    assert "| CSSN with degrees, 1,000 × 300 × 20 types | " in capsys.readouterr().out
    assert fitted == [(100, 2000)] * 2


@pytest.mark.parametrize(
    ("card", "settings", "cause"),
    [
        ("Tesla V100, 580.65, 7.0", {}, "'cuda12' extra"),
        ("H100, 550.54.14, 9.0", {}, "'cuda12' extra"),
        ("H100, 470.1, 9.0", {}, "at least driver 525"),
        ("H100, 580.65, 9.0", {}, "'cuda' extra"),
        ("H100, 580.65, 9.0", {"JAX_PLATFORMS": "cpu"}, "JAX_PLATFORMS=cpu"),
        ("H100, 580.65, 9.0", {"CUDA_VISIBLE_DEVICES": ""}, "hides it"),
    ],
)
def test_a_gpu_that_jax_cannot_use_is_explained(card, settings, cause, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{card}'\n")
    (tmp_path / "nvidia-smi").chmod(0o700)
    monkeypatch.setattr(os, "environ", settings | {"PATH": str(tmp_path)})
    monkeypatch.setattr(diagnosis, "distributions", list)
    assert cause in diagnosis.why_no_gpu()
