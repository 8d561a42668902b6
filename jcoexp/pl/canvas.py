"""Figures, axes and colours that all plots share."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from jcoexp.io import replacing

PANEL = (4.8, 3.8)
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
# Okabe and Ito's palette, then Paul Tol's muted one: both are safe for colour-blind readers.
CATEGORICAL = [
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000"),
    *("#332288", "#44AA99", "#117733", "#999933", "#DDCC77", "#CC6677", "#882255", "#AA4499"),
]


def panels(count: int, columns: int = 3) -> tuple[Figure, list[Axes]]:
    """A figure of several axes that pyplot does not know of, so it needs no screen."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((PANEL[0] * columns, PANEL[1] * rows), layout="constrained")
    parts = figure.subfigures(rows, columns, squeeze=False)  # each has margins of its own
    return figure, [part.add_subplot() for part in parts.ravel()[:count]]


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure atomically, in the format that the suffix names."""
    with replacing(path) as draft:
        figure.savefig(draft, dpi=130)


def axes(ax: Axes | None) -> Axes:
    """``ax``, or the axes of a new pyplot figure, without the top and right borders."""
    if ax is None:
        from matplotlib import pyplot  # chooses a backend, which only this case needs

        ax = pyplot.subplots(figsize=PANEL, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colours(count: int) -> Any:
    """That many distinct colours."""
    if count <= len(CATEGORICAL):
        return CATEGORICAL[:count]
    return mpl.colormaps[SEQUENTIAL](np.linspace(0, 1, count))


def plain(text: object) -> str:
    """A user's label, escaped so that matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


def centred(values: Any) -> CenteredNorm:
    """A scale about zero that a few extreme values do not stretch."""
    sizes = np.abs(np.asarray(values, float))
    sizes = sizes[np.isfinite(sizes)]
    return CenteredNorm(halfrange=max(np.quantile(sizes, 0.99) if sizes.size else 0, 1e-3))


def legend(ax: Axes, handles: Sequence[Any], names: Iterable[str]) -> None:
    """A legend to the right of the axes, where it hides nothing."""
    columns = 1 + len(handles) // 19
    style: dict[str, Any] = {"frameon": False, "fontsize": "x-small", "handlelength": 1.2}
    ax.legend(handles, names, loc="center left", bbox_to_anchor=(1, 0.5), ncols=columns, **style)


def colour_bar(ax: Axes, drawn: ScalarMappable, unit: str) -> None:
    """A colour bar that stays beside the axes when their aspect shrinks them."""
    ax.figure.colorbar(drawn, ax.inset_axes((1.03, 0.1, 0.035, 0.8)), label=unit)
