"""A point for each cell, in the tissue or in an embedding."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, ListedColormap, Normalize
from matplotlib.patches import Patch

from jcoexp.pl.canvas import (
    DIVERGING,
    MUTED,
    SEQUENTIAL,
    axes,
    colour_bar,
    colours,
    legend,
    plain,
    scale_for,
)

MAX_POINTS = 50_000
"""More cells than this are drawn as an image, which is as quick at a million."""
PIXELS = 400
MAX_IN_LEGEND = 37


def scatter_values(
    places: np.ndarray,
    values: Any,
    title: str,
    unit: str,
    ax: Axes | None,
    norm: Normalize | None = None,
) -> Axes:
    """A number for each cell, with a colour bar. A ``norm`` about zero gets diverging colours.

    Cells that have NaN are grey, and lie beneath the others.
    """
    ax, values, norm = axes(ax), np.asarray(values), norm or scale_for(np.asarray(values))
    if (missing := np.isnan(values)).any():
        _draw(ax, places, np.where(missing, 0, np.nan), title, {"cmap": ListedColormap([MUTED])})
    style = {"cmap": DIVERGING if isinstance(norm, CenteredNorm) else SEQUENTIAL, "norm": norm}
    colour_bar(ax, _draw(ax, places, values, title, style), unit)
    return ax


def scatter_labels(
    places: np.ndarray,
    codes: np.ndarray,
    names: list[str],
    title: str,
    ax: Axes | None,
    palette: Any = None,
) -> Axes:
    """A label for each cell, with a legend."""
    ax, palette = axes(ax), palette or colours(len(names))
    style = {"cmap": ListedColormap(palette), "vmin": -0.5, "vmax": len(names) - 0.5}
    _draw(ax, places, codes, title, style)
    if len(names) <= MAX_IN_LEGEND:
        legend(ax, [Patch(color=colour) for colour in palette], map(plain, names))
    return ax


def _draw(ax: Axes, places: np.ndarray, values: np.ndarray, title: str, style: Any) -> Any:
    ax.set(title=plain(title), aspect="equal", xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    order = np.random.default_rng(0).permutation(len(places))  # or the last group would hide all
    (x, y), values = places[order].T, values[order]
    if len(places) <= MAX_POINTS:
        size = float(np.clip(25_000 / len(places), 1, 30))
        return ax.scatter(x, y, size, values, linewidths=0, rasterized=True, **style)
    # Each pixel shows one of its cells, as the topmost point would.
    side = np.max([np.ptp(x), np.ptp(y), 1e-9]) / min(PIXELS, np.sqrt(len(x)) / 2)
    column, row = (((axis - axis.min()) / side).astype(int) for axis in (x, y))
    image = np.full((row.max() + 1, column.max() + 1), np.nan)
    image[row, column] = values
    extent = x.min(), x.min() + side * image.shape[1], y.min(), y.min() + side * len(image)
    return ax.imshow(image, origin="lower", extent=extent, interpolation="nearest", **style)
