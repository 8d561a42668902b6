"""Plots of one cell's network, and of degrees."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from jcoexp import get
from jcoexp._adata.columns import positions
from jcoexp.errors import InputError
from jcoexp.pl.canvas import (
    CORRELATION_FLOOR,
    DIVERGING,
    NEGATIVE,
    POSITIVE,
    axes,
    centred,
    colour_bar,
    colours,
    legend,
    legible,
    plain,
    tick_size,
)
from jcoexp.pl.tissue import cell_types
from jcoexp.tl.networks.degrees import groups_of

MAX_NAMES = 60
"""With more genes than this, a heat map names only those that fit."""
WIDEST_LINE = 2.6


def network_heatmap(
    adata: ad.AnnData,
    cell: Any = 0,
    *,
    genes: Any = None,
    thresholded: bool = False,
    key: str = "cssn",
    ax: Axes | None = None,
) -> Axes:
    """One cell's correlations, with the genes clustered by average linkage on 1 − r.

    ``cell`` is a name or a position. With ``thresholded``, pairs that are no edge are blank. Of
    over 60 genes, those with the strongest correlations are named.
    """
    from scipy.cluster import hierarchy

    correlation, edges, title = _network(adata, cell, genes, key)
    values, order = correlation.to_numpy(copy=True), np.arange(len(correlation))
    if len(order) > 2:
        distance = 1 - values[np.triu_indices(len(order), 1)]
        order = hierarchy.leaves_list(hierarchy.linkage(distance, "average"))
    np.fill_diagonal(values, np.nan)
    ax, norm = axes(ax), centred(values, CORRELATION_FLOOR)
    shown = np.where(edges, values, 0) if thresholded else values
    shown = shown[np.ix_(order, order)]
    image = ax.imshow(shown, DIVERGING, norm, aspect="auto", interpolation="nearest")
    colour_bar(ax, image, "correlation")
    ax.set_title(title)
    ax.spines[:].set_visible(True)
    named = np.arange(len(order))
    if len(order) > MAX_NAMES:
        named = legible(named, len(order), np.nansum(values**2, axis=1)[order])
        ax.set_xlabel(f"{len(named)} of {len(order):,} genes are named", fontsize="small")
    names, size = [plain(name) for name in correlation.index[order[named]]], tick_size(named)
    ax.set_xticks(named, names, rotation=90, fontsize=min(size, 7))
    ax.set_yticks(named, names, fontsize=min(size, 7))
    ax.tick_params(length=2, pad=1)
    return ax


def network_graph(
    adata: ad.AnnData,
    cell: Any = 0,
    *,
    genes: Any = None,
    n_edges: int = 50,
    key: str = "cssn",
    ax: Axes | None = None,
) -> Axes:
    """The ``n_edges`` strongest edges of one cell. A gene's size shows how many it has in all."""
    correlation, edges, title = _network(adata, cell, genes, key)
    pairs = np.argwhere(np.triu(edges))
    strength = correlation.to_numpy()[tuple(pairs.T)]
    kept = np.argsort(-np.abs(strength), kind="stable")[:n_edges]
    ax = axes(ax)
    ax.set(title=title, xticks=[], yticks=[], xlabel=f"{len(kept):,} of {len(pairs):,} edges")
    ax.spines[:].set_visible(False)
    if not len(kept):
        return ax

    nodes, ends = np.unique(pairs[kept], return_inverse=True)
    places = _layout(ends.reshape(-1, 2), len(nodes))
    draw_edges(ax, places[ends.reshape(-1, 2)], strength[kept])
    degree = edges.sum(axis=1)[nodes]
    x, y = places.T
    ax.scatter(x, y, 10 + 60 * degree / degree.max(), "0.35", linewidths=0, zorder=3)
    for name, place in zip(correlation.index[nodes], places, strict=True):
        above: dict[str, Any] = {"xytext": (0, 4), "textcoords": "offset points", "ha": "center"}
        ax.annotate(plain(name), place, fontsize=6.5, **above)
    ax.margins(0.07)
    return ax


