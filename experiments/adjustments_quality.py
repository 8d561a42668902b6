"""What ``adjust`` removes and what it keeps: the figures of docs/adjustments.md."""

from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from common import parser

import jcoexp as jx

SIMULATIONS: dict[str, dict[str, Any]] = {
    **{name: {"artefact": name} for name in ("spill_over", "doublets", "labels", "background")},
    "trend": {"artefact": "trend"},
    "clean": {},
    "clean, a weak module": {"strength": 0.3},
    "spill_over, a third of the module are markers": {"artefact": "spill_over", "n_shared": 3},
}
SEEDS, ADJUSTMENTS, MARKER_RATIO = range(5), ("none", "auto"), 5


def fitted(adata: ad.AnnData, adjust: str, **options: Any) -> jx.get.Networks:
    return jx.get.networks(jx.tl.cssn(adata, adjust=adjust, copy=True, progress=False, **options))


def edges(adata: ad.AnnData, wired: np.ndarray, **options: Any) -> dict[str, float]:
    """The share of the planted edges that a cell has, and its other edges."""
    row = {}
    for adjust in ADJUSTMENTS:
        found = fitted(adata, adjust, **options).adjacency(slice(0, None, 20)).mean(axis=0)
        planted = found[np.ix_(wired, wired)].sum()
        row[f"kept, {adjust}"] = planted / (wired.sum() * (wired.sum() - 1))
        row[f"other, {adjust}"] = (found.sum() - planted) / 2
    return row


def simulations(data: Path) -> pd.DataFrame:
    rows = {}
    for name, kind in SIMULATIONS.items():
        tissues = (jx.simulate.artefact_tissue(**kind, seed=seed) for seed in SEEDS)
        rows[name] = pd.DataFrame(edges(t, t.var["true_module"].to_numpy()) for t in tissues).mean()
    return pd.DataFrame(rows).T


def type_rates(adata: ad.AnnData) -> pd.DataFrame:
    """Types × genes: the share of a type's counts."""
    sums = adata.to_df().groupby(adata.obs["cell_type"], observed=True).sum()
    return sums.div(sums.sum(axis=1), axis=0)


def planted(data: Path) -> pd.DataFrame:
    """Real counts, of which nine genes are doubled on average, by one exponential factor a cell."""
    rows = {}
    for file in sorted((data / "tissues").glob("*.h5ad")):
        adata, generator = jx.read(file), np.random.default_rng(0)
        counts, rates = adata.to_df().to_numpy(int, copy=True), type_rates(adata)
        wired = (rates.min().rank(ascending=False, method="first") <= 9).to_numpy()
        means = np.outer(counts.sum(axis=1) / counts.sum(), counts[:, wired].sum(axis=0))
        counts[:, wired] += generator.poisson(generator.exponential(size=(len(means), 1)) * means)
        adata.X = counts
        rows[file.stem] = edges(adata, wired)
    return pd.DataFrame(rows).T


def hypothalamus(data: Path) -> pd.DataFrame:
    """A marker of another type has five times the rate there that it has in the cell's own."""
    adata, rows = jx.read(data / "tissues" / "hypothalamus_counts.h5ad"), {}
    rates, types = type_rates(adata), adata.obs["cell_type"]
    cells, inhibitory = np.arange(0, adata.n_obs, 10), (types == "Inhibitory").to_numpy()
    foreign = (rates * MARKER_RATIO < rates.max()).loc[types.iloc[cells]].to_numpy()
    source = rates.to_numpy().argmax(axis=0)
    between = foreign[:, :, None] & foreign[:, None] & np.equal.outer(source, source)
    for adjust in (*ADJUSTMENTS, "trend", "contamination"):
        networks = fitted(adata, adjust)
        found = networks.adjacency(cells)
        rows[adjust] = {
            "edges": found.sum() / 2 / len(cells),
            "between markers of one other type": (found & between).sum() / 2 / len(cells),
            "Ermn–Ndrg1": networks.edge("Ermn", "Ndrg1")[inhibitory].mean(),
            "Gabra1–Syt2": networks.edge("Gabra1", "Syt2")[inhibitory].mean(),
        }
    return pd.DataFrame(rows).T


PARTS = {part.__name__: part for part in (simulations, planted, hypothalamus)}


def main(data: Path, output: Path, only: list[str]) -> None:
    for name in only:
        table = PARTS[name](data)
        print(f"\n{name}\n{table.round(3).to_string()}", flush=True)
        jx.io.write_table(table, output / f"{name}.csv")


if __name__ == "__main__":
    arguments = parser(__doc__, "adjustments_quality")
    arguments.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    main(**vars(arguments.parse_args()))
