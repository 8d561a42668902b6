"""Values drawn over the tissue."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from jcoexp import get
from jcoexp.errors import InputError, listing
from jcoexp.io.stored_networks import load_networks
from jcoexp.pl.canvas import (
    DIVERGING,
    SEQUENTIAL,
    axes,
    centred,
    colour_bar,
    colours,
    legend,
    plain,
)
from jcoexp.tl.degrees import groups_of

MOST_POINTS = 50_000
"""More cells than this are drawn as an image, which is as quick at a million."""
PIXELS = 400
MOST_IN_LEGEND = 32


def types(
    adata: ad.AnnData, *, key: str = "cssn", sample: Any = None, ax: Axes | None = None
) -> Axes:
    """The cell types of a CSSN result."""
    cells, places = _slice(adata, key, sample)
    column = cell_types(adata, key)
    codes, names = groups_of(adata.obs.iloc[cells], column)
    return scatter_labels(places, codes, names, column or "Cells", ax)


def degree(
    adata: ad.AnnData, gene: str, *, key: str = "cssn", sample: Any = None, ax: Axes | None = None
) -> Axes:
    """One gene's number of edges in each cell."""
    cells, places = _slice(adata, key, sample)
    values = get.networks(adata, key).degree(cells, gene).iloc[:, 0]
    return scatter_values(places, values, f"Degree of {gene}", "edges", ax, cmap=SEQUENTIAL)


def edge(
    adata: ad.AnnData,
    first: str,
    second: str,
    *,
    key: str = "cssn",
    sample: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """One pair's correlation in each cell."""
    cells, places = _slice(adata, key, sample)
    values = get.networks(adata, key).edge(first, second, cells)
    norm = centred(values)
    title = f"{first} – {second}"
    return scatter_values(places, values, title, "correlation", ax, cmap=DIVERGING, norm=norm)


def cell_types(adata: ad.AnnData, key: str) -> str | None:
    """The obs column of the types with which the networks were fitted, if it is there."""
    column = adata.uns[key]["settings"].get("cell_type_key")
    return column if column in adata.obs else None


def scatter_values(
    places: np.ndarray, values: Any, title: str, unit: str, ax: Axes | None, **style: Any
) -> Axes:
    """A number for each cell, with a colour bar."""
    ax = axes(ax)
    colour_bar(ax, _draw(ax, places, np.asarray(values), title, style), unit)
    return ax


def scatter_labels(
    places: np.ndarray, codes: np.ndarray, names: list[str], title: str, ax: Axes | None
) -> Axes:
    """A label for each cell, with a legend."""
    ax, palette = axes(ax), colours(len(names))
    style = {"cmap": ListedColormap(palette), "vmin": -0.5, "vmax": len(names) - 0.5}
    _draw(ax, places, codes, title, style)
    if len(names) <= MOST_IN_LEGEND:
        legend(ax, [Patch(color=colour) for colour in palette], map(plain, names))
    return ax


def _draw(ax: Axes, places: np.ndarray, values: np.ndarray, title: str, style: Any) -> Any:
    ax.set(title=plain(title), aspect="equal", xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    x, y = places[:, 0], places[:, 1]
    if len(places) <= MOST_POINTS:
        size = float(np.clip(25_000 / len(places), 1, 30))
        return ax.scatter(x, y, size, values, linewidths=0, rasterized=True, **style)
    # Each pixel shows one of its cells, as the topmost point would.
    side = max(np.ptp(x), np.ptp(y), 1e-9) / min(PIXELS, np.sqrt(len(x)) / 2)
    column, row = (((axis - axis.min()) / side).astype(int) for axis in (x, y))
    image = np.full((row.max() + 1, column.max() + 1), np.nan)
    image[row, column] = values
    extent = x.min(), x.min() + side * image.shape[1], y.min(), y.min() + side * len(image)
    return ax.imshow(image, origin="lower", extent=extent, interpolation="nearest", **style)


def _slice(adata: ad.AnnData, key: str, sample: Any) -> tuple[np.ndarray, np.ndarray]:
    """The cells to draw and their places. With no ``sample``, slices stand side by side."""
    stored = load_networks(adata, key)
    places, slices = stored.neighbourhoods.coordinates[:, :2], stored.neighbourhoods.slices
    names = list(stored.record["slices"])
    if sample is None:
        return np.arange(len(places)), side_by_side(places, slices)
    if str(sample) not in names:
        raise InputError(f"sample={sample!r} is no slice. Pass one of {listing(names, 20)}.")
    cells = np.flatnonzero(slices == names.index(str(sample)))
    return cells, places[cells]


def side_by_side(places: np.ndarray, slices: np.ndarray) -> np.ndarray:
    """Move each slice to its own place in a grid that is about square."""
    number = np.unique(slices, return_inverse=True)[1]
    local = places - pd.DataFrame(places).groupby(number).transform("min").to_numpy()
    width, height = 1.08 * local.max(axis=0) + 1e-9
    columns = int(
        np.clip(np.rint(np.sqrt((number.max() + 1) * height / width)), 1, number.max() + 1)
    )
    return local + np.column_stack([number % columns * width, -(number // columns) * height])
