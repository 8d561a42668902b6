import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jcoexp as jx
from jcoexp.cli import main

GRID = "seeds = [0, 1]\nsweep.method.threshold = [0.1, 0.3]\n"
MINE = """
import os, signal
import jcoexp as jx
from constants import SCALE

def method(adata, *, threshold: float = 0.1):
    if threshold == float(os.environ.get("FAIL_AT", -1)):
        adata.X[:] = 0
        raise ZeroDivisionError("as asked")
    jx.tl.cts(adata, threshold=threshold)

@jx.metrics.metric(higher_is_better=True)
def scaled(outcome, *, offset: float = 0):
    return SCALE * outcome.networks.threshold + offset

def hazard(adata):
    if os.environ.get("KILL_AT") == str(adata.uns["cts"]["threshold"]):
        os.kill(os.getpid(), signal.SIGKILL)
"""
USER = "metrics = ['edge_error', {name = 'mine:scaled', offset = 1}]\nmethod.name = 'mine:method'\n"


def test_a_sweep_matches_direct_calls(config):
    results = jx.run(config(f"metrics = ['edge_error', 'auc']\n{GRID}"), "out")
    errors = {}
    for row in pd.read_csv("out/results.csv").to_dict("records"):
        adata = jx.simulate.paper_tissue(n_cells=300, n_genes=20, n_types=3, seed=row["seed"])
        jx.tl.cssn(adata, method="paper", threshold=row["method.threshold"])
        error = jx.metrics.edge_error(jx.get.networks(adata), adata.obsm["true_edges"])
        assert row["edge_error"] == pytest.approx(error)
        errors.setdefault(row["method.threshold"], []).append(error)

    summary = results.summary.set_index("method.threshold")
    assert summary["edge_error_sd"][0.3] == pytest.approx(np.std(errors[0.3], ddof=1))
    assert results.best["method.threshold"] == min(errors, key=lambda key: sum(errors[key]))
    assert "±" in str(results)
    assert Path("out/summary.png").read_bytes().startswith(b"\x89PNG")

    folder = Path("out/trials", row["trial"])
    record = json.loads((folder / "trial.json").read_text())
    assert record["config"]["method"]["threshold"] == 0.3
    assert record["versions"]["jcoexp"] == jx.__version__
    assert record["run_seconds"] > 0
    assert (
        jx.get.networks(jx.read(folder / "result.h5ad"))
        .degree()
        .equals(jx.get.networks(adata).degree())
    )
    curve = pd.read_csv(folder / "roc.csv")
    assert np.trapezoid(curve["tpr"], curve["fpr"]) == pytest.approx(row["auc"], abs=1e-3)


def test_trials_of_one_shape_share_their_compilation(config, compilations):
    jx.run(config("metrics = ['edge_error', 'auc']"), "out")
    compilations.clear()
    path = config(f"metrics = ['edge_error', 'auc']\n{GRID}sweep.method.m_info = [9, 30]")
    assert len(jx.run(path, "grid").table) == 8
    assert not compilations


def test_a_failure_is_recorded_and_only_it_runs_again(config, monkeypatch, capsys):
    path = config(USER + GRID, mine=MINE, constants="SCALE = 10")
    monkeypatch.setenv("FAIL_AT", "0.1")
    assert main(["run", str(path), "-o", "out"]) == 1
    assert "2 of 4 trials failed" in capsys.readouterr().out
    before = pd.read_csv("out/results.csv")
    assert before["status"].tolist() == ["failed", "failed", "finished", "finished"]
    assert before["error"][0] == "ZeroDivisionError: as asked"

    monkeypatch.setenv("FAIL_AT", "0.3")  # these are finished, so they do not run
    assert main(["run", str(path), "-o", "out", "--set", "device=cpu"]) == 0
    assert pd.read_csv("out/results.csv")["scaled"].tolist() == [2, 2, 4, 4]
    monkeypatch.delenv("FAIL_AT")
    fresh = jx.run(path, "fresh").table  # the failing trials had zeroed their own copy of the data
    assert fresh["edge_error"][2:].tolist() == pytest.approx(before["edge_error"][2:].tolist())


def test_edited_code_runs_again(config):
    assert jx.run(config(USER, mine=MINE, constants="SCALE = 10"), "out").best["scaled"] == 2
    assert jx.run(config(USER, constants="SCALE = 20"), "out").best["scaled"] == 3
    assert (
        jx.run(config(USER, mine=MINE.replace("+ offset", "- offset")), "out").best["scaled"] == 1
    )
    with pytest.raises(jx.InputError, match=r"metrics\.1\.offset='x'"):
        jx.run(config(USER), "out", {"metrics.1.offset": "x"})


def test_a_killed_sweep_resumes_to_the_same_numbers(config, monkeypatch):
    path = config(f"analysis = 'mine:hazard'\n{USER}{GRID}", mine=MINE, constants="SCALE = 10")
    with monkeypatch.context() as patch:
        patch.setenv("KILL_AT", "0.3")
        command = [sys.executable, "-m", "jcoexp", "run", path, "-o", "out"]
        assert subprocess.run(command).returncode == -signal.SIGKILL
    assert len(list(Path("out/trials").glob("[!.]*"))) == 1
    resumed, whole = (
        jx.run(path, name).table.filter(regex="^(?!.*seconds)") for name in ("out", "whole")
    )
    assert resumed.equals(whole)


@pytest.mark.slow
def test_jobs_give_the_same_numbers(config):
    path = config(USER + GRID, mine=MINE, constants="SCALE = 10")
    jobs = jx.run(path, "jobs", {"slurm.cluster": "local", "slurm.jobs": 2})
    assert jobs.table["edge_error"].equals(jx.run(path, "here").table["edge_error"])
    assert len(list(Path("jobs/slurm").glob("*_result.pkl"))) == 2


def test_analyses_and_figures_are_saved(config):
    steps = "analysis = {name = 'hubs', n_genes = 3}\nfigure = {name = 'degree', gene = 'gene2', save_as = 'map'}"
    folder = Path("out/trials", jx.run(config(steps), "out").table["trial"][0])
    expected = jx.tl.hubs(jx.read(folder / "result.h5ad"), n_genes=3)
    assert pd.read_csv(folder / "hubs.csv")["gene"].tolist() == expected["gene"].tolist()
    assert (folder / "map.png").is_file()


def test_a_result_that_came_with_the_data_is_not_scored(config, tissue):
    jx.tl.cssn(tissue, method="paper")
    jx.write(tissue, "configs/old.h5ad")
    results = jx.run(
        config("data.file = 'old.h5ad'"), "out", {"method": {"name": lambda adata: None}}
    )
    assert "gave none" in results.failed["error"][0]


def test_a_method_may_return_labels(config):
    tables = {
        "data": {"simulator": "abundance_cohort", "n_genes": 30},
        "method": lambda adata: np.arange(30) // 10,
        "metrics": ["ari", "n_modules", "dunn"],
    }
    best = jx.run(tables, "out").best
    assert (best["ari"], best["n_modules"]) == (1, 3)
    assert 0 < best["dunn"] < 2


def test_someone_elses_files_are_left_alone(config):
    Path("results.csv").write_text("mine")
    with pytest.raises(jx.InputError, match="no run of jcoexp wrote"):
        jx.run(config(), ".")
    assert Path("results.csv").read_text() == "mine"
