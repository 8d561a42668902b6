"""Every writer, stopped midway by a full disk or by a kill."""

import re
import signal
import subprocess
import sys

import pytest

SCRIPT = """
import os, resource, signal, sys
import numpy as np, pandas as pd
import jcoexp as jx
from jcoexp.io.checkpoints import CheckpointFolder

tissue = jx.simulate.modular_tissue(n_cells=300, n_genes=20)
jx.tl.cssn(tissue, method="paper")
table, (figure, (ax,)) = tissue.to_df(), jx.pl.panels(1)
jx.pl.types(tissue, ax=ax)
jx.write(tissue, "source.h5ad")
backed = jx.read("source.h5ad", backed=True)
graph = jx.io.to_networkx(jx.get.networks(tissue), min_frequency=0.001)
data = {"file": "source.h5ad"}
jx.run({"data": data, "method": {"name": "cssn", "method": "paper"}, "metrics": ["edge_error"]}, "run")
writers = {
    "a.h5ad": lambda path: jx.write(tissue, path),
    "a.zarr": lambda path: jx.write(tissue, path),
    "streamed.h5ad": lambda path: jx.write(backed, path),
    "a.csv": lambda path: jx.io.write_table(table, path),
    "a.parquet": lambda path: jx.io.write_table(table, path),
    "a.xlsx": lambda path: jx.io.write_table(table, path),
    "a.gmt": lambda path: jx.io.write_gmt({f"{k}": list(table.index) for k in range(9)}, path),
    "a.png": lambda path: jx.pl.save(figure, path),
    "a.graphml": lambda path: jx.io.write_graphml(graph, path),
    "a.html": lambda path: jx.report("run", path),
    "checkpoints": lambda path: CheckpointFolder(path).save("fit", {"z": tissue.X}),
}
name = sys.argv[1]
stopped = list(writers) if name == "all" else [name]
for each in stopped:
    writers[each](f"earlier/{each}")
os.system("cp -r earlier out")

if name != "all":  # the kernel then kills the process at the write that passes the limit
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
for each in stopped:
    try:
        writers[each](f"out/{each}")
    except OSError:
        print(each, flush=True)
os._exit(0)
"""


def contents(folder):
    files = [file for file in folder.rglob("*") if file.is_file()]
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def test_a_full_disk_loses_and_leaves_nothing(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, "all"], cwd=tmp_path, capture_output=True, text=True
    )
    assert sorted(done.stdout.split()) == sorted(
        each.name for each in (tmp_path / "out").iterdir()
    ), done.stderr
    assert contents(tmp_path / "out") == contents(tmp_path / "earlier")


@pytest.mark.parametrize("name", re.findall(r'"([\w.]+)": lambda', SCRIPT))
@pytest.mark.slow
def test_a_kill_loses_nothing(tmp_path, name):
    done = subprocess.run([sys.executable, "-c", SCRIPT, name], cwd=tmp_path)
    assert done.returncode == -signal.SIGXFSZ
    assert contents(tmp_path / "out").items() >= contents(tmp_path / "earlier").items() > set()
