"""A finished trial stands in only for itself, and a folder for one config at a time."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anndata as ad
import numpy as np
import pytest

import jcoexp as jx
from jcoexp.runs import locks
from jcoexp.runs.plan import plan

pytestmark = pytest.mark.usefixtures("config")  # for its working folder


def tiny():
    return ad.AnnData(np.ones((3, 4)))


@jx.metrics.metric(higher_is_better=True)
def returned(outcome):
    return outcome.returned


def giving(value, held=None):
    return lambda adata: (value, held)[0]


def tables(method, **more):
    base = {"data": {"simulator": tiny}, "metrics": [returned], "keep_result": False}
    return base | {"method": method, "progress": False} | more


@pytest.fixture(autouse=True)
def _no_plot(monkeypatch):
    monkeypatch.setattr(jx.pl, "save", lambda *_: None)


def test_closures_are_told_apart_and_each_is_reused():
    first = jx.run(tables(giving(1)), "out").table
    both = jx.run(tables(giving(0), sweep={"method": [giving(1), giving(2)]}), "out")
    assert both.summary["returned"].tolist() == [1, 2]
    assert both.table["run_seconds"][0] == first["run_seconds"][0]


def test_what_cannot_be_hashed_is_never_reused(caplog):
    lock = threading.Lock()
    for values in ([1, 2], [3, 4]):
        sweep = {"method": [giving(value, lock) for value in values]}
        assert jx.run(tables(giving(0), sweep=sweep), "out").finished["returned"].tolist() == values
    assert "2 trials will not be reused" in caplog.text


def test_a_users_option_counts_whatever_its_name():
    def method(adata, *, checkpoint=0):
        return checkpoint

    results = jx.run(tables(method, sweep={"method.checkpoint": [1, 2]}), "out")
    assert results.table["returned"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("named", "beside"),
    [
        ("matrix.mtx", "barcodes.tsv"),
        ("GSM1_matrix.mtx.gz", "GSM1_features.tsv.gz"),
        ("filtered_feature_bc_matrix.h5", "spatial/tissue_positions.csv"),
        ("filtered_feature_bc_matrix/matrix.mtx", "spatial/tissue_positions_list.csv"),
        ("counts.mtx", "counts.barcodes.tsv"),
        ("matrix-1.mtx", "features-1.tsv"),
        ("Tcells_raw_feature_bc_matrix.h5.gz", "Tcells_spatial/tissue_positions.csv"),
        ("cell_feature_matrix.h5", "cells.parquet"),
        ("cell_by_gene.csv", "cell_metadata.csv"),
        ("run_exprMat_file.csv", "run_metadata_file.csv"),
        ("store.zarr", "store.zarr/obs/.zattrs"),
    ],
)
def test_a_name_follows_the_files_beside_a_matrix(named, beside):
    def name_after_writing(file, text):
        Path("data", file).parent.mkdir(parents=True, exist_ok=True)
        Path("data", file).write_text(text)
        return plan(tables("cts", data={"file": f"data/{named}"}))[0].name

    first = name_after_writing(f"{named}/.zgroup" if "zarr" in named else named, "")
    assert name_after_writing("notes.csv", "") == name_after_writing("GSM2_genes.tsv", "") == first
    assert len({first, name_after_writing(beside, "a"), name_after_writing(beside, "bb")}) == 3


def test_data_that_change_during_a_sweep_are_not_saved_under_the_old_name(monkeypatch):
    def write(k, value):
        jx.write(ad.AnnData(np.full((3, 4), float(value))), f"slice{k}.h5ad")

    def method(adata):
        if os.environ.pop("CHANGE", None):
            write(1, 7)
        return adata.X[0, 0]

    config = tables(method, data={"file": "slice{seed}.h5ad"}, seeds=[0, 1])
    write(0, 1), write(1, 2)
    monkeypatch.setenv("CHANGE", "yes")
    assert "slice1.h5ad changed during the run" in jx.run(config, "out").failed["error"][1]
    write(1, 2)
    assert jx.run(config, "out").table["returned"].tolist() == [1, 2]


def test_results_may_be_kept_in_the_folder_of_the_data():
    def simulator(*, folder: Path):
        return tiny()

    config = tables(giving(1), data={"simulator": simulator, "folder": "configs"}, seeds=[0, 1])
    first, again = (jx.run(config, "configs/results/a").table for _ in range(2))
    assert first["returned"].tolist() == [1, 1]
    assert first["run_seconds"].equals(again["run_seconds"])


def test_a_damaged_record_is_redone():
    (name,) = jx.run(tables(giving(1)), "out").table["trial"]
    file = Path("out/trials", name, "trial.json")
    whole = json.loads(file.read_text())
    wrong = [[], {}, whole | {"metrics": {}}, whole | {"metrics": {"returned": "x"}}]
    for damage in (b"", b'{"status": "fin', b"\xff\0", *(json.dumps(w).encode() for w in wrong)):
        file.write_bytes(damage)
        assert jx.run(tables(giving(1)), "out").best["returned"] == 1


def test_another_config_is_refused_only_while_the_first_runs():
    def method(adata):
        with pytest.raises(jx.InputError, match="Another config is running"):
            jx.run(tables(giving(2)), "out")
        return 1

    assert jx.run(tables(method), "out").best["returned"] == 1
    assert jx.run(tables(giving(2)), "out").best["returned"] == 2


def test_a_killed_run_leaves_no_lock():
    code = (
        "import os, pathlib\nfrom jcoexp.runs.locks import running\n"
        "with running(pathlib.Path('out'), 'a'): os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    with locks.running(Path("out"), "b"):
        assert len(list(Path("out").rglob("*.run"))) == 1


def test_workers_on_one_config_share_a_folder():
    config = tables(giving(1), seeds=list(range(10)), metrics=[])
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: jx.run(config, "out").table, range(2))
    assert first["run_seconds"].equals(second["run_seconds"])
    assert set(first["status"]) == {"finished"}


def test_the_time_limit_ends_the_job_and_is_no_failed_trial():
    from submitit.core.utils import UncompletedJobError

    def handler(*_):
        raise UncompletedJobError("Job not requeued because: timed-out and not checkpointable.")

    def careless(adata):
        try:
            signal.raise_signal(signal.SIGUSR2)
        except Exception:
            return 0

    earlier = signal.signal(signal.SIGUSR2, handler)
    try:
        for method in (careless, handler):
            with pytest.raises(UncompletedJobError):
                jx.run(tables(method, seeds=[0, 1]), "out")
        assert signal.getsignal(signal.SIGUSR2) is handler
    finally:
        signal.signal(signal.SIGUSR2, earlier)
    assert not list(Path("out/trials").iterdir())
