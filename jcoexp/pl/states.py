"""Plots of cells by their module scores."""

import anndata as ad
import pandas as pd
from matplotlib.axes import Axes

from jcoexp._adata.columns import labels, numbers, require_key
from jcoexp.options.analyses import MarkerOptions
from jcoexp.pl.canvas import (
    DIVERGING,
    SEQUENTIAL,
    axes,
    category_ticks,
    centred,
    colour_bar,
    empty,
    plain,
    tick_size,
)
from jcoexp.pl.networks import violins
from jcoexp.pl.points import scatter_labels, scatter_values
from jcoexp.tl.downstream.cell_states import cell_states
from jcoexp.tl.downstream.markers import markers_of
from jcoexp.tl.inputs import batch_column, expression_of, require_module, scores_of, some_cells
from jcoexp.tl.networks.degrees import groups_of

CELLS_TO_AVERAGE = 20_000
MARKER_RANGE = 2.5
"""In standard deviations. A rare cluster's markers go far beyond, and would wash out the rest."""


def umap(
    adata: ad.AnnData, color: str | None = None, *, key: str = "sclm", ax: Axes | None = None
) -> Axes:
    """The layout of ``jx.tl.module_clusters``, or one with its defaults that is not stored.

    ``color`` is a module or an obs column, and by default the clusters.
    """
    scores = scores_of(adata, key)
    if color is not None:
        require_key(dict.fromkeys([*scores, *adata.obs, f"{key}_cluster"]), color, "color", "adata")
    obs, places = cell_states(adata, key)
    if color in scores:
        ax = scatter_values(places, scores[color], f"Module {color}", "score", ax)
    elif color is not None and obs[color].dtype.kind == "f":
        ax = scatter_values(places, numbers(obs, color, "color"), color, "", ax, cmap=SEQUENTIAL)
    else:
        codes, names = labels(obs, color or f"{key}_cluster", "color")
        ax = scatter_labels(places, codes, names, color or "Clusters of module scores", ax)
    ax.set_aspect("auto")
    ax.set_xlabel("UMAP 1", fontsize="small", color="0.4")
    ax.set_ylabel("UMAP 2", fontsize="small", color="0.4")
    return ax


def score_violins(
    adata: ad.AnnData,
    module: str,
    *,
    groupby: str | None = None,
    key: str = "sclm",
    ax: Axes | None = None,
) -> Axes:
    """One module's score in each group of cells, by default the datasets."""
    scores = scores_of(adata, key)
    require_module(scores, module)
    codes, names = groups_of(adata.obs, groupby or batch_column(adata, key))
    ax = violins(scores[module].to_numpy(), codes, names, ax)
    ax.set(title=plain(f"Module {module}"), xlabel="score")
    return ax


def score_means(
    adata: ad.AnnData, groupby: str | None = None, *, key: str = "sclm", ax: Axes | None = None
) -> Axes:
    """Every module's mean score in each group of cells, by default the datasets."""
    column = groupby or batch_column(adata, key)
    codes, names = groups_of(adata.obs, column)
    means = scores_of(adata, key).groupby(codes).mean().set_axis(names).T
    return labelled_heatmap(means, f"Module scores by {column or 'dataset'}", "mean score", ax)


def markers(
    adata: ad.AnnData,
    groupby: str | None = None,
    *,
    n_genes: int = 3,
    key: str = "sclm",
    ax: Axes | None = None,
) -> Axes:
    """The first ``n_genes`` of each group's ``jx.tl.cluster_markers``, averaged in every group."""
    column, obs = groupby or f"{key}_cluster", adata.obs if groupby else cell_states(adata, key)[0]
    if groupby is None and obs[column].nunique() == 1:
        return empty(axes(ax), "The cells form one cluster")
    genes = markers_of(adata, obs, column, MarkerOptions.parse({"n_genes": n_genes, "key": key}))[
        "gene"
    ].unique()
    if not len(genes):
        return empty(axes(ax), "No gene is higher in any group")
    cells = some_cells(adata, CELLS_TO_AVERAGE)
    codes, names = labels(obs.iloc[cells], column, "groupby")
    values = pd.DataFrame(expression_of(adata, key).read(cells, adata.var_names.get_indexer(genes)))
    means = ((values - values.mean()) / values.std()).groupby(codes).mean()
    table = pd.DataFrame(means.to_numpy().T, genes, names)
    return labelled_heatmap(table, "Marker genes", "mean standardised expression", ax, MARKER_RANGE)


def labelled_heatmap(
    table: pd.DataFrame, title: str, unit: str, ax: Axes | None, limit: float | None = None
) -> Axes:
    """A small table of values about zero, with its rows and columns named."""
    ax, norm = axes(ax), centred(table if limit is None else [limit])
    image = ax.imshow(table, DIVERGING, norm, aspect="auto", interpolation="nearest")
    colour_bar(ax, image, unit)
    category_ticks(ax, range(table.shape[1]), table.columns)
    ax.set_yticks(range(len(table)), map(plain, table.index), fontsize=tick_size(table))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set_title(plain(title))
    return ax
