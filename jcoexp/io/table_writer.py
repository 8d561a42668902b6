"""Writing tables, whole or a block at a time, so that text stays text, and reading them back."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from jcoexp.errors import InputError, listing, require_extra
from jcoexp.io.atomic import replacing

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
SHEET_ROWS, SHEET_COLUMNS, SHEET_TEXT = 1_048_575, 16_384, 32_767
"""What a worksheet holds: rows under the header, columns, and characters in a cell."""
FORMULA = re.compile(r"(?![+-]?\d*\.?\d*\Z)\s*[=+\-@]")
"""The start of text that a spreadsheet would evaluate. A signed number is harmless."""
NAMES = ("cell", "gene", "group", "module", "fit", "term", "trial")
"""The columns of results whose values are names, however much they look like numbers."""


def write_table(frame: pd.DataFrame | pd.Series, path: str | os.PathLike[str]) -> None:
    """Write a table as .csv, .tsv, .csv.gz, .tsv.gz, .parquet or .xlsx, as the suffix says.

    The index becomes the first columns, unless it is an unnamed count of the rows. No text can
    act as a formula: xlsx cells are typed as text, and in CSV and TSV, which have no types, text
    such as ``=1+1`` is given a leading apostrophe. On failure an existing file is left as it was.
    """
    write_blocks([_flat(pd.DataFrame(frame))], path)


def write_blocks(blocks: Iterable[pd.DataFrame], path: str | os.PathLike[str]) -> int:
    """Write one or more frames with the same columns as one table, and count its rows."""
    suffix = table_suffix(path)
    with replacing(path) as draft:
        if suffix == ".xlsx":
            return _write_sheet(iter(blocks), draft)
        return _write_arrow(iter(blocks), draft, suffix)


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A table of results that `write_table` wrote. Names stay text, even ``NA`` and ``01``."""
    source, suffix = Path(path).expanduser(), table_suffix(path)
    settings = {"dtype": dict.fromkeys(NAMES, str), "keep_default_na": False, "na_values": [""]}
    try:
        if suffix == ".parquet":
            return pd.read_parquet(source)
        if suffix == ".xlsx":
            return pd.read_excel(source, **settings)
        table = pd.read_csv(source, sep="\t" if ".tsv" in suffix else ",", **settings)
    except (OSError, ValueError, BadZipFile) as error:
        raise InputError(f"{source} cannot be read as a table: {error}") from error
    for name in table.columns[[dtype.kind == "O" for dtype in table.dtypes]]:
        table[name] = table[name].map(restored, na_action="ignore")
    return table.rename(columns=restored)


def table_suffix(path: str | os.PathLike[str]) -> str:
    """The format that a path asks for."""
    for suffix in SUFFIXES:
        if Path(path).name.lower().endswith(suffix):
            if suffix == ".xlsx":
                require_extra("openpyxl", "excel", "An xlsx file")
            return suffix
    raise InputError(f"The table {path} must end in one of {listing(SUFFIXES, 6)}.")


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame with no index, one row of names, and numbers or text in every column."""
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame]
    frame = frame.set_axis(names, axis="columns")
    if frame.index.names != [None] or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()]
        raise InputError(f"The table has several columns named {listing(repeated)}. Rename them.")
    frame = frame.infer_objects()
    for name in frame.columns[frame.dtypes == object]:  # noqa: E721
        frame[name] = frame[name].map(_plain, na_action="ignore")
    return frame


def _plain(value: Any) -> Any:
    return ", ".join(map(str, value)) if pd.api.types.is_list_like(value) else value


def _write_arrow(blocks: Iterator[pd.DataFrame], path: Path, suffix: str) -> int:
    import pyarrow as pa
    from pyarrow import csv, parquet

    text = str if suffix == ".parquet" else _defused

    def column(values: pd.Series) -> Any:
        if values.dtype.kind != "O":
            return pa.array(values)
        if isinstance(values.dtype, pd.CategoricalDtype):
            codes, names = values.cat.codes.to_numpy(), values.cat.categories
        else:
            codes, names = pd.factorize(values)
        if names.dtype.kind != "O":
            return pa.array(names).take(pa.array(codes, mask=codes < 0))
        words = pa.array([text(str(name)) for name in names], pa.string())
        return words.take(pa.array(codes, mask=codes < 0))

    tables = (pa.table({text(name): column(block[name]) for name in block}) for block in blocks)
    first, n_rows = next(tables), 0
    with pa.output_stream(path, "gzip" if suffix.endswith(".gz") else None) as stream:
        if suffix == ".parquet":
            writer = parquet.ParquetWriter(stream, first.schema, compression="zstd")
        else:
            style = csv.WriteOptions(delimiter="\t" if ".tsv" in suffix else ",")
            writer = csv.CSVWriter(stream, first.schema, write_options=style)
        with writer:
            for table in chain([first], tables):
                writer.write_table(table)
                n_rows += len(table)
    return n_rows


def _defused(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def restored(value: Any) -> Any:
    """A value without the apostrophe that kept it from being a formula."""
    defused = isinstance(value, str) and value[:1] == "'" and FORMULA.match(value, 1)
    return value[1:] if defused else value


def _write_sheet(blocks: Iterator[pd.DataFrame], path: Path) -> int:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    kept, n_rows = [], 0
    for block in blocks:
        kept.append(block)
        n_rows += len(block)
        if n_rows > SHEET_ROWS or block.shape[1] > SHEET_COLUMNS:
            raise InputError(
                f"A worksheet holds {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns, and this "
                "table has more. Write .csv or .parquet."
            )
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if pd.isna(value):
            return None
        if isinstance(value, int | float | np.number | np.bool_) and np.isfinite(float(value)):
            return value
        text = ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", str(value))
        if len(text) > SHEET_TEXT:
            raise InputError(f"A worksheet's cell holds {SHEET_TEXT:,} characters. Write .csv.")
        typed = WriteOnlyCell(sheet, text)
        typed.data_type, typed.number_format = "s", "@"
        return typed

    try:
        for row in chain([kept[0].columns], *(block.itertuples(False, None) for block in kept)):
            sheet.append([cell(value) for value in row])
    finally:  # only saving closes and removes openpyxl's own temporary file
        book.save(path)
    return n_rows
