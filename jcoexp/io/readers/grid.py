"""A table of text: where its header is, and its rows in blocks."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jcoexp.errors import InputError
from jcoexp.io.readers import names
from jcoexp.io.readers.numbers import NUMBER, NumberReader
from jcoexp.io.readers.records import JOINT, find_delimiter, sheet_records, text_records
from jcoexp.io.table_writer import restored
from jcoexp.options import ReadOptions

BLOCK_CHARACTERS = 2**22


def is_table(path: Path) -> bool:
    """Whether a name is that of delimited text or of a workbook."""
    return bool(re.search(r"\.((csv|tsv|txt|tab)(\.(gz|bz2|xz|zip))?|xlsx)$", path.name.lower()))


def tidy(text: str) -> str:
    """A name without surrounding space, or the apostrophe that kept it from being a formula."""
    text = restored(text.replace("\0", "").strip())
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


class Grid:
    """A table without its titles and blank rows.

    ``header`` names every field of a row, ``head`` holds the first rows under it, and ``used`` the
    positions of the columns that have a name or a value.
    """

    def __init__(self, path: Path, options: ReadOptions, role: str | None = None) -> None:
        self.path = path
        if path.suffix.lower() == ".xlsx":
            delimiter, rows = "", sheet_records(path, None if role else options.sheet, role)
        else:
            delimiter = find_delimiter(path, options.encoding)
            rows = text_records(path, options.encoding, delimiter)
        self.close = rows.close
        self.numbers = NumberReader(path, options.decimal, delimiter)
        self._rest = (row for row in rows if row[1].strip(f"{JOINT} \t\r\n\xa0\x1a"))
        self._first = [*islice(self._rest, 11), *self._take(89, BLOCK_CHARACTERS // 2)]
        if not self._first:
            raise InputError(f"{path} is empty.")
        head = [[field.strip() for field in text.split(JOINT)] for _, text in self._first]
        self._start = _header_row(head) + 1
        self.header = _aligned([*map(tidy, head[self._start - 1])], head[self._start :])
        width = len(self.header)
        self.head = [row[:width] + [""] * (width - len(row)) for row in head[self._start :]]
        self.used = [k for k in range(width) if self.header[k] or any(row[k] for row in self.head)]

    def blocks(self, header: bool = True) -> Iterator[tuple[list[int], pa.Array]]:
        """The line numbers of some rows, and all their fields, row after row. Reads only once."""
        width, block = len(self.header), self._first[self._start - (not header) :]
        if not block:
            raise InputError(f"{self.path} has a header, but no rows under it.")
        unused = np.setdiff1d(range(width), self.used)
        while block:
            rows = pc.split_pattern(pa.array([text for _, text in block]), JOINT)
            if len(unused) or (pc.list_value_length(rows).to_numpy() != width).any():
                rows = pc.split_pattern(pa.array([self._fit(*row, unused) for row in block]), JOINT)
            yield [line for line, _ in block], rows.flatten()
            block = list(self._take(None, BLOCK_CHARACTERS))

    def columns(self, fields: pa.Array, positions: list[int]) -> list[pa.Array]:
        """Some columns of a block."""
        return [fields.take(np.arange(k, len(fields), len(self.header))) for k in positions]

    def titles(self, positions: list[int]) -> list[str]:
        """The names of some columns, or their numbers where they have none."""
        return [self.header[k] or f"column {k + 1}" for k in positions]

    def _take(self, n_rows: int | None, characters: int) -> Iterator[tuple[int, str]]:
        for row in islice(self._rest, n_rows):
            yield row
            if (characters := characters - len(row[1])) < 0:
                return

    def _fit(self, line: int, text: str, unused: np.ndarray) -> str:
        """A row as wide as the header. Only empty fields may be added, dropped or left unnamed."""
        width, found = len(self.header), text.count(JOINT) + 1
        kept, *surplus = text.rsplit(JOINT, max(found - width, 0))
        if found <= self.used[-1] or "".join(surplus).strip():
            raise InputError(
                f"Line {line} of {self.path} has {found:,} fields where the table has "
                f"{self.used[-1] + 1:,}; it starts with {text.split(JOINT)[0][:40]!r}. Mend or "
                "remove that line."
            )
        kept += JOINT * (width - found)
        if stray := [k + 1 for k in unused if kept.split(JOINT, k + 1)[k].strip()]:
            raise InputError(
                f"Line {line} of {self.path} has a value in column {stray[0]}, which has no name. "
                "Name the column, or clear it."
            )
        return kept


def _extent(row: list[str]) -> int:
    return next((k for k in range(len(row), 0, -1) if row[k - 1]), 0)


def _header_row(rows: list[list[str]]) -> int:
    """Titles and notes are narrower than the table. If not, an id column's name decides."""
    filled = [len(row) - row.count("") for row in rows]
    usual = Counter(reversed(filled)).most_common(1)[0][0]
    wide = [k for k, count in enumerate(filled[:20]) if count >= usual - 1]
    for k in wide:
        if filled[k] > 1 and names.ID.fullmatch(rows[k][0]):
            return k
        if any(map(NUMBER.fullmatch, rows[k][2:9])):  # the data have begun
            break
    for k in wide:
        is_title = filled[k] == 1 and rows[k][0] and (len(rows[k]) > 1 or usual > 2)
        if not (is_title or (rows[k][0].startswith("#") and filled[k] != usual)):
            return k
    return next(k for k, count in enumerate(filled) if count >= usual)


def _aligned(header: list[str], head: list[list[str]]) -> list[str]:
    """R names no column of row names, so its header is one field short and starts too early."""
    named = header[: _extent(header)]
    longer = [_extent(row) == len(named) + 1 for row in head]
    ends_empty = all(len(row) == len(header) + 1 for row in head)  # its last column may have gaps
    if sum(longer) > len(head) / 2 or (ends_empty and any(longer)):
        return ["", *named] if named[0] else [*named, ""]
    return named
