"""The quality of the adaptive CSSN and of the tests of edges: every figure of docs/networks.md."""

from itertools import product
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from common import parser

import jcoexp as jx

SIMULATIONS = {
    "own type": {"change": "type"},
    "smooth in one type": {"change": "smooth"},
    "smooth, no labels": {"change": "smooth", "n_types": 1},
    "own type, counts": {"change": "type", "mean_count": 3},
    "smooth, sparse counts": {"change": "smooth", "mean_count": 1},
}
REAL = {
    "cssn/merfish_hypothalamus": {},
    "cssn/merfish_u2os": {},
    "real/starmap_3_slices": {"sample_key": "batch"},
}
NULLS = {
    "normal": {},
    "heavy tails": {"values": "heavy"},
    "sparse Poisson": {"values": "poisson", "mean_count": 0.3},
    "sparse, overdispersed": {"values": "overdispersed", "mean_count": 0.3},
    "means change": {"mean_change": 1.0},
    "variances change": {"variance_change": 0.7},
    "counts, means change": {"values": "poisson", "mean_count": 3, "mean_change": 0.5},
    "30,000 cells, counts, means change strongly": {
        "values": "poisson",
        "mean_count": 20,
        "mean_change": 1.0,
        "n_cells": 30_000,
    },
}
PLANTED = {
    "normal, 0.4": {"correlation": 0.4},
    "counts, 0.7": {"correlation": 0.7, "values": "poisson", "mean_count": 3},
}
SEEDS = range(1, 4)


def recovery(adata: ad.AnnData) -> dict[str, float]:
    row, truth = {}, adata.obsm["true_edges"]
    for method in ("paper", "adaptive"):
        networks = jx.get.networks(jx.tl.cssn(adata, method=method, copy=True))
        row[f"{method} AUC"] = jx.metrics.roc(networks, truth).auc
        row[f"{method} E"] = jx.metrics.edge_error(networks, truth)
    return row


def replicates(data: Path) -> pd.DataFrame:
    files = sorted((data / "cssn" / "simulation").glob("replicate*.h5ad"))
    return pd.DataFrame([recovery(jx.read(file)) for file in files]).agg(["mean", "std"])


def simulations(data: Path) -> pd.DataFrame:
    rows = {
        name: pd.DataFrame(
            [recovery(jx.simulate.modular_tissue(**kind, seed=s)) for s in SEEDS]
        ).mean()
        for name, kind in SIMULATIONS.items()
    }
    return pd.DataFrame(rows).T.assign(ratio=lambda table: table["adaptive E"] / table["paper E"])


def sample_correlation(tissue: jx.cssn.Tissue) -> jx.cssn.Prior:
    """One network for all cells, with no shrinkage."""
    values = tissue.standardized(np.arange(len(tissue.types)))
    covariance = values.T @ values / len(values) + 1e-6 * np.eye(values.shape[1])
    return jx.cssn.Prior(np.ones((len(tissue.types), 1)), covariance[None])


def held_out(data: Path) -> pd.DataFrame:
    """The mean log-likelihood of a held-out cell."""
    priors = {
        "published": "neighbourhood",
        "pooled": sample_correlation,
        "pooled, shrunk": "pooled",
        "learned": "learned",
    }
    rows = {}
    for name, options in REAL.items():
        adata = jx.read(data / f"{name}.h5ad")
        rows[name] = {k: jx.tl.cssn_held_out(adata, prior=v, **options) for k, v in priors.items()}
    return pd.DataFrame(rows).T


def false_edges(data: Path) -> pd.DataFrame:
    """Edges a cell among independent genes: the most in any seed."""
    rows = {}
    sizes = (1000, 166), (500, 27), (50_000, 27)
    for (n_cells, n_genes), values in product(sizes, ("poisson", "overdispersed", "heavy")):
        counts: dict[str, list[float]] = {"paper": [], "adaptive": []}
        for seed, method in product(SEEDS, counts):
            adata = jx.simulate.null_tissue(
                n_cells=n_cells, n_genes=n_genes, values=values, seed=seed
            )
            jx.tl.cssn(adata, method=method)
            counts[method].append(jx.get.networks(adata).degree().to_numpy().sum() / 2 / n_cells)
        rows[f"{n_cells} × {n_genes}, {values}"] = pd.DataFrame(counts).max()
    return pd.DataFrame(rows).T


def findings(kind: dict[str, Any], n_seeds: int = 10) -> dict[str, pd.DataFrame]:
    """The tables of some seeds, in each design, with the planted pairs marked."""
    tables: dict[str, list[pd.DataFrame]] = {}
    for seed in range(n_seeds):
        one = jx.simulate.null_tissue(**kind, seed=seed)
        six = jx.simulate.null_tissue(**{"n_cells": 3000} | kind, n_samples=6, seed=seed)
        found = {
            "variable": jx.tl.variable_edges(one),
            "regions, cells": jx.tl.differential_edges(one, "region"),
            "regions, paired": jx.tl.differential_edges(six, "region", sample_key="sample"),
            "conditions": jx.tl.differential_edges(six, "condition", sample_key="sample"),
        }
        for design, table in found.items():
            first, second = (table[gene].map(one.var["true_pair"]) for gene in ("gene_a", "gene_b"))
            tables.setdefault(design, []).append(
                table.assign(true=(first == second) & (first >= 0), seed=seed)
            )
    return {design: pd.concat(each) for design, each in tables.items()}


def null_rates(data: Path) -> pd.DataFrame:
    """The percentage of null pairs with p < 0.05."""
    rows = {
        name: {design: 100 * (table["p"] < 0.05).mean() for design, table in findings(kind).items()}
        for name, kind in NULLS.items()
    }
    return pd.DataFrame(rows).T


def power(data: Path) -> pd.DataFrame:
    """At q < 0.05, with ten pairs that are correlated in one half of the slice."""
    rows = {}
    for name, kind in PLANTED.items():
        for design, table in list(findings(kind | {"n_planted": 10}, 40).items())[:-1]:
            called = table[table["q"] < 0.05]
            rows[name, design] = {
                "power": called["true"].sum() / table["true"].sum(),
                "FDR": (~called["true"]).groupby(called["seed"]).mean().sum()
                / table["seed"].nunique(),
            }
    return pd.DataFrame(rows).T


def coverage(data: Path) -> pd.DataFrame:
    """The share of cells whose 95% interval holds the truth, for one pair in each module."""
    rows = {}
    for name in list(SIMULATIONS)[:3]:
        covered = []
        for seed in range(1, 11):
            adata = jx.simulate.modular_tissue(**SIMULATIONS[name], seed=seed)
            networks = jx.get.networks(jx.tl.cssn(adata, copy=True))
            for module, truth in enumerate(0.6 * adata.obsm["true_activity"].T):
                interval = networks.edge_interval(10 * module, 10 * module + 1)
                covered.append((interval["lower"] <= truth) & (truth <= interval["upper"]))
        rows[name] = {"coverage": np.mean(covered)}
    return pd.DataFrame(rows).T


PARTS = {
    part.__name__: part
    for part in (replicates, simulations, held_out, false_edges, null_rates, power, coverage)
}


def main(data: Path, output: Path, only: list[str]) -> None:
    for name in only:
        table = PARTS[name](data)
        print(f"\n{name}\n{table.round(3).to_string()}", flush=True)
        jx.io.write_table(table, output / f"{name}.csv")


if __name__ == "__main__":
    arguments = parser(__doc__, "networks_quality")
    arguments.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    main(**vars(arguments.parse_args()))
