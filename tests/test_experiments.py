"""The benchmark misses nothing public, and its harness and baseline work."""

import re
from importlib import import_module
from pathlib import Path

import pytest

import jcoexp as jx
from jcoexp.cli.commands import app


@pytest.fixture
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "experiments")
    return lambda name: import_module(f"benchmarks.{name}")


def test_every_function_and_command_is_timed(benchmarks):
    cases = [*benchmarks("features").cases(), *benchmarks("headlines").cases()]
    text = "\n".join(case.code + case.setup for case in cases)
    public = {
        f"jx.{module}.{name}("
        for module in ("tl", "get", "pp", "pl", "simulate", "io", "metrics")
        for name in getattr(jx, module).__all__
        if name.islower() and name not in {"panels", "metric", "replacing", "check_output"}
    }
    public = {re.sub(r"io\.(read|write)\(", r"\1(", name) for name in public} | {"jx.run("}
    public |= {f"jcoexp {name}" for name in app if not name.startswith("-")}
    assert {name for name in public if name not in text} == set()


def test_a_case_is_timed_and_a_failure_is_shown(benchmarks, tmp_path):
    harness = benchmarks("measure")
    row = harness.measure(harness.Case("", "result = sum(range(10))"), tmp_path, None)
    assert re.fullmatch(r"(\| [\d.e-]+ ){4}\| 45 \|", harness.line(row))
    assert "ZeroDivisionError" in harness.measure(harness.Case("", "1 / 0"), tmp_path, None)[-1]


def test_the_baseline_computes_the_same_degrees(benchmarks, tissue):
    jx.tl.cssn(tissue, method="paper")
    ours = jx.get.networks(tissue).degree().to_numpy()
    assert (benchmarks("numpy_loop").degrees(tissue) != ours).mean() < 1e-3
