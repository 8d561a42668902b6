"""The real Hotspot, cNMF and WGCNA, as methods that a config can name, such as "peers:hotspot".

Each runs in a process of its own and returns a module for each gene. ``$PEERS_PYTHON`` is an
interpreter that has hotspotsc, cnmf and scanpy; ``Rscript`` needs WGCNA, and Seurat to integrate.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata as ad
import numpy as np
from scipy import io, sparse

import jcoexp as jx

HERE = Path(__file__).parent


def hotspot(adata: ad.AnnData, *, batch_key: str = "batch") -> np.ndarray:
    """Hotspot (DeTomaso and Yosef, 2021), with its depth-adjusted model on 20 components."""
    return _labels(adata, batch_key, _python(), "run_hotspot.py")


def cnmf(
    adata: ad.AnnData, *, batch_key: str = "batch", n_programs: int = 10, n_starts: int = 100
) -> np.ndarray:
    """Consensus NMF (Kotliar et al., 2019). Each gene goes to the program it scores highest in."""
    return _labels(adata, batch_key, _python(), "run_cnmf.py", n_programs, n_starts)


def wgcna(adata: ad.AnnData, *, batch_key: str = "batch", seurat: bool = False) -> np.ndarray:
    """R's signed WGCNA (Langfelder and Horvath, 2008), optionally after Seurat's integration."""
    return _labels(adata, batch_key, "Rscript", "run_wgcna.R", seurat)


def _python() -> str:
    return os.environ.get("PEERS_PYTHON", sys.executable)


def _labels(
    adata: ad.AnnData, batch_key: str, program: str, script: str, *settings: object
) -> np.ndarray:
    """Run a script in a folder with counts.mtx and batch.txt. It leaves modules.txt; −1 is none."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        io.mmwrite(folder / "counts.mtx", sparse.coo_array(adata.X, dtype=float))
        np.savetxt(folder / "batch.txt", adata.obs[batch_key].factorize()[0], "%d")
        command = [program, HERE / script, *map(str, settings)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise jx.InputError(f"{script} failed: {done.stderr[-500:]}")
        return np.loadtxt(folder / "modules.txt", int)
