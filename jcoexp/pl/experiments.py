"""Plots that compare methods and settings."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jcoexp._adata.columns import require_key
from jcoexp.pl.canvas import (
    CATEGORICAL,
    axes,
    category_ticks,
    colour_bar,
    colours,
    empty,
    legend,
    plain,
    require_table,
    tick_size,
)

DASHES = ["-", "--", "-.", ":"]
MAX_LINES = 12
LOG_SPAN = 100
"""Positive settings whose largest is this many times the smallest get a logarithmic axis."""


def roc(curves: Mapping[str, pd.DataFrame] | pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Receiver operating characteristics, each labelled with the area under it.

    ``curves`` is a table with the columns ``fpr`` and ``tpr``, or several such by name. Each is
    joined to the corners (0, 0) and (1, 1).
    """
    named = {"": curves} if isinstance(curves, pd.DataFrame) else curves
    for curve in named.values():
        require_table(curve, ["fpr", "tpr"], "a ROC curve")
    ax = axes(ax)
    ax.plot([0, 1], [0, 1], color="0.8", linewidth=0.8)
    for (name, curve), colour, dash in zip(named.items(), colours(len(named)), cycle(DASHES)):
        points = curve[["fpr", "tpr"]].dropna().sort_values(["fpr", "tpr"]).to_numpy()
        fpr, tpr = np.vstack([[0, 0], points, [1, 1]]).T
        label = f"{plain(name)}  AUC {np.trapezoid(tpr, fpr):.3f}".strip()
        ax.plot(fpr, tpr, dash, color=colour, label=label, clip_on=False)
    ax.set(xlabel="false positive rate", ylabel="true positive rate", xlim=(0, 1), ylim=(0, 1))
    ax.set_aspect("equal")
    ax.legend(handles=ax.lines[-len(named) :], loc="lower right", frameon=False, fontsize="small")
    return ax


def sweep(
    results: pd.DataFrame,
    *,
    metric: str,
    by: str | Sequence[str],
    higher_is_better: bool | None = True,
    ax: Axes | None = None,
) -> Axes:
    """A metric's mean ± standard deviation over seeds at each setting, with the best one starred.

    Parameters
    ----------
    results
        A row a trial. Trials with no value of the metric are left out.
    by
        The swept keys. The first runs along x, and each combination of the others is a line.
        Where those are too many, as in a random search, the points are coloured by the second.
    higher_is_better
        None stars no setting, for those that cannot be compared.
    """
    keys = [by] if isinstance(by, str) else list(by)
    for option, column in [("metric", metric), *(("by", key) for key in keys)]:
        require_key(results, column, option, "the results")
    ax = axes(ax)
    ax.set(xlabel=plain(keys[0]) if keys else "", ylabel=plain(metric))
    values = pd.to_numeric(results[metric], errors="coerce")
    trials = results[np.isfinite(values.to_numpy(float, na_value=np.nan))]
    if trials.empty:
        return empty(ax, "No trial has a value")

    columns = [_settings(trials[key]) for key in keys] or [pd.Series("all", trials.index)]
    summary = values[trials.index].groupby(columns, sort=False).agg(["mean", "std"])
    settings = summary.index.to_frame(index=False)
    x = _along_x(settings.iloc[:, 0], ax)
    mean, sd = summary.fillna(0).to_numpy(float).T
    lines = pd.Series([_named(settings.iloc[k, 1:]) for k in range(len(settings))])
    if lines.nunique() <= MAX_LINES and (lines.duplicated().any() or len(keys) < 2):
        _lines(ax, x, mean, sd, lines, joined=_is_number(settings.iloc[:, 0]))
    else:
        _points(ax, x, mean, sd, settings.iloc[:, 1])

    if higher_is_better is None:
        return ax
    best = int(mean.argmax() if higher_is_better else mean.argmin())
    star: dict[str, Any] = {"markersize": 15, "fillstyle": "none", "zorder": 4}
    ax.plot(x[best], mean[best], "*", color="black", gid="best", **star)
    where = f" at {_named(settings.iloc[best])}" if keys else ""
    ax.set_title(f"Best: {mean[best]:.4g}{where}", fontsize="small", wrap=True)
    return ax


