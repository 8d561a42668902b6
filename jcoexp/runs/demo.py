"""Both methods, at their defaults, on simulated data whose truth is known."""

from collections.abc import Iterator
from pathlib import Path

import anndata as ad
from matplotlib.figure import Figure

from jcoexp import get, io, metrics, pl, simulate, tl


def run_demo(folder: Path) -> Iterator[str]:
    """Write a result and a figure for each method, and yield a line about each."""
    io.check_output(folder / "cssn.h5ad")
    for name, demonstrate in {"cssn": _networks, "sclm": _modules}.items():
        adata, figure, summary = demonstrate()
        result, picture = folder / f"{name}.h5ad", folder / f"{name}.png"
        io.write(adata, result)
        pl.save(figure, picture)
        yield f"{summary} See {picture} and {result}."
    yield f"For a page about either, run: jcoexp report {result}"


def _networks() -> tuple[ad.AnnData, Figure, str]:
    tissue = simulate.modular_tissue(n_cells=3000, n_genes=40)
    tl.cssn(tissue)
    networks = get.networks(tissue)
    figure, axes = pl.panels(3)
    pl.types(tissue, ax=axes[0])
    tissue.obs["true_activity"] = tissue.obsm["true_activity"][:, 0]
    pl.values(tissue, "true_activity", ax=axes[1])
    axes[1].set_title("True activity of gene1 – gene2")
    pl.edge(tissue, "gene1", "gene2", ax=axes[2])
    edges = networks.degree().sum(axis=1).mean() / 2
    summary = (
        f"CSSN: a network for each of {tissue.n_obs:,} cells, with {edges:.0f} edges on average."
    )
    return tissue, figure, summary


def _modules() -> tuple[ad.AnnData, Figure, str]:
    cohort = simulate.planted_modules(n_cells=200, n_genes=200, n_modules=4, strength=0.7)
    tl.sclm(cohort)
    figure, axes = pl.panels(3)
    for plot, ax in zip([pl.module_heatmap, pl.latent, pl.model_choice], axes, strict=True):
        plot(cohort, ax=ax)
    found, planted = cohort.var["module"], cohort.var["true_module"]
    summary = (
        f"scLM: {found.nunique()} modules in {cohort.obs['batch'].nunique()} datasets, where "
        f"{planted.max() + 1} were planted (adjusted Rand index {metrics.ari(planted, found):.2f})."
    )
    return cohort, figure, summary
