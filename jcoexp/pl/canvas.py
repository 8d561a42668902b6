"""Figures, axes and colours that all plots share."""

import os
from collections.abc import Iterable, Sequence, Sized
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, Normalize, to_hex, to_rgb
from matplotlib.figure import Figure

from jcoexp.errors import InputError, listing
from jcoexp.io import replacing

PANEL = (4.8, 3.8)
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
# Okabe and Ito's palette, then Paul Tol's muted one: both are safe for colour-blind readers.
CATEGORICAL = [
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000"),
    *("#332288", "#44AA99", "#117733", "#999933", "#DDCC77", "#CC6677", "#882255", "#AA4499"),
]
POSITIVE, NEGATIVE, MUTED = CATEGORICAL[5], CATEGORICAL[0], "0.85"
CORRELATION_FLOOR = 0.3
"""No weaker correlation is drawn in the strongest colour, or as the widest line."""
SCORE_FLOOR = 0.5
"""The same for a module's score, which is in standard deviations, or a program's usage."""
MAX_NAMES = 30
"""As many names as can be read along a side of a panel."""


def panels(count: int, columns: int = 3) -> tuple[Figure, list[Axes]]:
    """A figure of several axes that pyplot does not know of, so it needs no screen."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((PANEL[0] * columns, PANEL[1] * rows), layout="constrained")
    parts = figure.subfigures(rows, columns, squeeze=False)  # each has margins of its own
    return figure, [part.add_subplot() for part in parts.ravel()[:count]]


def save(figure: Figure | Axes, path: str | os.PathLike[str], dpi: int = 130) -> None:
    """Write a figure, or that of some axes, atomically and in the format that the suffix names."""
    check_figure_path(path)
    whole: Any = figure.get_figure(root=True)
    with replacing(path) as draft:
        whole.savefig(draft, dpi=dpi, bbox_inches="tight")


def check_figure_path(path: str | os.PathLike[str]) -> None:
    """Refuse a suffix that names no format of figures."""
    if Path(path).suffix.lower()[1:] not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"The figure {path} must end in a suffix such as .png, .pdf or .svg.")


def axes(ax: Axes | None) -> Axes:
    """``ax``, or the axes of a new pyplot figure, without the top and right borders."""
    if ax is None:
        from matplotlib import pyplot  # chooses a backend, which only this case needs

        ax = pyplot.subplots(figsize=PANEL, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colours(count: int) -> list[str]:
    """That many colours for labels. Beyond the palette, each is the furthest from all before it.

    This is the rule of Glasbey et al. (2007), on a grid of RGB that is weighted as the eye does.
    """
    palette, weights = CATEGORICAL[:count], np.array([2, 4, 3])
    grid = np.array(list(product(np.linspace(0.15, 0.9, 9), repeat=3)))
    grid = grid[grid @ [0.3, 0.6, 0.1] < 0.8]  # lighter points would be lost on the page
    nearest = np.min([(grid - to_rgb(each)) ** 2 @ weights for each in CATEGORICAL], axis=0)
    while len(palette) < count:
        furthest = grid[nearest.argmax()]
        nearest = np.minimum(nearest, (grid - furthest) ** 2 @ weights)
        palette.append(to_hex(furthest))
    return palette


def plain(text: object) -> str:
    """A user's label, escaped so that matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


def centred(values: Any, floor: float) -> CenteredNorm:
    """A scale about zero that reaches at least ``floor``, and that outliers do not stretch."""
    sizes = np.abs(np.asarray(values, float))
    sizes = sizes[np.isfinite(sizes)]
    return CenteredNorm(halfrange=max(np.quantile(sizes, 0.99) if sizes.size else 0, floor))


def from_zero(values: Any, floor: float) -> Normalize:
    """A scale from zero that reaches at least ``floor``, and that outliers do not stretch."""
    return Normalize(0, centred(values, floor).halfrange)


def scale_for(values: np.ndarray) -> Normalize:
    """A scale for numbers of no known unit.

    Numbers of one sign get a scale at least as wide as their size, so that 0.087 and 0.089 look
    alike and not like opposites.
    """
    low, high = values.min(), values.max()
    if low < 0 < high:
        return centred(values, 1e-9)
    middle = (low + high) / 2
    reach = max(high - middle, abs(middle) / 2) or 1
    return Normalize(middle - reach, middle + reach)


def legend(ax: Axes, handles: Sequence[Any], names: Iterable[str]) -> None:
    """A legend to the right of the axes, where it hides nothing."""
    columns = 1 + len(handles) // 19
    style: dict[str, Any] = {"frameon": False, "fontsize": "x-small", "handlelength": 1.2}
    ax.legend(handles, names, loc="center left", bbox_to_anchor=(1, 0.5), ncols=columns, **style)


def colour_bar(ax: Axes, drawn: ScalarMappable, unit: str, gap: float = 0.03) -> None:
    """A colour bar that stays beside the axes when their aspect shrinks them."""
    ax.figure.colorbar(drawn, ax.inset_axes((1 + gap, 0.1, 0.035, 0.8)), label=unit)


def category_ticks(ax: Axes, places: Any, names: Iterable[object]) -> None:
    """Names along x, slanted if they would touch."""
    texts = [plain(name) for name in names]
    crowded = len(texts) * max(map(len, texts), default=0) > 36
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places, texts, fontsize=tick_size(texts), **(slant if crowded else {}))


def legible(places: Any, length: float, priority: Any = None) -> np.ndarray:
    """Which of some names along an axis to write, so that none touch: highest priority first."""
    places, kept = np.asarray(places), list[int]()
    order = range(len(places)) if priority is None else np.argsort(-priority, kind="stable")
    for candidate in order:
        if (np.abs(places[kept] - places[candidate]) >= length / MAX_NAMES).all():
            kept.append(candidate)
    return np.sort(np.array(kept, int))


def right_ticks(ax: Axes, places: Any, names: Iterable[object], size: float) -> None:
    """Names along the right side, beside those on the left."""
    right = ax.secondary_yaxis("right")
    right.set_ticks(places, map(plain, names), fontsize=size)
    right.tick_params(length=0)
    right.spines[:].set_visible(False)


def tick_size(names: Sized) -> float:
    """The size of type at which that many names fit along one axis."""
    return min(200 / max(len(names), 1), 9)


def empty(ax: Axes, reason: str) -> Axes:
    """Axes that say why there is nothing to draw."""
    ax.set_axis_off()
    ax.text(0.5, 0.5, reason, color="0.35", ha="center", va="center", transform=ax.transAxes)
    return ax


def require_table(table: Any, columns: Iterable[str], source: str) -> None:
    """Raise unless ``table`` has the columns that the analysis ``source`` returns."""
    if not (isinstance(table, pd.DataFrame) and set(columns) <= set(table)):
        raise InputError(f"This plot takes the table of {source}, with {listing(columns, 9)}.")
