import os
import socket
import subprocess
import sys

import pytest

import jcoexp as jx

SCRIPT = """
import sys, time
import jax
address, number = sys.argv[1:]
jax.distributed.initialize(
    coordinator_address=address, coordinator_bind_address=address, num_processes=2,
    process_id=int(number), cluster_detection_method="deactivate", shutdown_timeout_seconds=3,
)
import anndata as ad, numpy as np
import jcoexp as jx

def tiny():
    return ad.AnnData(np.ones((3, 2)))

config = {"data": {"simulator": tiny}, "method": lambda adata: None, "seeds": [0, 1]}
assert jx.run(config, "run").failed.empty
try:
    jx.write(tiny(), "wrong.suffix")
except jx.InputError:
    print("refused")

write = ad.AnnData.write_h5ad
ad.AnnData.write_h5ad = lambda *given, **named: (time.sleep(6), write(*given, **named))
jx.write(tiny(), "slow.h5ad")
"""


@pytest.mark.slow
def test_a_write_may_outlast_the_shutdown_timeout(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {"cwd": tmp_path, "env": os.environ | {"JAX_PLATFORMS": "cpu"}, "text": True}
    jobs = [
        subprocess.Popen(
            [sys.executable, "-c", SCRIPT, address, k], stdout=subprocess.PIPE, **settings
        )
        for k in "01"
    ]
    try:
        assert all("refused" in job.communicate(timeout=120)[0] for job in jobs)
        assert [job.returncode for job in jobs] == [0, 0]
    finally:
        for job in jobs:
            job.kill()
    assert jx.read(tmp_path / "slow.h5ad").shape == (3, 2)
