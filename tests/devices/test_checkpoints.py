import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import jcoexp as jx
from jcoexp.io.checkpoints import CheckpointFolder

KILLED_IN_ROUND = 3
SCRIPT = f"""
import os, signal, sys
import jcoexp as jx
from jcoexp.io.checkpoints import CheckpointFolder

def save_and_die(self, name, arrays, save=CheckpointFolder.save):
    save(self, name, arrays)
    if arrays["number"] == {KILLED_IN_ROUND}:
        os.kill(os.getpid(), signal.SIGKILL)

CheckpointFolder.save = save_and_die
jx.tl.sclm(jx.read("cohort.h5ad"), method=sys.argv[1], n_modules=3, checkpoint="saved")
"""


@pytest.mark.parametrize(("method", "n_devices"), [("adaptive", 1), ("paper", 2)])
@pytest.mark.slow
def test_a_killed_fit_resumes_to_the_same_result(tmp_path, monkeypatch, method, n_devices):
    """On the same device to the bit, and from other devices to the same modules."""
    monkeypatch.chdir(tmp_path)
    cohort = jx.simulate.splatter_cohort(
        n_datasets=2, n_cells=[150, 101], n_genes=45, n_modules=3, fold_change=6
    )
    jx.write(cohort, "cohort.h5ad")
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(n_devices)}
    killed = subprocess.run([sys.executable, "-c", SCRIPT, method], env=os.environ | devices)
    assert killed.returncode == -signal.SIGKILL

    rounds = []
    monkeypatch.setattr(CheckpointFolder, "save", lambda _, __, a: rounds.append(a["number"]))
    options = {"method": method, "n_modules": 3, "device": "cpu"}
    resumed = jx.tl.sclm(cohort, checkpoint="saved", copy=True, **options)
    assert rounds[0] == KILLED_IN_ROUND + 1
    jx.tl.sclm(cohort, **options)
    assert resumed.var["module"].equals(cohort.var["module"])
    assert n_devices > 1 or np.array_equal(resumed.varm["sclm_z"], cohort.varm["sclm_z"])

    rounds.clear()
    jx.tl.sclm(cohort, checkpoint="saved", seed=1, **options)
    assert rounds[0] == 1  # another fit does not pick it up
