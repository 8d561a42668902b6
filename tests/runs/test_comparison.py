"""Comparisons within datasets and seeds, and a folder that several calls fill."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jcoexp as jx
from jcoexp.cli import main

TOY = """
import os, signal, time
import anndata as ad, numpy as np
import jcoexp as jx

def data(*, level: float = 0, seed: int = 0):
    return ad.AnnData(np.full((2, 2), level + np.random.default_rng(seed).normal()))

def method(adata, *, gain: float = 0, kind: str = "a", pause: float = 0):
    if os.environ.get("KILL_AFTER") == str(len(os.listdir(os.environ.get("TRIALS", ".")))):
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(pause)
    return float(adata.X[0, 0] * (1 + gain / 100) - (gain - 3) ** 2 - (kind != "a"))

@jx.metrics.metric(higher_is_better=True)
def score(outcome):
    return outcome.returned

@jx.metrics.metric(higher_is_better=True)
def process(outcome):
    return os.getpid()
"""
BASE = "metrics = 'toy:score'\nkeep_result = false\ndata.simulator = 'toy:data'\nmethod.name = 'toy:method'\n"
BLOCKS = "seeds = [0, 1, 2]\nsweep.data.level = [0, 50]\nsweep.method.gain = [1, 3]\n"
SEARCH = "seeds = [0, 1]\n[sweep]\nsearch = 'tpe'\ntrials = 20\n'method.gain' = {min = -10.0, max = 10.0}\n'method.kind' = ['a', 'b']"


@pytest.fixture
def toy(config):
    return lambda text="", code=TOY: config(BASE + text, toy=code)


def test_settings_are_compared_within_datasets_and_seeds(toy):
    results = jx.run(toy(BLOCKS), "out")
    assert results.best["method.gain"] == 3
    assert "data.level" not in results.best
    assert results.summary.query("best")["data.level"].tolist() == [0, 50]

    table = (
        jx.compare("out", "method.gain=1").set_index(["metric", "dataset", "setting"]).loc["score"]
    )
    scores = results.table.pivot(
        index=["data.level", "seed"], columns="method.gain", values="score"
    )
    paired = stats.ttest_rel(scores.loc[50][3], scores.loc[50][1]).confidence_interval()
    np.testing.assert_allclose(
        table.loc[("level=50", "gain=3"), ["lower", "upper"]].astype(float), paired
    )
    means = scores.groupby("data.level").mean()
    overall = table.loc[("all datasets", "gain=3")]
    assert overall["upper"] == pytest.approx(
        stats.ttest_rel(means[3], means[1]).confidence_interval().high
    )
    assert (overall["rank"], overall["n"]) == (1, 2)
    with pytest.raises(jx.InputError, match="matches 0 settings"):
        jx.compare("out", "method.gain=2")


def test_every_format_keeps_names_as_text(toy):
    name = r"=a_b & <c>|$\d$"
    jx.run(toy(f"seeds = [0, 1]\nsweep.method.kind = ['a', '{name}']"), "out")
    outputs = [f"--output=table.{suffix}" for suffix in ("tex", "md", "csv", "png")]
    assert main(["compare", "out", "--reference", "method.kind=a", *outputs]) == 0
    assert (
        r"=a\_b \& \textless{}c\textgreater{}\textbar{}\$\textbackslash{}d\$ & "
        in Path("table.tex").read_text()
    )
    assert r"| =a_b \& \<c\>\|\$\\d\$ | " in Path("table.md").read_text("utf-8")
    assert f"'{name}" in Path("table.csv").read_text()
    table = jx.io.read_table("table.csv")
    assert table["difference"].tolist()[2] == pytest.approx(-1)
    points = jx.pl.comparison(table, metric="score", ax=jx.pl.panels(1)[1][0]).lines[0]
    assert points.get_xdata()[1] == pytest.approx(-1)
    assert main(["compare", "out", "-o", "out/results.csv"]) == 1


def test_seeds_that_change_nothing_are_no_replicates(config, tissue):
    jx.write(tissue, "configs/fixed.h5ad")
    results = jx.run(config("seeds = [0, 1, 2]\ndata.file = 'fixed.h5ad'"), "out")
    assert "±" not in str(results)
    assert "no replicates" in str(results)
    assert jx.compare(results, metrics="edge_error")["margin"].isna().all()


def test_likelihoods_of_different_values_rank_nothing(config):
    text = "metrics = 'held_out'\n[data]\nsimulator = 'modular_tissue'\nn_cells = 300\nn_genes = 20\nmean_count = 5\n"
    same = jx.run(config(f"{text}[sweep]\n'method.m_info' = [20, 70]"), "same")
    assert same.best["held_out"] == same.table["held_out"].max()
    results = jx.run(config(f"{text}[sweep]\n'method.normalize' = ['cpm', 'none']"), "out")
    assert results.best == {}
    assert "ranks nothing" in str(results)
    assert (
        jx.compare("out", "method.normalize=cpm", metrics="held_out")[["rank", "difference"]]
        .isna()
        .all(axis=None)
    )


def test_calls_add_rows_and_edited_code_leaves_the_summary(toy):
    jx.run(toy("sweep.method.gain = [2, 3]"), "out")
    results = jx.run(toy("sweep.method.gain = [1, 2]"), "out")
    assert results.table["method.gain"].tolist() == [2, 3, 1]
    results = jx.run(toy("method.kind = 'b'"), "out")
    assert results.summary[["method.gain", "method.kind"]].to_numpy().tolist()[2:] == [
        [1, "a"],
        [0, "b"],
    ]
    results = jx.run(toy("sweep.method.gain = [2]", TOY.replace("- 3", "- 4")), "out")
    assert results.table["status"].tolist() == ["stale"] * 4 + ["finished"]
    assert results.summary["method.gain"].tolist() == [2]
    assert results.failed.empty


def test_changed_data_leave_the_summary(toy):
    for value, gain in ((1.0, 1), (5.0, 3)):
        ad.AnnData(np.full((2, 2), value)).write_h5ad("configs/own.h5ad")
        results = jx.run(toy(), "out", {"data": {"file": "configs/own.h5ad"}, "method.gain": gain})
    assert results.table["status"].tolist() == ["stale", "finished"]
    assert results.best["score"] == pytest.approx(5.15)


def test_a_killed_search_has_a_report_and_resumes_from_its_folder(toy):
    path, settings = toy(SEARCH), os.environ | {"KILL_AFTER": "26", "TRIALS": "out/trials"}
    command = [sys.executable, "-m", "jcoexp", "run", path, "-o", "out"]
    assert subprocess.run(command, env=settings).returncode == -signal.SIGKILL
    assert "The run is unfinished" in jx.report("out").read_text("utf-8")
    assert main(["run", "out"]) == 0
    resumed, whole = jx.runs.Results.open("out"), jx.run(path, "whole")
    columns = ["trial", "seed", "method.gain", "method.kind", "score"]
    assert resumed.table[columns].equals(whole.table[columns])
    assert len(whole.table) == 40
    early, late = np.split(np.abs(whole.summary["method.gain"].to_numpy() - 3), 2)
    assert np.median(late) < np.median(early)

    longer = jx.run("out", overrides={"sweep.trials": 22}).table
    assert longer["trial"][:40].equals(whole.table["trial"])
    assert len(longer) == 44


@pytest.mark.slow
def test_jobs_share_the_trials(toy):
    path = toy(f"sweep.method.gain = {list(range(24))}")
    changes = {"metrics": ["toy:score", "toy:process"], "method.pause": 0.6}
    table = jx.run(path, "two", changes, jobs=2).table
    assert table["score"].equals(jx.run(path, "one").table["score"])
    assert table["process"].nunique() == 2
    with pytest.raises(jx.InputError, match="import path"):
        jx.run(path, "three", {"method": {"name": lambda adata, *, gain=0: 1}}, jobs=2)


def test_a_folder_of_release_0_1_0_is_still_compared(toy):
    results = jx.run(toy(BLOCKS), "out")
    record = json.loads(Path("out/run.json").read_text())
    kept = {key: record[key] for key in ("kind", "format_version", "swept", "metrics", "config")}
    Path("out/run.json").write_text(json.dumps(kept))
    results.table.drop(columns="data_hash").to_csv("out/results.csv", index=False)
    pd.testing.assert_frame_equal(*(jx.compare(each, metrics="score") for each in ("out", results)))
    with pytest.raises(jx.InputError, match="Run that config again"):
        jx.run("out")


def test_a_metric_without_its_truth_may_be_left_empty(toy):
    path = toy("require_truth = false")
    results = jx.run(path, "out", {"metrics": ["toy:score", "ari"]})
    assert results.failed.empty
    assert results.table["ari"].isna().all()
