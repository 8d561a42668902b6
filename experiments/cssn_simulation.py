"""Section 3 of Yu and Luo (2021) on the authors' ten replicates: Table 1 and Figures 2 to 4."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from common import CONFIGS, parser

import jcoexp as jx

TABLE_1 = CONFIGS / "papers" / "cssn_table1.toml"
NAMES = ["two-step", "CTS", "WGCNA", "CSN-joint", "CSN-separate"]
"""The methods of that config, in its order."""
PLACE, GENE = (207.3442, 207.3983), 90
"""The cell of Figure 3, and the position of the gene of Figure 4."""


def redrawn(*, folder: Path, n_new_places: int = 0, seed: int) -> ad.AnnData:
    """Our generator, on the coordinates and labels of one of the authors' replicates."""
    theirs = jx.read(folder / f"replicate{seed:02}.h5ad")
    layout = {"coordinates": theirs.obsm["spatial"], "types": theirs.obs["cell_type"]}
    return jx.simulate.paper_tissue(**layout, n_new_places=n_new_places, seed=seed)


def networks_of(adata: ad.AnnData) -> dict[str, jx.get.Networks]:
    """The true networks, and those of the five methods."""
    jx.tl.cssn(adata, method="paper")
    jx.tl.cts(adata)
    jx.tl.wgcna(adata, threshold=0.0001)
    found = [jx.get.networks(adata, key) for key in ("cssn", "cts", "wgcna")]
    found += [jx.tl.csn(adata), jx.tl.csn(adata, groupby="cell_type")]

    first, second = np.triu_indices(adata.n_vars, 1)
    truth = np.zeros((adata.n_obs, adata.n_vars, adata.n_vars), np.uint8)
    truth[:, first, second] = np.unpackbits(adata.obsm["true_edges"], axis=1, count=len(first))
    true = jx.get.scored(adata, jx.pairs.Dense(truth | truth.mT), threshold=0.5)
    return {"truth": true} | dict(zip(NAMES, found, strict=True))


def draw_roc(results: jx.runs.Results, published: pd.DataFrame, file: Path) -> None:
    """Figure 2B: our curves on the first replicate, and the authors' points."""
    figure, (ax,) = jx.pl.panels(1)
    trials = results.table.query("seed == 1")["trial"]
    curves = [pd.read_csv(results.folder / "trials" / trial / "roc.csv") for trial in trials]
    jx.pl.roc(dict(zip(NAMES, curves, strict=True)), ax=ax)
    ax.plot(published["fpr"], published["tpr"], "k.", markersize=3)
    ax.set_title("Replicate 1; dots are the published points")
    jx.pl.save(figure, file)


def draw_heat_maps(adata: ad.AnnData, networks: dict[str, jx.get.Networks], file: Path) -> None:
    """Figure 3: one cell's edges."""
    cell = np.linalg.norm(adata.obsm["spatial"] - PLACE, axis=1).argmin()
    figure, axes = jx.pl.panels(len(networks))
    for ax, (name, each) in zip(axes, networks.items(), strict=True):
        ax.imshow(each.adjacency(cells=[cell])[0], "Greys", interpolation="nearest")
        ax.set(title=name, xlabel="gene", ylabel="gene")
    jx.pl.save(figure, file)


def draw_violins(
    adata: ad.AnnData, networks: dict[str, jx.get.Networks], seconds: np.ndarray, file: Path
) -> None:
    """Figure 4: one gene's degree in each type, and ``seconds``, which is methods × replicates."""
    degrees = pd.DataFrame({k: v.degree(genes=[GENE]).iloc[:, 0] for k, v in networks.items()})
    by_type = degrees.groupby(adata.obs["cell_type"], observed=True)
    panels = [(f"Type {kind}", f"degree of gene {GENE + 1}", table) for kind, table in by_type]
    panels.append(("Fit and all degrees", "seconds", pd.DataFrame(seconds.T, columns=NAMES)))
    figure, axes = jx.pl.panels(len(panels))
    for ax, (title, unit, table) in zip(axes, panels, strict=True):
        ax.violinplot(table.to_numpy(float), showmedians=True)
        ax.set_xticks(1 + np.arange(table.shape[1]), table.columns, rotation=30, ha="right")
        ax.set(title=title, ylabel=unit)
    axes[-1].set_yscale("log")
    jx.pl.save(figure, file)


def main(data: Path, output: Path) -> None:
    folder = data / "cssn" / "simulation"
    theirs = {"data.file": str(folder / "replicate{seed:02}.h5ad")}
    print("Table 1\n", table := jx.run(TABLE_1, output / "table_1", theirs))
    published = pd.read_csv(folder / "published_errors.csv", index_col=0)
    print("\nPublished\n", published.agg(["mean", "std", "sem"]).round(1))

    ours = {"data": {"simulator": redrawn, "folder": str(folder), "n_new_places": 50}}
    prediction = jx.run(CONFIGS / "papers" / "cssn_prediction.toml", output / "redrawn", ours)
    print("\nOur generator on their layouts\n", prediction)

    times = jx.run(TABLE_1, output / "times", theirs | {"metrics": ["edges"]}).table
    seconds = times["run_seconds"].to_numpy().reshape(len(NAMES), -1)
    print("\nMedian seconds\n", pd.Series(np.median(seconds, axis=1), NAMES).round(3).to_string())

    adata = jx.read(folder / "replicate01.h5ad")
    networks = networks_of(adata)
    draw_roc(table, pd.read_csv(folder / "published_roc.csv"), output / "figure_2b.png")
    draw_heat_maps(adata, networks, output / "figure_3.png")
    draw_violins(adata, networks, seconds, output / "figure_4.png")


if __name__ == "__main__":
    main(**vars(parser(__doc__, "cssn_simulation").parse_args()))