def comparison(table: pd.DataFrame, *, metric: str, ax: Axes | None = None) -> Axes:
    """Each setting's difference from the reference in each dataset, with its 95% interval.

    ``table`` is that of ``jx.compare``. Where it has no differences, the means are drawn.
    """
    require_table(table, ["dataset", "setting", "metric", "mean", "difference"], "compare")
    require_key(list(table["metric"].unique()), metric, "metric", "the comparison")
    rows, ax = table[table["metric"] == metric], axes(ax)
    paired = rows["difference"].notna().any()
    centre = rows["difference" if paired else "mean"]
    reach = rows["upper"] - centre if paired else rows["margin"]
    (places, settings), (kinds, datasets) = (pd.factorize(rows[k]) for k in ("setting", "dataset"))
    y = places + 0.6 * (kinds - (len(datasets) - 1) / 2) / len(datasets)
    drawn = [
        ax.errorbar(centre[at], y[at], xerr=reach[at].fillna(0), fmt="o", ms=4, color=colour)
        for at, colour in zip(
            np.equal.outer(range(len(datasets)), kinds), colours(len(datasets)), strict=True
        )
    ]
    if paired:
        ax.axvline(0, color="0.4", linewidth=0.8)
    if len(datasets) > 1:
        legend(ax, drawn, map(plain, datasets))
    ax.set_yticks(range(len(settings)), map(plain, settings), fontsize=tick_size(settings))
    ax.set(
        xlabel=plain(metric) + ": difference from the reference" * bool(paired),
        ylim=(len(settings) - 0.5, -0.5),
    )
    return ax


def _is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and bool(column.notna().all())


def _settings(column: pd.Series) -> pd.Series:
    """Numbers as they are, and anything else, lists and gaps included, as text."""
    if _is_number(column):
        return column.astype(float)
    return column.astype(object).where(column.notna(), "default").map(str)


def _named(setting: pd.Series) -> str:
    parts = (
        f"{str(key).rpartition('.')[2]} {value if isinstance(value, str) else f'{value:.4g}'}"
        for key, value in setting.items()
    )
    return plain(", ".join(parts))


def _along_x(column: pd.Series, ax: Axes) -> np.ndarray:
    if _is_number(column):
        if column.max() >= LOG_SPAN * column.min() > 0:
            ax.set_xscale("log")
        return column.to_numpy(copy=True)
    codes, names = pd.factorize(column)
    category_ticks(ax, range(len(names)), names)
    ax.set_xlim(-0.5, len(names) - 0.5)
    return codes.astype(float)


def _lines(
    ax: Axes, x: np.ndarray, mean: np.ndarray, sd: np.ndarray, lines: pd.Series, joined: bool
) -> None:
    """One line for each name. Along an axis of text they stand side by side, unjoined."""
    codes, names = pd.factorize(lines)
    if not joined:
        x += 0.5 * (codes - (len(names) - 1) / 2) / len(names)
    drawn = []
    for number, colour in enumerate(colours(len(names))):
        at = np.flatnonzero(codes == number)
        at = at[np.argsort(x[at])]
        style = "o-" if joined else "o"
        drawn.append(ax.errorbar(x[at], mean[at], sd[at], fmt=style, color=colour, ms=4, capsize=2))
    if len(names) > 1:
        legend(ax, drawn, names)


def _points(ax: Axes, x: np.ndarray, mean: np.ndarray, sd: np.ndarray, shade: pd.Series) -> None:
    ax.errorbar(x, mean, sd, fmt="none", ecolor="0.7", zorder=1)
    if _is_number(shade):
        points = ax.scatter(x, mean, 22, shade, cmap="viridis")
        colour_bar(ax, points, plain(shade.name))
        return
    names = shade.unique()
    pairs = zip(names, cycle(CATEGORICAL))
    drawn = [
        ax.scatter(x[shade == name], mean[shade == name], 22, colour) for name, colour in pairs
    ]
    legend(ax, drawn, [plain(name) for name in names])
