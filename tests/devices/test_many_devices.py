"""One device against four, and against two processes. No number of cells is a multiple of two."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jcoexp as jx

METHODS = ["paper", "adaptive"]
N_CELLS = 301


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    tissue = jx.simulate.modular_tissue(n_cells=N_CELLS, n_genes=20, n_types=3, mean_count=3)
    cohort = jx.simulate.splatter_cohort(
        n_datasets=2, n_cells=[150, 101], n_genes=45, n_modules=3, fold_change=6
    )
    jx.write(tissue, folder / "tissue.h5ad")
    jx.write(cohort, folder / "cohort.h5ad")
    for method in METHODS:
        jx.tl.cssn(tissue, method=method, key_added=method)
        jx.tl.sclm(cohort, method=method, n_modules=3, key_added=method)
    return folder, tissue, cohort


def start(folder, *arguments, devices=1):
    settings = {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "METHODS": " ".join(METHODS),
    }
    command = [sys.executable, Path(__file__).with_name("job.py"), *arguments]
    return subprocess.Popen(command, cwd=folder, env=os.environ | settings)


def require_the_same(name, folder, tissue, cohort):
    other_tissue, other_cohort = (
        jx.read(folder / f"{name}-{k}.h5ad") for k in ("tissue", "cohort")
    )
    for method in METHODS:
        ours, theirs = jx.get.networks(tissue, method), jx.get.networks(other_tissue, method)
        assert np.abs(ours.correlation() - theirs.correlation()).max() < 1e-5
        assert (ours.degree() != other_tissue.obsm[f"{method}_degrees"]).mean(axis=None) < 1e-3
        column = f"{method}_module"
        assert jx.metrics.ari(cohort.var[column], other_cohort.var[column]) >= 0.99
        assert cohort.var[column].nunique() == 3


@pytest.mark.slow
def test_four_devices_give_what_one_does(alone):
    assert start(alone[0], "four", devices=4).wait(timeout=300) == 0
    assert (alone[0] / "four-0.txt").read_text() == f"4 {N_CELLS}"
    require_the_same("four", *alone)


@pytest.mark.slow
def test_two_processes_read_their_own_rows_and_give_what_one_does(alone):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    jobs = [start(alone[0], "two", address, str(number)) for number in range(2)]
    try:
        assert [job.wait(timeout=300) for job in jobs] == [0, 0]
    finally:
        for job in jobs:
            job.kill()
    assert [(alone[0] / f"two-{k}.txt").read_text() for k in range(2)] == ["2 151", "2 150"]
    require_the_same("two", *alone)
