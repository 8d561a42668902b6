"""Plots of the tables that the analyses return, as they are or read back from a file."""

import re
import textwrap
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from jcoexp._adata.columns import require_key
from jcoexp.errors import InputError
from jcoexp.pl.canvas import (
    CATEGORICAL,
    SEQUENTIAL,
    axes,
    colours,
    empty,
    plain,
    require_table,
    right_ticks,
    tick_size,
)
from jcoexp.pl.states import labelled_heatmap
from jcoexp.tl.downstream.enrichment import ALPHA
from jcoexp.tl.modules.comparison import dendrogram

ACCESSION = r"[A-Za-z-]+[:_-]?\d+"
"""A term's code, such as GO:0007268, which says nothing to a reader."""


def enrichment(
    table: pd.DataFrame, group: str | None = None, *, n_terms: int = 12, ax: Axes | None = None
) -> Axes:
    """The most enriched terms of one list, or the best few of every list, from ``jx.tl.enrich``.

    Each bar states how many of the term's genes the list has. It is pale unless q < 0.05.
    """
    require_table(table, ["group", "term", "overlap", "set_size", "p", "q"], "jx.tl.enrich")
    table = table.astype({"group": str})
    if group is not None:
        require_key(table["group"].unique(), group, "group", "the table")
        table = table[table["group"] == group]
    groups, ax = list(table["group"].unique()), axes(ax)
    table = table[table["overlap"] > 0].sort_values(["q", "p"], kind="stable")
    if table.empty:
        return empty(ax, "No enriched terms")
    # Every list's best term comes before any list's second, and all significant ones first.
    table = table.assign(weak=table["q"] >= ALPHA, turn=table.groupby("group").cumcount())
    shown = table.sort_values(["weak", "turn"], kind="stable").head(n_terms)
    shown = shown.iloc[np.lexsort((shown["turn"], shown["group"].map(groups.index)))]

    codes, names = pd.factorize(shown["group"])
    palette, rows = colours(len(names)), np.arange(len(shown))
    height = -np.log10(shown["q"].clip(lower=1e-300))
    bars = ax.barh(rows, height, color=[palette[code] for code in codes])
    for bar, weak in zip(bars, shown["weak"], strict=True):
        bar.set_alpha(0.35 if weak else 1)
    shares = [f"{row.overlap}/{row.set_size}" for row in shown.itertuples()]
    ax.bar_label(bars, shares, padding=2, fontsize="x-small")
    ax.axvline(-np.log10(ALPHA), color="0.4", linestyle=":", linewidth=1)
    terms = [_wrapped(term_name(term)) for term in shown["term"]]
    ax.set_yticks(rows, map(plain, terms), fontsize=min(90 / len(rows), 8), linespacing=0.9)
    ax.set(xlabel="−log₁₀ q", xlim=(0, 1.25 * max(height.max(), 1.3)), ylim=(len(rows) - 0.4, -0.6))
    verdict = "None has q < 0.05" if shown["weak"].all() else "Enriched terms"
    ax.set_title(plain(verdict if len(groups) > 1 else f"{groups[0]}: {verdict.lower()}"))
    if len(groups) > 1:
        right_ticks(ax, rows, shown["group"], min(90 / len(rows), 8))
    return ax


def term_name(term: object) -> str:
    """A term without its code and its collection's prefix."""
    return re.sub(rf" \({ACCESSION}\)$|^HALLMARK_", "", str(term)).replace("_", " ")


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 34, max_lines=2, placeholder="…")


