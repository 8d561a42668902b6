"""``jx.pl.hub_network``."""

import anndata as ad
import numpy as np
from matplotlib.axes import Axes

from jcoexp import get
from jcoexp.errors import InputError
from jcoexp.pl.canvas import axes, plain
from jcoexp.pl.networks import draw_edges
from jcoexp.tl.inputs import batch_column, expression_of, require_module, some_cells
from jcoexp.tl.modules.preservation import pooled_correlation
from jcoexp.tl.networks.degrees import groups_of

MAX_CELLS, MAX_CANDIDATES = 10_000, 500
"""The cells that are read, and the genes where the fit stored no ranks of hubs."""
EDGES_PER_GENE = 3


def hub_network(
    adata: ad.AnnData,
    module: str,
    *,
    n_genes: int = 20,
    key: str = "sclm",
    ax: Axes | None = None,
) -> Axes:
    """A module's first ``n_genes`` hubs, clockwise from the top, and their strongest correlations.

    Correlations are of log values, within datasets and apart from depth. Each gene's three
    strongest are drawn, and its size is its mean correlation with the others. The hubs are those
    of the fit; ``method="paper"`` ranks none, so there that mean ranks them.
    """
    lists = get.gene_lists(adata, key)
    require_module(lists, module)
    if n_genes < 2:
        raise InputError(f"n_genes={n_genes} must be at least 2.")
    ranked = "hub_rank" in get.modules(adata, key)
    genes = np.array(lists[module][: n_genes if ranked else MAX_CANDIDATES], object)
    correlation = _correlation(adata, genes, key)
    hubs = np.arange(len(genes)) if ranked else np.argsort(-correlation.sum(axis=1))[:n_genes]
    genes, correlation = genes[hubs], correlation[np.ix_(hubs, hubs)]

    angle = np.pi / 2 - 2 * np.pi * np.arange(len(genes)) / len(genes)
    places, ax = np.column_stack([np.cos(angle), np.sin(angle)]), axes(ax)
    strongest = np.argsort(np.argsort(-np.abs(correlation), axis=1), axis=1) < EDGES_PER_GENE
    pairs = np.argwhere(np.triu(strongest | strongest.T, 1))
    draw_edges(ax, places[pairs], correlation[tuple(pairs.T)])
    mean = np.maximum(correlation.sum(axis=1), 1e-9)
    ax.scatter(
        places[:, 0], places[:, 1], s=10 + 90 * mean / mean.max(), c="0.3", linewidths=0, zorder=3
    )
    for gene, (x, y) in zip(genes, places, strict=True):
        # Names point outward, so that those at the top and bottom do not run into each other.
        turn = np.degrees(np.arctan2(y, x)) + 180 * (x < -1e-9)
        side = "right" if x < -1e-9 else "left"
        style = {"rotation": turn, "rotation_mode": "anchor", "ha": side, "va": "center"}
        ax.text(1.1 * x, 1.1 * y, plain(gene), fontsize=7.5, **style)
    ax.set(xlim=(-1.6, 1.6), ylim=(-1.6, 1.6), aspect="equal", xticks=[], yticks=[])
    ax.set_title(plain(f"Hubs of {module}: {len(genes)} of {len(lists[module]):,} genes"))
    ax.spines[:].set_visible(False)
    return ax


def _correlation(adata: ad.AnnData, genes: np.ndarray, key: str) -> np.ndarray:
    cells, expression = np.sort(some_cells(adata, MAX_CELLS)), expression_of(adata, key)
    values = expression.read(cells, adata.var_names.get_indexer(genes)).copy()
    batch = groups_of(adata.obs, batch_column(adata, key)).codes[cells]
    depth = None if expression.depth is None else expression.depth[cells]
    return pooled_correlation(values, batch, depth)