def draw_edges(ax: Axes, segments: np.ndarray, correlation: np.ndarray) -> None:
    """Lines as wide as their correlation is strong, with a key to the strongest of each sign."""
    per_unit = WIDEST_LINE / np.abs(correlation).max(initial=CORRELATION_FLOOR)
    widths, signs = per_unit * np.abs(correlation), np.where(correlation > 0, POSITIVE, NEGATIVE)
    ax.add_collection(LineCollection(list(segments), colors=signs, linewidths=widths, alpha=0.55))
    strongest = {POSITIVE: correlation.max(initial=0), NEGATIVE: correlation.min(initial=0)}
    keys = {
        f"r = {r:.2f}": Line2D([], [], color=colour, linewidth=per_unit * abs(r), alpha=0.55)
        for colour, r in strongest.items()
        if r
    }
    legend(ax, list(keys.values()), keys)


def degree_violins(
    adata: ad.AnnData,
    gene: str,
    *,
    groupby: str | None = None,
    key: str = "cssn",
    ax: Axes | None = None,
) -> Axes:
    """One gene's number of edges in each group of cells, by default the types of the fit."""
    degree = get.networks(adata, key).degree(genes=gene).iloc[:, 0].to_numpy()
    codes, names = groups_of(adata.obs, groupby or cell_types(adata, key))
    ax = violins(degree, codes, names, ax, least_bandwidth=0.5)
    ax.set(title=plain(f"Degree of {gene}"), xlabel="edges")
    return ax


def violins(
    values: np.ndarray,
    codes: np.ndarray,
    names: list[str],
    ax: Axes | None,
    least_bandwidth: float = 0,
) -> Axes:
    """A violin, the quartiles and the median of each group.

    The density is a histogram smoothed with Scott's bandwidth, so it takes one pass over the cells.
    """
    from scipy.ndimage import gaussian_filter1d

    ax, palette = axes(ax), colours(len(names))
    for row, (_, group) in enumerate(pd.Series(values, dtype=float).groupby(codes)):
        low, median, high = group.quantile([0.25, 0.5, 0.75])
        if group.max() > group.min():
            counts, bins = np.histogram(group, 200)
            bandwidth = max(group.std() * len(group) ** -0.2, least_bandwidth)
            density = gaussian_filter1d(1.0 * counts, bandwidth / np.diff(bins)[0], mode="constant")
            half, middles = 0.42 * density / density.max(), (bins[1:] + bins[:-1]) / 2
            ax.fill_between(middles, row - half, row + half, color=palette[row], alpha=0.7, lw=0)
        ax.plot([low, high], [row, row], color="black", linewidth=1.2)
        ax.plot(median, row, "o", color="black", markerfacecolor="white", markersize=4)
    ax.set_yticks(range(len(names)), map(plain, names), fontsize=tick_size(names))
    ax.set_ylim(len(names) - 0.4, -0.6)
    return ax


def _network(
    adata: ad.AnnData, cell: Any, genes: Any, key: str
) -> tuple[pd.DataFrame, np.ndarray, str]:
    """One cell's correlations and edges, and a title that names it."""
    networks = get.networks(adata, key)
    row = positions(cell, networks.cells, "cells")
    if len(row) != 1:
        raise InputError(f"cell= must be one name or position, and selects {len(row):,} cells.")
    names = networks.genes[positions(genes, networks.genes, "analysed genes")]
    correlation = pd.DataFrame(networks.correlation(row, names)[0], names, names)
    title = f"Network of {str(networks.cells[row[0]])[:24]}"
    if (column := cell_types(adata, key)) is not None:
        title += f"\n{column}: {adata.obs[column].iloc[row[0]]}"
    return correlation, networks.adjacency(row, names)[0], plain(title)


def _layout(ends: np.ndarray, n_nodes: int) -> np.ndarray:
    """A layout of least stress, with separate parts held just beyond the longest path."""
    from scipy import sparse
    from scipy.sparse.csgraph import shortest_path
    from sklearn.manifold import smacof

    links = sparse.csr_array((np.ones(len(ends)), tuple(ends.T.astype(np.int32))), (n_nodes,) * 2)
    steps = shortest_path(links, directed=False) ** 0.7  # opens up cliques, whose names would touch
    steps[np.isinf(steps)] = steps[np.isfinite(steps)].max() + 0.7
    angles = 2 * np.pi * np.arange(n_nodes) / n_nodes
    places = smacof(steps, init=np.column_stack([np.cos(angles), np.sin(angles)]), n_init=1)[0]
    return (places - places.mean(axis=0)) / np.abs(places - places.mean(axis=0)).max()