def survival(table: pd.DataFrame, module: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The Kaplan-Meier curves of ``jx.tl.survival``, with 95% bands and censored times.

    Of several modules, ``module`` is by default the one with the least p.
    """
    require_table(table, ["module", "group", "time", "survival"], "jx.tl.survival with curves")
    modules = table["module"].astype(str)
    module = module or modules.iloc[table["p"].fillna(1).argmin()]
    require_key(modules.unique(), module, "module", "the table")
    ax, table = axes(ax), table[modules == module]
    for group, colour in {"high": CATEGORICAL[5], "low": CATEGORICAL[0]}.items():
        curve = table[table["group"] == group]
        time, label = curve["time"], f"{group} score (n = {curve['at_risk'].iloc[0]:,})"
        ax.step(time, curve["survival"], where="post", color=colour, label=label)
        band: dict[str, Any] = {"step": "post", "color": colour, "alpha": 0.13, "linewidth": 0}
        ax.fill_between(time, curve["lower"], curve["upper"], **band)
        censored = curve[curve["censored"] > 0]
        ax.plot(censored["time"], censored["survival"], "|", color=colour, markersize=4)
    first = table.iloc[0]
    among = f", q = {first['q']:.2g} of {modules.nunique()}" if modules.nunique() > 1 else ""
    ax.set(title=plain(f"{module}: log-rank p = {first['p']:.2g}{among}"), ylim=(0, 1.02))
    ax.set(xlabel="time", ylabel="survival", xlim=(0, None))
    ax.legend(frameon=False, fontsize="small")
    return ax


def module_similarity(
    table: pd.DataFrame,
    measure: Literal["correlation", "jaccard"] = "correlation",
    *,
    ax: Axes | None = None,
) -> Axes:
    """The first fit's modules against the others', from ``jx.tl.compare_modules``.

    A star marks a module that is specific to its fit.
    """
    square = _square(table, measure)
    names = square.index + np.where(table["specific"], " ★", "")
    first = (table["fit"] == table["fit"].iloc[0]).to_numpy()
    if first.all():
        return empty(axes(ax), "Only one fit has modules")
    part = pd.DataFrame(square.to_numpy(), names, names).loc[first, ~first]
    title = "Modules between fits (★ specific)"
    ax = labelled_heatmap(part, title, measure, ax, CenteredNorm(halfrange=1))
    if measure == "jaccard":
        ax.images[-1].set(cmap=SEQUENTIAL, norm="linear", clim=(0, 1))
    return ax


def module_dendrogram(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The modules of ``jx.tl.compare_modules`` by weighted Jaccard, with programs in colour."""
    from scipy.cluster import hierarchy

    square, ax = _square(table, "jaccard"), axes(ax)
    links, (codes, programs) = dendrogram(square.to_numpy()), pd.factorize(table["program"])
    palette, program = [*colours(len(programs)), "0.6"], list(codes)
    for left, right in links[:, :2].astype(int):
        program.append(program[left] if program[left] == program[right] else -1)
    tree = hierarchy.dendrogram(links, no_plot=True, link_color_func=lambda k: str(program[k]))
    for distance, place, code in zip(
        tree["dcoord"], tree["icoord"], tree["color_list"], strict=True
    ):
        ax.plot(1 - np.array(distance), (np.array(place) - 5) / 10, color=palette[int(code)])
    tags = table["program"].fillna("").astype(str).replace(r"(.+)", r"  (\1)", regex=True)
    names = (square.index + tags.to_numpy())[tree["leaves"]]
    ax.set_yticks(range(len(names)), map(plain, names), fontsize=tick_size(names))
    ax.yaxis.tick_right()
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set(title="Programs", xlabel="weighted Jaccard similarity", xlim=(-0.02, 1))
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax


def _square(table: pd.DataFrame, measure: str) -> pd.DataFrame:
    require_table(table, ["fit", "module", "specific", "program"], "jx.tl.compare_modules")
    if measure not in {"correlation", "jaccard"}:
        raise InputError(f"measure={measure!r} must be 'correlation' or 'jaccard'.")
    names = pd.Index(table["fit"].astype(str) + " " + table["module"].astype(str))
    return pd.DataFrame(table[f"{measure}: " + names].to_numpy(float), names, names)
