"""Other tools, as methods that a config can name, such as "peers:hotspot".

Each runs in a process of its own. ``$PEERS_PYTHON`` is an interpreter that has hotspotsc, cnmf,
scenvi and scanpy, and ``$SCENIC_PYTHON`` one that has pyscenic, which needs an older NumPy.
``Rscript`` needs WGCNA, and Seurat to integrate.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata as ad
import numpy as np
import pandas as pd
from scipy import io, sparse

import jcoexp as jx

HERE = Path(__file__).parent


def hotspot(adata: ad.AnnData) -> np.ndarray:
    """Hotspot (DeTomaso and Yosef, 2021), with its depth-adjusted model on 20 components."""
    return _labels(adata, _python(), "run_hotspot.py")


def cnmf_programs(
    adata: ad.AnnData, *, n_programs: int = 10, n_starts: int = 100
) -> jx.get.Programs:
    """Consensus NMF (Kotliar et al., 2019). The loadings are its gene scores, which have no sd."""
    with _ran(adata, _python(), "run_cnmf.py", n_programs, n_starts) as folder:
        scores, usage = (
            np.loadtxt(folder / f"{name}.txt", ndmin=2) for name in ("scores", "usage")
        )
    names = [f"P{k + 1}" for k in range(n_programs)]
    loadings = pd.DataFrame(scores, adata.var_names, names)
    usage, support = pd.DataFrame(usage, adata.obs_names, names), pd.DataFrame(index=names)
    return jx.get.Programs(loadings, 0 * loadings + 1, np.nan * loadings, usage, support)


def cnmf(adata: ad.AnnData, *, n_programs: int = 10, n_starts: int = 100) -> np.ndarray:
    """Each gene goes to the program of `cnmf_programs` that it scores highest in."""
    scores = cnmf_programs(adata, n_programs=n_programs, n_starts=n_starts).loadings.to_numpy()
    return np.where(scores.any(axis=1), scores.argmax(axis=1), -1)


def wgcna(adata: ad.AnnData, *, batch_key: str = "batch", seurat: bool = False) -> np.ndarray:
    """R's signed WGCNA (Langfelder and Horvath, 2008), optionally after Seurat's integration."""
    batches = adata.obs[batch_key].factorize()[0]
    return _labels(adata, "Rscript", "run_wgcna.R", seurat, batch=batches)


def scenic(
    adata: ad.AnnData,
    *,
    regulators: Path | None = None,
    n_regulators: int = 30,
    databases: list[Path] | None = None,
    motif_annotations: Path | None = None,
    seed: int = 0,
) -> np.ndarray:
    """pySCENIC (Van de Sande et al., 2020). Each gene goes to the regulator that matters most to it.

    ``regulators`` is a file of gene names, one a line; by default they are the ``n_regulators`` most
    variable genes. With ``databases`` of rankings and their ``motif_annotations``, the modules are
    pruned to regulons. Without them only the co-expression step, GRNBoost2, is run.
    """
    if (databases is None) != (motif_annotations is None):
        raise jx.InputError("Pass databases and motif_annotations together.")
    files = [motif_annotations, *databases] if databases else []
    settings = seed, regulators or n_regulators, *files
    program = os.environ.get("SCENIC_PYTHON", _python())
    return _labels(adata, program, "run_scenic.py", *settings, genes=adata.var_names)


def covet(adata: ad.AnnData, *, n_neighbours: int = 8, threshold: float = 0.5) -> jx.get.Networks:
    """COVET (Haviv et al., 2025): each cell's covariance over its niche, scaled to a correlation."""
    places = np.asarray(adata.obsm["spatial"])
    with _ran(adata, _python(), "run_covet.py", n_neighbours, places=places) as folder:
        scores = np.load(folder / "covariances.npy")
    scale = (np.einsum("cgg->cg", scores) + 1e-12) ** -0.5
    scores *= scale[:, :, None]
    scores *= scale[:, None]
    return jx.get.scored(adata, scores, threshold)


def _python() -> str:
    return os.environ.get("PEERS_PYTHON", sys.executable)


def _labels(adata: ad.AnnData, *command: object, **columns: object) -> np.ndarray:
    """The modules.txt that a script leaves, in which −1 is none."""
    with _ran(adata, *command, **columns) as folder:
        return np.loadtxt(folder / "modules.txt", int)


@contextmanager
def _ran(
    adata: ad.AnnData, program: str, script: str, *settings: object, **columns: object
) -> Iterator[Path]:
    """The folder in which a script has run, with counts.mtx and a .txt for each of ``columns``."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        io.mmwrite(folder / "counts.mtx", sparse.coo_array(adata.X, dtype=float))
        for key, values in columns.items():
            np.savetxt(folder / f"{key}.txt", values, "%s", encoding="utf-8")
        command = [program, HERE / script, *map(str, settings)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise jx.InputError(f"{script} failed: {done.stderr[-500:]}")
        yield folder
