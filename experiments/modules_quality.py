"""Every quality figure of docs/modules.md, with default options throughout."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import jcoexp as jx

INTERFERON = ["ISG15", "IFIT1", "IFIT3", "MX1"]
CYTOTOXIC = ["NKG7", "GNLY", "GZMB"]
Rows = Iterator[dict[str, Any]]


def found(adata: ad.AnnData, **options: Any) -> pd.Series:
    return jx.tl.sclm(adata, copy=True, progress=False, **options).var["module"]


def real(data: Path) -> Rows:
    """Modules from one half of the cells, against the correlations in the other."""
    for name in ("kang_pbmc", "cellbench"):
        adata = jx.read(data / "modules" / f"{name}.h5ad")
        halves = [adata[adata.obs["half"] == half] for half in (0, 1)]
        methods = {peer: [table[half] for half in table] for peer, table in adata.varm.items()}
        for method, labels in (methods | {"adaptive": [found(half) for half in halves]}).items():
            codes = [pd.factorize(half)[0] for half in labels]
            agreement = [
                jx.metrics.module_agreement(modules, other.X, other.obs["batch"])
                for modules, other in zip(labels, halves[::-1], strict=True)
            ]
            scores = {"agreement": np.mean(agreement), "stability": jx.metrics.ari(*codes)}
            yield {"data": name, "method": method} | scores


def planted(data: Path) -> Rows:
    """The planted file, then simulations of random sizes and strengths."""
    generator = np.random.default_rng(2027)
    cohorts = {"planted.h5ad": jx.read(data / "sclm" / "planted.h5ad")}
    for seed in range(10):
        cohorts[f"simulation {seed + 1}"] = jx.simulate.planted_modules(
            n_cells=generator.integers(100, 900, 3).tolist(),
            n_genes=int(generator.integers(300, 900)),
            n_modules=int(generator.integers(2, 11)),
            assigned=generator.uniform(0.3, 0.8),
            strength=generator.uniform(0.25, 0.7),
            means=(0.1, 20),
            seed=100 + seed,
        )
    for name, adata in cohorts.items():
        truth, modules = adata.var["true_module"], found(adata)
        counts = {"true": truth.max() + 1, "found": modules.nunique()}
        yield {"data": name} | counts | {"ari": jx.metrics.ari(truth, modules)}


def cohorts(data: Path) -> Rows:
    """The paper's D1 to Dn. Only its own method is told the number of modules."""
    for number in (1, 2, 3, 4):
        adata = jx.read(data / "sclm" / f"cohort{number}.h5ad")
        truth, batch = adata.var["true_module"], adata.obs["batch"].cat.codes
        for method, size in {"paper": truth.nunique(), "adaptive": None}.items():
            parts = (adata[batch <= last] for last in range(batch.max() + 1))
            labels = [found(part, method=method, n_modules=size) for part in parts]
            yield {
                "cohort": number,
                "method": method,
                "mean ari": np.mean([jx.metrics.ari(truth, each) for each in labels]),
                "assigned": np.mean([each.notna().mean() for each in labels]),
            }


def independent(data: Path) -> Rows:
    """Independent genes at means from 0.1 to 100, with uneven depth and batch effects."""
    for seed, dispersion in enumerate([0.5, 2, 5, 20, 1000]):
        adata = jx.simulate.planted_modules(
            n_cells=[900, 400, 150],
            n_modules=0,
            means=(0.1, 100),
            dispersion=dispersion,
            depth_spread=0.7,
            seed=seed,
        )
        yield {"dispersion": dispersion, "assigned": found(adata).notna().mean()}


def markers(data: Path) -> Rows:
    """Known programs among all genes, and how well each score tells stimulated cells."""
    adata = jx.read(data / "real" / "kang_pbmc_all_genes.h5ad")
    jx.tl.sclm(adata, batch_key="batch")
    jx.tl.score_modules(adata)
    for genes in (INTERFERON, CYTOTOXIC):
        modules = adata.var["module"][genes]
        module = modules.mode().iloc[0]
        yield {
            "markers": " ".join(genes),
            "together": (modules == module).sum(),
            "module size": (adata.var["module"] == module).sum(),
            "auc": roc_auc_score(adata.obs["batch"] == "stim", adata.obsm["sclm_scores"][module]),
        }


def programs(data: Path) -> Rows:
    """The programs that two halves of the cells share, by the model and by its start."""
    for name in ("kang_pbmc", "cellbench"):
        adata = jx.read(data / "modules" / f"{name}.h5ad")
        halves = [adata[adata.obs["half"] == half] for half in (0, 1)]
        methods = {
            "pca_programs": [jx.tl.pca_programs(half) for half in halves],
            "sclm": [jx.get.programs(jx.tl.sclm(half, copy=True)) for half in halves],
        }
        for method, both in methods.items():
            shared = jx.metrics.replicating_programs(*(each.loadings / each.sd for each in both))
            yield {"data": name, "method": method, "found": both[0].sd.shape[1], "shared": shared}


CHECKS = {
    check.__name__: check for check in (real, planted, cohorts, independent, markers, programs)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of reference data")
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    arguments = parser.parse_args()
    for name in arguments.only:
        table = pd.DataFrame(CHECKS[name](arguments.data))
        print(CHECKS[name].__doc__, table.round(3).to_string(index=False), "", sep="\n", flush=True)
