"""Plots of the table of ``jx.tl.rewiring``, as it is or read back from a file."""

from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from jcoexp import io, tl
from jcoexp._adata.columns import labels, require_key
from jcoexp.errors import InputError
from jcoexp.pl.canvas import (
    MUTED,
    NEGATIVE,
    POSITIVE,
    axes,
    centred,
    empty,
    plain,
    require_table,
    right_ticks,
)
from jcoexp.pl.points import scatter_values
from jcoexp.pl.tissue import tissue_view
from jcoexp.tl.downstream.enrichment import ALPHA

COLUMNS = ["module", "group", "reference", "effect", "lower", "upper", "q"]
EFFECT_FLOOR = 0.1
"""The least change of a module's mean correlation that a scale reaches."""
MAX_IN_LEGEND = 4


def rewiring(table: pd.DataFrame, *, n_rows: int = 12, ax: Axes | None = None) -> Axes:
    """The first rows of ``jx.tl.rewiring``: effects with their intervals, grey unless q < 0.05."""
    table, ax = _checked(table), axes(ax)
    shown = table.dropna(subset="effect").head(n_rows)
    if shown.empty:
        return empty(ax, "Nothing was compared")
    rows, passes = np.arange(len(shown)), shown["q"] < ALPHA
    colour = np.where(passes, np.where(shown["effect"] > 0, POSITIVE, NEGATIVE), "0.6").tolist()
    ax.hlines(rows, shown["lower"], shown["upper"], colour, linewidth=1.2)
    ax.scatter(shown["effect"], rows, 18, colour, zorder=3)
    ax.axvline(0, color="0.4", linewidth=0.8)
    names, size = shown["module"] + " in " + shown["group"], min(130 / len(rows), 8)
    ax.set_yticks(rows, map(plain, names), fontsize=size)
    ax.tick_params(axis="y", length=0)
    right_ticks(ax, rows, map(_q, shown["q"]), size)
    reach = 1.08 * np.nanmax([*shown[["effect", "lower", "upper"]].abs().max(), EFFECT_FLOOR])
    ax.set(xlim=(-reach, reach), ylim=(len(rows) - 0.4, -0.6), xlabel=_unit(shown))
    ax.locator_params("x", nbins=5)
    ax.set_title(f"{(table['q'] < ALPHA).sum():,} of {len(table):,} tests have q < {ALPHA}")
    return ax


def rewired_module(
    adata: ad.AnnData,
    module: str | None = None,
    *,
    table: Any = None,
    groupby: str | None = None,
    key: str = "cssn",
    sample: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Where a module is rewired: each cell has its group's effect, and is grey unless q < 0.05.

    Parameters
    ----------
    module
        By default that of the table's first row.
    table
        That of ``jx.tl.rewiring``, or its file. By default that test is run.
    groupby
        The obs column that was tested. A table knows it, unless it was read from a file.
    """
    if table is None:
        fit: dict[str, Any] = {"key": key} if key in adata.uns else {}
        table = tl.rewiring(adata, groupby, **fit)
    table = _checked(io.read_table(table) if isinstance(table, str | Path) else table)
    if (groupby := groupby or table.attrs.get("groupby")) is None:
        raise InputError("This table does not say which obs column it compared. Pass groupby=.")
    if table.empty:
        return empty(axes(ax), "Nothing was compared")
    module = module or table["module"].iloc[0]
    require_key(table["module"].unique(), module, "module", "the table")
    rows = table[table["module"] == module].drop_duplicates("group").set_index("group")
    codes, names = labels(adata.obs, groupby, "groupby")
    if not rows.index.isin(names).any():
        raise InputError(f"obs[{groupby!r}] has none of the table's groups. Pass another groupby=.")

    passing, view = rows[rows["q"] < ALPHA], tissue_view(adata, key, sample)
    effect = passing["effect"].reindex(names).to_numpy()[codes[view.cells]]
    genes = table.attrs.get("modules", {}).get(module, [])
    title = f"{module}: {', '.join(genes[:3])}" if len(genes) else module
    norm = centred([passing["effect"].abs().max()], EFFECT_FLOOR)
    ax = scatter_values(view.places, effect, title, _unit(rows), ax, norm)
    drawn = [*ax.collections, *ax.images][-1]
    keys: dict[str, Any] = {
        plain(f"{group}: {row['effect']:+.2f}, {_q(row['q'])}"): drawn.to_rgba(row["effect"])
        for group, row in passing.head(MAX_IN_LEGEND).iterrows()
    }
    if np.isnan(effect).any():
        keys["no evidence of change"] = MUTED
    handles = [Patch(color=colour) for colour in keys.values()]
    style: dict[str, Any] = {"frameon": False, "fontsize": "x-small", "handlelength": 1.2}
    ax.legend(handles, keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, **style)
    return view.captioned(ax)


def _checked(table: Any) -> pd.DataFrame:
    """With names as text: a file gives back the group 2 as a number."""
    require_table(table, COLUMNS, "jx.tl.rewiring")
    return table.astype(dict.fromkeys(["module", "group", "reference"], str))


def _q(q: float) -> str:
    return "not tested" if np.isnan(q) else f"q = {q:.1g}"


def _unit(rows: pd.DataFrame) -> str:
    references = rows["reference"].unique()
    against = references[0] if len(references) == 1 else "the reference"
    return plain(f"change of correlation from {against}")
