"""Plots of a scLM fit."""

import anndata as ad
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, MaxNLocator

from jcoexp import get
from jcoexp._adata.record import open_record
from jcoexp.pl.canvas import (
    CATEGORICAL,
    DIVERGING,
    axes,
    category_ticks,
    centred,
    colour_bar,
    empty,
    plain,
)
from jcoexp.tl.inputs import batch_column, expression_of, some_cells
from jcoexp.tl.networks.degrees import groups_of

MOST_COLUMNS = 600
"""The cells drawn in a heat map, which has no more pixels than that."""


def latent(adata: ad.AnnData, *, key: str = "sclm", ax: Axes | None = None) -> Axes:
    """A heat map of z, with the genes sorted by module. A few of those in none come last."""
    table = get.modules(adata, key).query("analysed").sort_values("module", kind="stable")
    if n_members := table["module"].count():
        table = table.head(n_members + n_members // 5)
    z = table.filter(regex=r"^z\d+$")
    ax = module_rows(axes(ax), z.to_numpy(), table["module"], "z")
    ax.images[-1].set_interpolation("nearest")  # smoothing would blend the dimensions
    ax.set(title="Genes in the latent space", xlabel="dimension")
    ticks = range(0, z.shape[1], 1 + z.shape[1] // 16)
    ax.set_xticks(ticks, [str(k + 1) for k in ticks], fontsize="small")
    return ax


def module_heatmap(
    adata: ad.AnnData,
    *,
    groupby: str | None = None,
    key: str = "sclm",
    ax: Axes | None = None,
) -> Axes:
    """The modules' genes in the cells of each dataset, or of each group of an obs column.

    Each group has the same width, whatever its size. Its cells are clustered by their module
    scores, and log values are standardised within it, so a module shows as a block wherever its
    genes vary together.
    """
    from scipy.cluster import hierarchy

    lists, ax = get.gene_lists(adata, key), axes(ax)
    if not lists:
        return empty(ax, "No modules were found")
    module = pd.Series(lists).explode()
    genes, expression = adata.var_names.get_indexer(module), expression_of(adata, key)
    codes, names = groups_of(adata.obs, groupby or batch_column(adata, key))
    width, shuffled, blocks = max(MOST_COLUMNS // len(names), 8), some_cells(adata, len(codes)), []
    for number in range(len(names)):
        block = expression.read(shuffled[codes[shuffled] == number][:width], genes).T
        block = block - block.mean(axis=1, keepdims=True)  # it may be a view of the data
        block /= block.std(axis=1, keepdims=True) + 1e-9
        order, scores = np.zeros(1, int), pd.DataFrame(block).groupby(module.index).mean().T
        if len(scores) > 1:
            order = hierarchy.leaves_list(hierarchy.linkage(scores, "ward", optimal_ordering=True))
        blocks.append(block[:, order[np.arange(width) * len(order) // width]])

    module_rows(ax, np.hstack(blocks), module.index.to_series(), "standardised expression", 2)
    ends = width * np.arange(1, len(names) + 1) - 0.5
    category_ticks(ax, ends - width / 2, names)
    for end in ends[:-1]:
        ax.axvline(end, color="black", linewidth=0.8)
    ax.set_title("Modules' genes, cell by cell")
    return ax


def model_choice(adata: ad.AnnData, *, key: str = "sclm", ax: Axes | None = None) -> Axes:
    """How the size of the model was chosen: by the eigenvalues above noise, or by BIC."""
    record, ax = open_record(adata, key, "sclm"), axes(ax)
    choice = record["choice"]
    if "bic" in choice:
        size, score = "n_modules", "bic"
        ax.set(title=f"{record[size]} modules", xlabel="number of modules", ylabel="BIC")
    else:
        size, score = "n_latent", "eigenvalue"
        ax.plot(choice[size], choice["noise"], color="0.5", label="reach of noise")
        ax.set(title=f"{record[size]} dimensions", xlabel="dimension", ylabel=score, yscale="log")
        ax.yaxis.set_major_formatter(LogFormatter())
        ax.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.4)))
        ax.legend(frameon=False, fontsize="small")
    ax.plot(choice[size], choice[score], ".-", color=CATEGORICAL[0])
    ax.axvline(record[size], color="0.5", linestyle=":")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax


def convergence(adata: ad.AnnData, *, key: str = "sclm", ax: Axes | None = None) -> Axes:
    """The objective in each round, measured from its last value."""
    record, ax = open_record(adata, key, "sclm"), axes(ax)
    trace = np.asarray(record["objective"])
    ax.plot(np.arange(1, len(trace) + 1), trace - trace[-1], ".-", color=CATEGORICAL[0])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    title = f"{record['status']}, acceptance {record['acceptance']:.2f}".capitalize()
    ax.set(title=title, xlabel="round", ylabel="objective − its last value")
    return ax


def module_rows(
    ax: Axes, values: np.ndarray, module: pd.Series, unit: str, limit: float | None = None
) -> Axes:
    """A heat map with a row a gene, where ``module`` is sorted and labels the rows."""
    norm = centred(values if limit is None else [limit])
    colour_bar(ax, ax.imshow(values, DIVERGING, norm, aspect="auto"), unit)
    sizes = module.astype(object).fillna("none").value_counts(sort=False)
    ends = sizes.cumsum().to_numpy() - 0.5
    middles, last, named = ends - sizes.to_numpy() / 2, -np.inf, []
    for number, middle in enumerate(middles):  # as many names as fit without touching
        if middle - last >= len(module) / 30:
            last = middle
            named.append(number)
    ax.set_yticks(middles[named], map(plain, sizes.index[named]), fontsize="x-small")
    for end in ends[:-1]:
        ax.axhline(end, color="black", linewidth=0.4)
    return ax
