"""Plots of a scLM fit."""

import anndata as ad
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.ticker import LogFormatter, MaxNLocator

from jcoexp import get
from jcoexp._adata.record import open_record
from jcoexp.pl.canvas import (
    CATEGORICAL,
    DIVERGING,
    MAX_NAMES,
    axes,
    category_ticks,
    centred,
    colour_bar,
    empty,
    legible,
    plain,
    right_ticks,
    tick_size,
)
from jcoexp.tl.inputs import batch_column, expression_of, some_cells
from jcoexp.tl.networks.degrees import groups_of

MAX_COLUMNS = 600
"""The cells drawn in a heat map, which has no more pixels than that."""
LATENT_FLOOR = 0.1
"""The least that the colour scale of z reaches."""


def latent(adata: ad.AnnData, *, key: str = "sclm", ax: Axes | None = None) -> Axes:
    """A heat map of z, with the genes sorted by module. A few of those in none come last."""
    table = _by_module(adata, key)
    if n_members := table["module"].count():
        table = table.head(n_members + n_members // 5)
    z = table.filter(regex=r"^z\d+$")
    ax = module_rows(axes(ax), z.to_numpy(), table, "z", centred(z, LATENT_FLOOR))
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
    table, ax = _by_module(adata, key).dropna(subset="module"), axes(ax)
    if table.empty:
        return empty(ax, "No modules were found")
    module = table["module"].to_numpy(str)
    genes, expression = adata.var_names.get_indexer(table.index), expression_of(adata, key)
    (groups, width), blocks = cells_by_group(adata, groupby or batch_column(adata, key)), []
    for cells in groups.values():
        block = expression.read(cells, genes).T
        block = block - block.mean(axis=1, keepdims=True)  # it may be a view of the data
        block /= block.std(axis=1, keepdims=True) + 1e-9
        scores = pd.DataFrame(block).groupby(module).mean().to_numpy().T
        blocks.append(block[:, clustered(scores, width)])

    module_rows(ax, np.hstack(blocks), table, "standardised expression", CenteredNorm(halfrange=2))
    mark_groups(ax, list(groups), width)
    ax.set_title("Modules' genes, cell by cell")
    return ax


def cells_by_group(adata: ad.AnnData, column: str | None) -> tuple[dict[str, np.ndarray], int]:
    """A random few cells of each group, and the columns of a heat map that each group gets."""
    codes, names = groups_of(adata.obs, column)
    width, shuffled = max(MAX_COLUMNS // len(names), 8), some_cells(adata, len(codes))
    return {name: shuffled[codes[shuffled] == k][:width] for k, name in enumerate(names)}, width


def clustered(scores: np.ndarray, width: int) -> np.ndarray:
    """The rows in the order of Ward's clustering, repeated as needed to fill ``width`` columns."""
    from scipy.cluster import hierarchy

    order = np.zeros(1, int)
    if len(scores) > 1:
        order = hierarchy.leaves_list(hierarchy.linkage(scores, "ward", optimal_ordering=True))
    return order[np.arange(width) * len(order) // width]


def mark_groups(ax: Axes, names: list[str], width: int) -> None:
    """Name and part the groups along x, each of which has ``width`` columns."""
    ends = width * np.arange(1, len(names) + 1) - 0.5
    category_ticks(ax, ends - width / 2, names)
    for end in ends[:-1]:
        ax.axvline(end, color="black", linewidth=0.8)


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
    ax: Axes, values: np.ndarray, genes: pd.DataFrame, unit: str, norm: CenteredNorm
) -> Axes:
    """A heat map with a row for each of some `_by_module` genes. Hubs are the first to be named."""
    colour_bar(ax, ax.imshow(values, DIVERGING, norm, aspect="auto"), unit, gap=0.13)
    module = genes["module"].astype(object).fillna("none")
    named = legible(
        np.arange(len(genes)), len(genes), -module.groupby(module).cumcount().to_numpy()
    )
    ax.set_yticks(named, map(plain, genes.index[named]), fontsize=tick_size(range(MAX_NAMES)))
    ax.tick_params(axis="y", length=2, pad=1)
    sizes = module.value_counts(sort=False)
    ends = sizes.cumsum().to_numpy() - 0.5
    middles = ends - sizes.to_numpy() / 2
    named = legible(middles, len(genes))
    right_ticks(ax, middles[named], sizes.index[named], 7)
    for end in ends[:-1]:
        ax.axhline(end, color="black", linewidth=0.4)
    return ax


def _by_module(adata: ad.AnnData, key: str) -> pd.DataFrame:
    """The analysed rows of ``jx.get.modules``, by module and hubs first. Those in none come last."""
    table = get.modules(adata, key).query("analysed")
    return table.sort_values([k for k in ("module", "hub_rank") if k in table], kind="stable")
