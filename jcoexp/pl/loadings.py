"""Plots of programs: their genes, and their usages."""

from typing import Any

import anndata as ad
import numpy as np
from matplotlib.axes import Axes

from jcoexp._adata.columns import require_key
from jcoexp.errors import InputError
from jcoexp.get.program_table import Programs, some_programs
from jcoexp.pl.canvas import (
    DIVERGING,
    NEGATIVE,
    PANEL,
    POSITIVE,
    axes,
    centred,
    colour_bar,
    empty,
    plain,
    right_ticks,
    tick_size,
)
from jcoexp.pl.fits import cells_by_group, clustered, mark_groups
from jcoexp.pl.tissue import cell_types
from jcoexp.tl.inputs import batch_column

ROWS_IN_A_PANEL = 30
MIN_GENES, MAX_GENES = 5, 20
INTERVAL = 1.96
"""Standard deviations to either side, for 95%."""


def programs(
    adata: ad.AnnData,
    program: str | list[str] | None = None,
    *,
    n_genes: int | None = None,
    key: str = "sclm",
    ax: Axes | None = None,
) -> Axes:
    """The members with the largest loadings in each program, with 95% posterior intervals.

    ``program`` is one name or several, and by default all. ``n_genes`` of each are drawn: by
    default 5 to 20, as many as fit. A figure of one panel grows to hold more than 30 rows.
    """
    found = some_programs(adata, key)
    members = found.members()
    names = [program] if isinstance(program, str) else program or list(members)
    for name in names:
        require_key(members, name, "program", "the result", "Pass one of them.")
    if n_genes is None:
        n_genes = min(max(ROWS_IN_A_PANEL // len(names), MIN_GENES), MAX_GENES)
    if n_genes < 1:
        raise InputError(f"n_genes={n_genes} must be at least 1.")
    ax = axes(ax)
    shown = {
        name: found.loadings.loc[members[name][:n_genes], name].sort_values(ascending=False)
        for name in names
        if members[name]
    }
    if not shown:
        return empty(ax, "No gene is a sure member")

    genes = [gene for own in shown.values() for gene in own.index]
    loading = np.concatenate(list(shown.values()))
    reach = INTERVAL * np.concatenate([found.sd.loc[own.index, k] for k, own in shown.items()])
    rows, colour = np.arange(len(genes)), np.where(loading > 0, POSITIVE, NEGATIVE).tolist()
    ax.hlines(rows, loading - reach, loading + reach, colour, linewidth=1)
    ax.scatter(loading, rows, 10, colour, zorder=3)
    ax.axvline(0, color="0.4", linewidth=0.8)
    ax.set_yticks(
        rows, map(plain, genes), fontsize=min(tick_size(genes) * _grown(ax, len(rows)), 9)
    )
    sizes = np.array([len(own) for own in shown.values()])
    ends = sizes.cumsum() - 0.5
    for end, size in zip(ends[1::2], sizes[1::2], strict=True):
        ax.axhspan(end - size, end, color="0.94", linewidth=0, zorder=0)
    right_ticks(ax, ends - sizes / 2, shown, 10)
    ax.tick_params(axis="y", length=0)
    ax.set(xlabel="loading: log fold change at a usage of 1", ylim=(len(rows) - 0.5, -0.5))
    ax.set_title("Programs' largest loadings")
    return ax


def usages(
    adata: ad.AnnData, groupby: str | None = None, *, key: str = "sclm", ax: Axes | None = None
) -> Axes:
    """Every program's usage, cell by cell, with the genes that rise most with each.

    ``groupby`` is by default the cell types, or else the datasets. Each group has the same width,
    and its cells are clustered by their usages.
    """
    found, ax = some_programs(adata, key), axes(ax)
    column = groupby or cell_types(adata, "cssn") or batch_column(adata, key)
    usage = found.usage.to_numpy()
    groups, width = cells_by_group(adata, column)
    shown = np.hstack([usage[cells[clustered(usage[cells], width)]].T for cells in groups.values()])
    image = ax.imshow(shown, DIVERGING, centred(shown, 1), aspect="auto", interpolation="nearest")
    colour_bar(ax, image, "usage")
    names = [f"{name} {', '.join(genes[:2])}".strip() for name, genes in rising(found).items()]
    ax.set_yticks(range(len(names)), map(plain, names), fontsize=min(tick_size(names), 7))
    ax.tick_params(axis="y", length=0)
    mark_groups(ax, list(groups), width)
    ax.set_title(plain(f"Program usages by {column}" if column else "Program usages"))
    return ax


def rising(found: Programs) -> dict[str, list[str]]:
    """The members that rise with each program, largest loading first. They are what names it."""
    return {
        name: [gene for gene in genes if found.loadings[name][gene] > 0]
        for name, genes in found.members().items()
    }


def _grown(ax: Axes, n_rows: int) -> float:
    """Make room for the rows if ``ax`` is a whole figure of the default size; returns the factor."""
    figure: Any = ax.get_figure(root=True)
    if len(figure.axes) > 1 or tuple(figure.get_size_inches()) != PANEL:
        return 1
    factor = max(n_rows / ROWS_IN_A_PANEL, 1)
    figure.set_figheight(PANEL[1] * factor)
    return factor
