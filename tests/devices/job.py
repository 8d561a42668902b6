"""Both methods on two files, in a process that the test has given devices or peers."""

import os
import sys
from pathlib import Path

import jax
import numpy as np

name, *peers = sys.argv[1:]
if peers:
    address, number = peers
    jax.distributed.initialize(
        coordinator_address=address,
        coordinator_bind_address=address,
        num_processes=2,
        process_id=int(number),
        cluster_detection_method="deactivate",
    )

import jcoexp as jx  # noqa: E402

rows_read = set()


def noting(self, rows):
    if self.shape == tissue.shape:
        rows_read.update(np.arange(self.shape[0])[rows].tolist())
    return read(self, rows)


tissue, cohort = jx.read("tissue.h5ad", backed=True), jx.read("cohort.h5ad", backed=True)
read, type(tissue.X).__getitem__ = type(tissue.X).__getitem__, noting
for method in os.environ["METHODS"].split():
    jx.tl.cssn(tissue, method=method, key_added=method)
    tissue.obsm[f"{method}_degrees"] = jx.get.networks(tissue, method).degree()
    jx.tl.sclm(cohort, method=method, n_modules=3, key_added=method)
type(tissue.X).__getitem__ = read

Path(f"{name}-{jax.process_index()}.txt").write_text(f"{jax.device_count()} {len(rows_read)}")
jx.write(tissue, f"{name}-tissue.h5ad")
jx.write(cohort, f"{name}-cohort.h5ad")
