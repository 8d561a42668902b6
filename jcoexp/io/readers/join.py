"""Joining a table of coordinates or labels to the cells, by id."""

import logging
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp.errors import InputError, listing
from jcoexp.io.readers import cosmx, names
from jcoexp.io.readers.annotations import Annotations, read_annotations
from jcoexp.io.readers.numbers import NUMBER
from jcoexp.io.readers.report import leave_out_cells
from jcoexp.options import ReadOptions

log = logging.getLogger("jcoexp")


def match_rows(table: Annotations, obs: pd.DataFrame) -> tuple[str, np.ndarray] | None:
    """The column that holds the cells' ids, and each cell's row or −1; None if there is none.

    Columns named as ids are tried first, so that a count of the rows is not taken for one.
    """
    named = [name for name in table.columns if names.ID.fullmatch(name)]
    first, *rest = table.columns
    start = [text.strip() for text in table.columns[first][:20].to_pylist()]
    counts_rows = any(start == [str(k + one) for k in range(len(start))] for one in (0, 1))
    others = [] if named and counts_rows else [first]
    others += [name for name in rest if not NUMBER.fullmatch(str(table.columns[name][0]))]
    for spell in (pd.Index, _as_in_r):
        cells = spell(obs.index)
        for group in (named, others) if cells.is_unique else ():
            found = {n: spell(cosmx.respell(table, n, obs)) for n in group}
            shared = {name: cells.isin(ids).sum() for name, ids in found.items()}
            if any(shared.values()):
                best = max(shared, key=shared.__getitem__)
                return best, _rows(table.path, found[best], cells)
    return None


def _as_in_r(ids: pd.Index) -> pd.Index:
    """R turns the column names AAAC-1 and 12 into AAAC.1 and X12."""
    return ids.str.replace(r"[^\w.]", ".", regex=True).str.replace(r"^X(\d)", r"\1", regex=True)


def _rows(path: Path, ids: pd.Index, cells: pd.Index) -> np.ndarray:
    places = cells.get_indexer(ids)
    known = np.flatnonzero(places >= 0)
    if (repeated := ids[known].duplicated()).any():
        raise InputError(
            f"{path} has several rows for {listing(ids[known][repeated].unique())}. Give each "
            "cell one row."
        )
    rows = np.full(len(cells), -1)
    rows[places[known]] = known
    return rows


def annotate(adata: ad.AnnData, path: Path, role: str, options: ReadOptions) -> ad.AnnData:
    """Add the columns of a table to ``obs``, and its coordinates to ``obsm["spatial"]``.

    A cell that a table of coordinates lacks is left out. One with no labels keeps missing values.
    """
    cells = adata.obs_names
    if cells.has_duplicates:
        raise InputError(
            f"Several cells are named {listing(cells[cells.duplicated()].unique())}, so {path} "
            "cannot be joined by cell id. Give each cell its own."
        )
    table = read_annotations(path, role, cells, options)
    if role == "coordinates" and (axes := _only_axes(table)):
        if len(places := table.coordinates(axes)) != len(cells):
            raise InputError(
                f"{path} has no cell ids, and {len(places):,} rows for {len(cells):,} cells. Add a "
                "column of ids."
            )
        log.info(f"{path.name} has no cell ids, so its rows are taken in the order of the cells.")
        adata.obsm["spatial"] = places
        return adata
    if (match := match_rows(table, adata.obs)) is None:
        first = next((n for n in table.columns if names.ID.fullmatch(n)), next(iter(table.columns)))
        raise InputError(
            f"No column of {path} holds the cells' ids, which are {listing(cells, 3)}; its column "
            f"{first!r} has {listing(table.ids(first), 3)}. Use the same ids in both."
        )
    key, rows = match
    absent = rows < 0
    table.columns = {name: column.take(rows[~absent]) for name, column in table.columns.items()}
    others = [name for name in table.columns if name != key and name != "column 1"]
    if role == "coordinates":
        axes = names.coordinate_columns(others)[0] or (others if len(others) == 2 else [])
        if not axes:
            raise InputError(
                f"It is not clear which columns of {path} are coordinates; it has "
                f"{listing(others, 20)}. Name them x, y and perhaps z."
            )
        adata = leave_out_cells(adata, absent, f"cells that {path.name} does not place")
        adata.obsm["spatial"] = table.coordinates(axes)
        others = [name for name in others if name not in axes and name not in adata.obs]
    elif not others:
        raise InputError(f"{path} has cell ids, but no column of labels beside them.")
    elif absent.any():
        log.warning(f"{path.name} has no row for {absent.sum():,} cells: {listing(cells[absent])}.")
    if replaced := [name for name in others if name in adata.obs]:
        log.warning(f"The columns {listing(replaced)} of {path.name} replace those in obs.")
    for name in others:
        adata.obs[name] = pd.Series(table.typed(name, options.missing), cells[~absent])
    name_cell_types(adata.obs, others)
    return adata


def _only_axes(table: Annotations) -> list[str]:
    """The columns of coordinates, if the table has no others."""
    axes = names.coordinate_columns(table.columns)[0]
    return axes if len(axes) == len(table.columns) else []


def name_cell_types(obs: pd.DataFrame, columns: list[str]) -> None:
    """Repeat a column such as "Cell Type" under the name that the methods look for."""
    found = [name for name in columns if names.CELL_TYPE.fullmatch(name)]
    if len(found) == 1 and "cell_type" not in obs:
        obs["cell_type"] = obs[found[0]]
