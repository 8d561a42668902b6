"""Plots of cells by their module scores, or their usages of programs."""

import anndata as ad
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from jcoexp._adata.columns import labels, numbers, require_key
from jcoexp.options.analyses import MarkerOptions, Use
from jcoexp.pl.canvas import (
    DIVERGING,
    SCORE_FLOOR,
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
from jcoexp.tl.downstream.cell_states import cell_states, clustered_by
from jcoexp.tl.downstream.markers import markers_of
from jcoexp.tl.inputs import (
    NOUNS,
    batch_column,
    expression_of,
    named_score,
    scores_of,
    some_cells,
    use_of,
)
from jcoexp.tl.networks.degrees import groups_of

CELLS_TO_AVERAGE = 20_000
MARKER_RANGE = 2.5
"""In standard deviations. A rare cluster's markers go far beyond, and would wash out the rest."""


def umap(
    adata: ad.AnnData,
    color: str | None = None,
    *,
    use: Use | None = None,
    key: str = "sclm",
    ax: Axes | None = None,
) -> Axes:
    """The layout of ``jx.tl.module_clusters``, or one with its defaults that is not stored.

    ``color`` is a module, a program or an obs column, and by default the clusters. ``use`` is by
    default that of the stored layout, or else follows ``color``.
    """
    columns = [*adata.obs, f"{key}_cluster"]
    kind = "modules" if color in columns else use_of(adata, key, color)
    use = use or clustered_by(adata, key) or kind
    scores = pd.DataFrame()
    if color is not None:
        scores = scores_of(adata, key, use if color in columns else kind)
        require_key(dict.fromkeys([*scores, *columns]), color, "color", "adata")
    obs, places = cell_states(adata, key, use, layout=True)
    if color is not None and color in scores:
        norm = centred(scores[color], SCORE_FLOOR)
        ax = scatter_values(places, *named_score(adata, key, color), ax, norm)
    elif color is not None and obs[color].dtype.kind == "f":
        ax = scatter_values(places, numbers(obs, color, "color"), color, "", ax)
    else:
        codes, names = labels(obs, color or f"{key}_cluster", "color")
        ax = scatter_labels(
            places, codes, names, color or f"Clusters of {' '.join(NOUNS[use])}s", ax
        )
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
    """A module's score or a program's usage in each group of cells, by default the datasets."""
    values, title, unit = named_score(adata, key, module)
    codes, names = groups_of(adata.obs, groupby or batch_column(adata, key))
    ax = violins(values, codes, names, ax)
    ax.set(title=plain(title), xlabel=unit)
    return ax


def score_means(
    adata: ad.AnnData,
    groupby: str | None = None,
    *,
    use: Use = "modules",
    key: str = "sclm",
    ax: Axes | None = None,
) -> Axes:
    """Every module's mean score, or program's mean usage, by group; by default by dataset."""
    column = groupby or batch_column(adata, key)
    codes, names = groups_of(adata.obs, column)
    means = scores_of(adata, key, use).groupby(codes).mean().set_axis(names).T
    noun, unit = NOUNS[use]
    title = f"{noun.capitalize()} {unit}s by {column or 'dataset'}"
    return labelled_heatmap(means, title, f"mean {unit}", ax, centred(means, SCORE_FLOOR))


def markers(
    adata: ad.AnnData,
    groupby: str | None = None,
    *,
    n_genes: int = 3,
    use: Use | None = None,
    key: str = "sclm",
    ax: Axes | None = None,
) -> Axes:
    """The first ``n_genes`` of each group's ``jx.tl.cluster_markers``, averaged in every group."""
    column, use = groupby or f"{key}_cluster", use or clustered_by(adata, key) or "modules"
    obs = adata.obs if groupby else cell_states(adata, key, use, layout=False)[0]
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
    norm = CenteredNorm(halfrange=MARKER_RANGE)
    return labelled_heatmap(table, "Marker genes", "mean standardised expression", ax, norm)


def labelled_heatmap(
    table: pd.DataFrame, title: str, unit: str, ax: Axes | None, norm: CenteredNorm
) -> Axes:
    """A small table of values about zero, with its rows and columns named."""
    ax = axes(ax)
    image = ax.imshow(table, DIVERGING, norm, aspect="auto", interpolation="nearest")
    colour_bar(ax, image, unit)
    category_ticks(ax, range(table.shape[1]), table.columns)
    ax.set_yticks(range(len(table)), map(plain, table.index), fontsize=tick_size(table))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set_title(plain(title))
    return ax
