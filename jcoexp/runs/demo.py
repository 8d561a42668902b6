"""Both methods on built-in simulated data."""

from collections.abc import Iterator
from pathlib import Path

from jcoexp import get, io, pl, simulate, tl


def run_demo(folder: Path) -> Iterator[str]:
    """Write a result and a figure for each method, and yield a line about each."""
    io.check_output(folder / "cssn.h5ad")
    tissue = simulate.modular_tissue(n_cells=3000, n_genes=60, change="type")
    tl.cssn(tissue)
    degree = get.networks(tissue).degree()
    gene = degree.var().idxmax()
    figure, axes = pl.panels(3)
    pl.types(tissue, ax=axes[0])
    pl.degree(tissue, gene, ax=axes[1])
    partners = tissue.var_names[tissue.var["true_module"] == tissue.var["true_module"][gene]]
    pl.edge(tissue, gene, partners.drop(gene)[0], ax=axes[2])
    io.write(tissue, folder / "cssn.h5ad")
    pl.save(figure, folder / "cssn.png")
    yield (
        f"CSSN: a network for each of {tissue.n_obs:,} cells, with {degree.sum(axis=1).mean() / 2:.0f}"
        f" edges on average. See {folder / 'cssn.png'} and {folder / 'cssn.h5ad'}."
    )

    cohort = simulate.splatter_cohort()
    tl.sclm(cohort, n_modules=cohort.var["true_module"].nunique())
    figure, axes = pl.panels(2)
    pl.latent(cohort, ax=axes[0])
    pl.convergence(cohort, ax=axes[1])
    io.write(cohort, folder / "sclm.h5ad")
    pl.save(figure, folder / "sclm.png")
    yield (
        f"scLM: {cohort.uns['sclm']['n_modules']} modules of {cohort.n_vars} genes in "
        f"{cohort.obs['batch'].nunique()} datasets. See {folder / 'sclm.png'} and {folder / 'sclm.h5ad'}."
    )
