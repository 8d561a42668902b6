"""Tables about cells, such as coordinates and labels, and joining them by cell id."""

import logging
import re
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jcoexp.errors import InputError, listing
from jcoexp.io.readers import names
from jcoexp.io.readers.grid import Grid, is_table, tidy
from jcoexp.io.readers.numbers import NUMBER, NumberReader
from jcoexp.io.readers.report import leave_out_cells
from jcoexp.options import ReadOptions

log = logging.getLogger("jcoexp")

VISIUM_COLUMNS = [
    "barcode",
    "in_tissue",
    "array_row",
    "array_col",
    "pxl_row_in_fullres",
    "pxl_col_in_fullres",
]
UNNAMED_COLUMNS = {
    ("coordinates", 3): ["cell", "x", "y"],
    ("coordinates", 4): ["cell", "x", "y", "z"],
    ("coordinates", 6): VISIUM_COLUMNS,
    ("labels", 2): ["cell", "cell_type"],
}
"""The columns of a table that has no header, by its role and its width."""


@dataclass
class Annotations:
    """Columns of text that describe cells, and the reader of their numbers."""

    path: Path
    columns: dict[str, pa.Array]
    numbers: NumberReader

    def text(self, name: str) -> pd.Categorical:
        """A column as tidy text, with its categories in order of appearance."""
        encoded = self.columns[name].dictionary_encode()
        merged, found = pd.factorize(np.array([*map(tidy, encoded.dictionary.to_pylist())], object))
        return pd.Categorical.from_codes(merged[encoded.indices.to_numpy()], found)

    def ids(self, name: str) -> pd.Index:
        """A column as ids. CosMx numbers its cells anew in each field of view."""
        ids = pd.Index([*map(tidy, self.columns[name].to_pylist())])
        if name == "cell_ID" and "fov" in self.columns:
            return self.ids("fov") + "_" + ids
        return ids

    def coordinates(self, axes: list[str]) -> np.ndarray:
        """Cells × axes. All of them are evidence of the decimal mark."""
        texts = pa.concat_arrays([self.columns[axis] for axis in axes])
        n_rows = len(texts) // len(axes)
        values = self.numbers(texts, lambda k: f"the column {axes[k // n_rows]!r}")
        return np.ascontiguousarray(values.reshape(len(axes), -1).T)

    def typed(self, name: str, missing: str) -> np.ndarray | pd.Categorical:
        """Numbers if the column measures something, and otherwise categories of text."""
        if not names.LABEL.fullmatch(name) and not self._has_codes(name):
            with suppress(InputError):
                values = copy(self.numbers)(self.columns[name], str)  # text must not set the mark
                whole = (np.abs(values) < 2**53).all() and (values == np.rint(values)).all()
                return values.astype(np.int64) if whole else values
        text = self.text(name)
        if missing and missing in text.categories:
            log.warning(
                f"Read {missing!r} as missing in {(text == missing).sum():,} rows of the column "
                f"{name!r}. If it is a label, pass missing=''."
            )
        return text.set_categories(sorted(set(text.categories) - {"", missing}, key=_natural))

    def _has_codes(self, name: str) -> bool:
        """Leading zeros and very many digits would not survive as numbers."""
        found = pc.match_substring_regex(self.columns[name], r"^\s*(0\d+|\d{16,})\s*$")
        return bool(pc.any(found).as_py())


def _natural(label: str) -> list[str]:
    """Sorts 2 before 10."""
    return [part.zfill(24) if part.isdigit() else part for part in re.split(r"(\d+)", label)] + [
        label
    ]


def column_names(header: list[str], positions: list[int], path: Path) -> list[str]:
    """Distinct names for some columns, which an h5ad can hold."""
    chosen = pd.Index([header[k].replace("/", "_") or f"column {k + 1}" for k in positions])
    if chosen.has_duplicates:
        repeated = listing(chosen[chosen.duplicated()])
        raise InputError(f"{path} has several columns named {repeated}. Rename them.")
    return list(chosen)


def read_annotations(path: Path, role: str, cells: pd.Index, options: ReadOptions) -> Annotations:
    """A table as text. If its first row is about one of ``cells``, it has no header."""
    path = path.expanduser()
    if not path.is_file():
        raise InputError(f"{role}={str(path)!r} is no file.")
    if path.suffix.lower() == ".parquet":
        return _read_parquet(path)
    if not is_table(path):
        raise InputError(f"{role}={str(path)!r} must be a CSV, TSV, xlsx or Parquet table.")
    grid = Grid(path, options, role)
    header, first = [grid.header[k] for k in grid.used], grid.header[grid.used[0]]
    numeric = role == "coordinates" and first and all(map(NUMBER.fullmatch, header[1:]))
    if numeric or (first in cells and not names.ID.fullmatch(first)):
        if (role, len(header)) not in UNNAMED_COLUMNS:
            raise InputError(f"{path} has no header. Add a first row that names its columns.")
        grid.without_header()
        header = UNNAMED_COLUMNS[role, len(header)]
    else:
        header = column_names(grid.header, grid.used, path)
    parts = zip(*([block.column(k) for k in grid.used] for block in grid.blocks()), strict=True)
    return Annotations(
        path, dict(zip(header, map(pa.concat_arrays, parts), strict=True)), grid.numbers
    )


def _read_parquet(path: Path) -> Annotations:
    from pyarrow import parquet

    try:
        table = parquet.read_table(path)
        columns = {
            name: column.combine_chunks().cast(pa.string()).fill_null("")
            for name, column in zip(table.column_names, table.columns, strict=True)
            if not pa.types.is_nested(column.type)
        }
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error
    return Annotations(path, columns, NumberReader(path, "point", ""))


def match_rows(table: Annotations, cells: pd.Index) -> tuple[str, np.ndarray] | None:
    """The column that holds ids of ``cells``, and each cell's row or −1; None if there is none.

    Columns named as ids are tried first, so that a count of the rows is not taken for one.
    """
    named = [name for name in table.columns if names.ID.fullmatch(name)]
    others = [
        name
        for k, (name, column) in enumerate(table.columns.items())
        if name not in named
        and (not NUMBER.fullmatch(str(column[0])) if k else not (named and is_count(column)))
    ]
    for spell in (pd.Index, _as_in_r):
        wanted = spell(cells)
        for group in (named, others) if wanted.is_unique else ():
            found = {name: spell(table.ids(name)) for name in group}
            shared = {name: wanted.isin(ids).sum() for name, ids in found.items()}
            if any(shared.values()):
                best = max(shared, key=shared.__getitem__)
                return best, _rows(table.path, found[best], wanted)
    return None


def is_count(column: pa.Array) -> bool:
    """Whether a column only counts the rows, as R and pandas do where they have no names."""
    first = [text.strip() for text in column[:20].to_pylist()]
    return any(first == [str(start + k) for k in range(len(first))] for start in (0, 1))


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
    if (match := match_rows(table, cells)) is None:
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
        axes = _axes(path, others)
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


def name_cell_types(obs: pd.DataFrame, columns: list[str]) -> None:
    """Repeat a column such as "Cell Type" under the name that the methods look for."""
    found = [name for name in columns if names.CELL_TYPE.fullmatch(name)]
    if len(found) == 1 and "cell_type" not in obs:
        obs["cell_type"] = obs[found[0]]


def _axes(path: Path, columns: list[str]) -> list[str]:
    if axes := names.coordinate_columns(columns):
        return axes
    if len(columns) == 2:
        return columns
    raise InputError(
        f"It is not clear which columns of {path} are coordinates; it has {listing(columns, 20)}. "
        "Name them x, y and perhaps z."
    )
