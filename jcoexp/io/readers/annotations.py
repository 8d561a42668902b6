"""Tables about cells, such as coordinates and labels, as columns of text."""

import logging
import re
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jcoexp.errors import InputError, listing
from jcoexp.io.readers import names
from jcoexp.io.readers.grid import Grid, is_table, open_grid, tidy
from jcoexp.io.readers.numbers import MISSING, NUMBER, NumberReader
from jcoexp.options import ReadOptions

log = logging.getLogger("jcoexp")

VISIUM = "barcode in_tissue array_row array_col pxl_row_in_fullres pxl_col_in_fullres"
UNNAMED_COLUMNS = {
    "coordinates": {2: "x y", 3: "cell x y", 4: "cell x y z", 6: VISIUM},
    "labels": {2: "cell cell_type"},
}
"""The columns of a table that has no header, by its role and its width."""


@dataclass
class Annotations:
    """Columns of text that describe cells, and the reader of their numbers."""

    path: Path
    columns: dict[str, pa.Array]
    numbers: NumberReader

    @classmethod
    def from_blocks(
        cls, grid: Grid, titles: list[str], blocks: list[list[pa.Array]]
    ) -> "Annotations":
        """The columns of some blocks, under distinct names that an h5ad can hold."""
        chosen = pd.Index([title.replace("/", "_") for title in titles])
        if chosen.has_duplicates:
            repeated = listing(chosen[chosen.duplicated()])
            raise InputError(f"{grid.path} has several columns named {repeated}. Rename them.")
        columns = map(pa.concat_arrays, zip(*blocks, strict=True))
        return cls(grid.path, dict(zip(chosen, columns, strict=True)), grid.numbers)

    def ids(self, name: str) -> pd.Index:
        """A column as tidy text. CosMx numbers its cells anew in each field of view."""
        encoded = self.columns[name].dictionary_encode()
        ids = pd.Index([*map(tidy, encoded.dictionary.to_pylist())])[encoded.indices.to_numpy()]
        if name == "cell_ID" and "fov" in self.columns and ids.str.isdigit().any():
            return self.ids("fov") + "_" + ids
        return ids

    def coordinates(self, axes: list[str]) -> np.ndarray:
        """Cells × axes. All of them are evidence of the decimal mark."""
        texts = pa.concat_arrays([self.columns[axis] for axis in axes])
        values = self.numbers(texts, lambda k: f"the column {axes[k * len(axes) // len(texts)]!r}")
        return np.ascontiguousarray(values.reshape(len(axes), -1).T)

    def typed(self, name: str, missing: str) -> np.ndarray | pd.Categorical:
        """Numbers if the column measures something, and otherwise categories of text."""
        # Leading zeros and very many digits would not survive as numbers.
        codes = pc.match_substring_regex(self.columns[name], r"^\s*(0\d+|\d{16,})\s*$")
        if not names.LABEL.fullmatch(name) and not pc.any(codes).as_py():
            try:
                numbers = copy(self.numbers)  # text must not set the mark
                values = numbers(self.columns[name], lambda _: f"the column {name!r}")
                whole = (np.abs(values) < 2**53).all() and (values == np.rint(values)).all()
                return values.astype(np.int64) if whole else values
            except InputError as error:
                if all(t in MISSING or NUMBER.fullmatch(t) for t in self.ids(name).unique()):
                    log.warning(f"Read the column {name!r} as text. {error}")
        text = self.ids(name)
        if missing and (n_missing := (text == missing).sum()):
            log.warning(
                f"Read {missing!r} as missing in {n_missing:,} rows of the column {name!r}. If it "
                "is a label, pass missing=''."
            )
        kept = text.where(~text.isin(["", missing]))
        return pd.Categorical(kept, sorted(kept.dropna().unique(), key=_natural))


def _natural(label: str) -> tuple[str, str]:
    """Sorts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), label), label


def read_annotations(path: Path, role: str, cells: pd.Index, options: ReadOptions) -> Annotations:
    """A table as text. If its first row is about one of ``cells``, it has no header."""
    path = path.expanduser()
    if not path.is_file():
        raise InputError(f"{role}={str(path)!r} is no file.")
    if path.name.lower().endswith((".parquet", ".parquet.gz")):
        return _read_parquet(path)
    if not is_table(path):
        raise InputError(f"{role}={str(path)!r} must be a CSV, TSV, xlsx or Parquet table.")
    with open_grid(path, options, role) as grid:
        titles, first = grid.titles(grid.used), grid.header[grid.used[0]]
        numeric = role == "coordinates" and first and all(map(NUMBER.fullmatch, titles[1:]))
        is_cell = first in cells or names.COSMX_ID.fullmatch(first)
        headless = numeric or (is_cell and not names.ID.fullmatch(first))
        if headless and not (titles := UNNAMED_COLUMNS.get(role, {}).get(len(titles), "").split()):
            raise InputError(f"{path} has no header. Add a first row that names its columns.")
        blocks = [
            [texts.take(codes[:, k]) for k in grid.used]
            for _, codes, texts in grid.blocks(not headless)
        ]
    return Annotations.from_blocks(grid, titles, blocks)


def _read_parquet(path: Path) -> Annotations:
    from pyarrow import parquet

    try:
        with pa.input_stream(path) as file:  # GEO compresses every file
            table = parquet.read_table(pa.BufferReader(file.read()))
        columns = {
            name: column.combine_chunks().cast(pa.string()).fill_null("")
            for name, column in zip(table.column_names, table.columns, strict=True)
            if not pa.types.is_nested(column.type)
        }
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error
    return Annotations(path, columns, NumberReader(path, "point", ""))
