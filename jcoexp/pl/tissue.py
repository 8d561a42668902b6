"""Values drawn over the tissue."""

from typing import Any, NamedTuple

import anndata as ad
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jcoexp import get
from jcoexp._adata.columns import aligned, numbers, require_key
from jcoexp._adata.places import read_slices
from jcoexp._adata.record import is_record, open_record
from jcoexp._adata.stored_networks import load_networks
from jcoexp.errors import InputError
from jcoexp.options import CssnOptions
from jcoexp.pl.canvas import (
    CORRELATION_FLOOR,
    MUTED,
    PANEL,
    SCORE_FLOOR,
    centred,
    colours,
    from_zero,
    plain,
)
from jcoexp.pl.points import scatter_labels, scatter_values
from jcoexp.tl.inputs import batch_column, named_score, setting
from jcoexp.tl.networks.degrees import groups_of

DEGREE_FLOOR, SHARE_FLOOR = 5, 0.2
"""The least that the colour scales of edges and of foreign shares reach."""


def types(
    adata: ad.AnnData,
    groupby: str | None = None,
    *,
    key: str = "cssn",
    sample: str | None = None,
    spatial_key: str = "spatial",
    sample_key: str | None = None,
    batch_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """An obs column of labels, by default the cell types.

    The places are those of the networks under ``key``. Before a fit, they are read with
    ``spatial_key`` and ``sample_key``. With no ``sample``, the slices stand side by side.
    """
    view = tissue_view(adata, key, sample, spatial_key, sample_key or batch_key)
    column = groupby or cell_types(adata, key)
    return _labels(adata.obs, column, view, ax)


def degree(
    adata: ad.AnnData,
    gene: str,
    *,
    key: str = "cssn",
    sample: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One gene's number of edges in each cell."""
    networks, view = get.networks(adata, key), tissue_view(adata, key, sample)
    values = networks.degree(view.cells, gene).iloc[:, 0]
    norm = from_zero([values.max()], DEGREE_FLOOR)
    ax = scatter_values(view.places, values, f"Degree of {gene}", "edges", ax, norm)
    return view.captioned(ax)


def foreign_share(
    adata: ad.AnnData, *, key: str = "cssn", sample: str | None = None, ax: Axes | None = None
) -> Axes:
    """The share of each cell's molecules that the fit put down to cells of other types."""
    open_record(adata, key, "cssn")
    if (column := f"{key}_foreign_share") not in adata.obs:
        raise InputError(
            f"The networks under {key!r} were not adjusted for contamination, so there are no "
            "foreign shares. Run jx.tl.cssn with its defaults, on counts of cells that have types."
        )
    view = tissue_view(adata, key, sample)
    share = adata.obs[column].to_numpy()[view.cells]
    title, norm = f"Foreign molecules: {share.mean():.1%} on average", from_zero(share, SHARE_FLOOR)
    return view.captioned(scatter_values(view.places, share, title, "share of the cell", ax, norm))


def edge(
    adata: ad.AnnData,
    first: str,
    second: str,
    *,
    thresholded: bool = False,
    key: str = "cssn",
    sample: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One pair's correlation in each cell, or with ``thresholded`` whether it is an edge."""
    networks, view = get.networks(adata, key), tissue_view(adata, key, sample)
    values, title = networks.edge(first, second, view.cells).to_numpy(), f"{first} – {second}"
    if not thresholded:
        norm = centred(values, CORRELATION_FLOOR)
        return view.captioned(scatter_values(view.places, values, title, "correlation", ax, norm))
    present = networks.adjacency(view.cells, [first, second])[:, 0, 1]
    names = [f"no edge ({(~present).sum():,})", f"edge ({present.sum():,})"]
    ax = scatter_labels(view.places, present.astype(int), names, title, ax, [MUTED, "black"])
    return view.captioned(ax)


def module(
    adata: ad.AnnData,
    module: str,
    *,
    key: str = "sclm",
    sample: str | None = None,
    spatial_key: str = "spatial",
    sample_key: str | None = None,
    batch_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A module's score or a program's usage in each cell. Slices are by default the fit's datasets."""
    values, title, unit = named_score(adata, key, module)
    sample_key = sample_key or batch_key
    if not is_record(adata.uns.get("cssn"), "cssn"):
        sample_key = sample_key or batch_column(adata, key)
    view = tissue_view(adata, "cssn", sample, spatial_key, sample_key)
    norm = centred(values, SCORE_FLOOR)
    return view.captioned(scatter_values(view.places, values[view.cells], title, unit, ax, norm))


def values(
    adata: ad.AnnData,
    column: Any,
    *,
    key: str = "cssn",
    sample: str | None = None,
    spatial_key: str = "spatial",
    sample_key: str | None = None,
    batch_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Any number or label for each cell: the name of an obs column, or a Series indexed by cell."""
    obs = adata.obs
    if not isinstance(column, str):
        given = aligned(pd.Series(column), adata.obs_names)
        if not given.index.equals(adata.obs_names):
            raise InputError("column= must be an obs column, or a Series with every cell's name.")
        column = str(given.name or "value")
        obs = given.to_frame(column)
    view = tissue_view(adata, key, sample, spatial_key, sample_key or batch_key)
    require_key(obs, column, "column", "adata.obs")
    if obs[column].infer_objects().dtype.kind not in "iuf":
        return _labels(obs, column, view, ax)
    shown = numbers(obs.iloc[view.cells], column, "column")
    return view.captioned(scatter_values(view.places, shown, column, "", ax))


def cell_types(adata: ad.AnnData, key: str) -> str | None:
    """The obs column of the networks' types, or else the usual one, if it labels every cell."""
    column = setting(adata, key, "cell_type_key") or "cell_type"
    return column if column in adata.obs and adata.obs[column].notna().all() else None


class View(NamedTuple):
    """The cells to draw, where, and the top left corner of each slice if there are several."""

    cells: np.ndarray
    places: np.ndarray
    corners: dict[str, np.ndarray]

    def captioned(self, ax: Axes) -> Axes:
        for name, (x, y) in self.corners.items():
            ax.text(x, y, plain(name), fontsize="x-small", color="0.3", va="bottom")
        return ax


def _labels(obs: pd.DataFrame, column: str | None, view: View, ax: Axes | None) -> Axes:
    """Each label keeps the colour that it has among all cells, whichever slice is drawn."""
    codes, names = groups_of(obs.iloc[view.cells], column)
    everyone = groups_of(obs.dropna(subset=column) if column else obs, column).names
    palette = pd.Series(colours(len(everyone)), everyone)[names].tolist()
    ax = scatter_labels(view.places, codes, names, column or "Cells", ax, palette)
    return view.captioned(ax)


def tissue_view(
    adata: ad.AnnData,
    key: str,
    sample: Any,
    spatial_key: str = "spatial",
    sample_key: str | None = None,
) -> View:
    """One slice, or all side by side; at the places of the networks under ``key``, if any."""
    unasked = spatial_key == "spatial" and sample_key is None
    if unasked and is_record(adata.uns.get(key), "cssn"):
        stored = load_networks(adata, key)
        places, slices = stored.neighbourhoods.coordinates, stored.neighbourhoods.slices
        names = list(stored.record["slices"])
    else:
        options = CssnOptions(spatial_key=spatial_key, sample_key=sample_key)
        places, (slices, names, _) = read_slices(adata, options)
    present = np.flatnonzero(np.bincount(slices))
    if sample is not None:
        require_key([names[k] for k in present], str(sample), "sample", "the tissue")
        cells = np.flatnonzero(slices == names.index(str(sample)))
        return View(cells, places[cells, :2], {})
    if len(present) == 1:
        return View(np.arange(len(places)), places[:, :2], {})
    moved, corners = _side_by_side(places[:, :2], np.searchsorted(present, slices))
    return View(
        np.arange(len(places)), moved, {names[k]: corners[n] for n, k in enumerate(present)}
    )


def _side_by_side(places: np.ndarray, slices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move each slice to its own place in a grid of about a panel's shape."""
    count = slices.max() + 1
    local = places - pd.DataFrame(places).groupby(slices).min().to_numpy()[slices]
    size = local.max(axis=0) + 0.12 * local.max() + 1e-9
    shapes = np.array([(columns, -(-count // columns)) for columns in range(1, count + 1)])
    columns = shapes[(shapes * size / PANEL).max(axis=1).argmin(), 0]
    origins = np.column_stack([np.arange(count) % columns, -(np.arange(count) // columns)]) * size
    tops = pd.Series(local[:, 1]).groupby(slices).max().to_numpy() + 0.015 * local.max()
    return local + origins[slices], origins + np.column_stack([0 * tops, tops])
