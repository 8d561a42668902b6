"""A table of text: where its header is, and its rows in blocks."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jcoexp.errors import InputError
from jcoexp.io.readers import names
from jcoexp.io.readers.numbers import NUMBER, NumberReader
from jcoexp.io.readers.records import (
    HEAD,
    JOINT,
    Records,
    find_delimiter,
    sheet_records,
    text_records,
)
from jcoexp.io.table_writer import restored
from jcoexp.options import ReadOptions

BLOCK_CHARACTERS = 2**22
TEXT_TABLE = re.compile(r".*\.(csv|tsv|txt|tab)(\.(gz|bz2|xz|zip))?", re.IGNORECASE)


def is_table(path: Path) -> bool:
    """Whether a name is that of delimited text or of a workbook."""
    return bool(TEXT_TABLE.fullmatch(path.name)) or path.suffix.lower() == ".xlsx"


def tidy(text: str) -> str:
    """A name without surrounding space, or the apostrophe that kept it from being a formula."""
    text = restored(text.replace("\0", "").strip())
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


class Block(NamedTuple):
    """Some rows: their line numbers, and all their fields, row after row."""

    lines: np.ndarray
    fields: pa.Array

    def column(self, position: int) -> pa.Array:
        width = len(self.fields) // len(self.lines)
        return self.fields.take(np.arange(position, len(self.fields), width))


class Grid:
    """A table whose title rows, blank rows and empty columns are passed over.

    Attributes
    ----------
    header
        A name for every field of a row. That of R's row names is empty.
    used
        The positions of the columns that have a name or a value.
    head
        The fields of the first rows under the header.
    """

    def __init__(self, path: Path, options: ReadOptions, role: str | None = None) -> None:
        self.path, self._options, self._role = path, options, role
        self._is_sheet = path.suffix.lower() == ".xlsx"
        self._encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
        self._delimiter = "" if self._is_sheet else find_delimiter(path, self._encoding)
        self.numbers = NumberReader(path, options.decimal, self._delimiter)

        rows, size = [], 0
        with closing(self._records()) as records:
            for _, record in islice(records, HEAD):
                rows.append([field.strip() for field in record.split(JOINT)])
                if (size := size + len(record)) > BLOCK_CHARACTERS // 2 and len(rows) > 10:
                    break
        if not rows:
            raise InputError(f"{path} is empty.")
        self._skipped = _header_row(rows) + 1
        self.head = rows[self._skipped :]
        self.header = _aligned([tidy(name) for name in rows[self._skipped - 1]], self.head)
        width = len(self.header)
        self.head = [row[:width] + [""] * (width - len(row)) for row in self.head]
        self.used = [k for k in range(width) if self.header[k] or any(row[k] for row in self.head)]
        self._unused = sorted(set(range(width)).difference(self.used))

    def without_header(self) -> None:
        """Take the row that seemed to be the header as data."""
        self._skipped -= 1
        self.head.insert(0, self.header)
        self.header = [""] * len(self.header)

    def blocks(self) -> Iterator[Block]:
        """The rows under the header, all as wide as it."""
        lines, texts, size, any_row = [], [], 0, False
        with closing(self._records()) as records:
            for line, record in islice(records, self._skipped, None):
                lines.append(line)
                texts.append(record)
                any_row = True
                if (size := size + len(record)) > BLOCK_CHARACTERS:
                    yield self._block(lines, texts)
                    lines, texts, size = [], [], 0
        if not any_row:
            raise InputError(f"{self.path} has a header, but no rows under it.")
        if lines:
            yield self._block(lines, texts)

    def _records(self) -> Records:
        if self._is_sheet:
            return sheet_records(self.path, None if self._role else self._options.sheet, self._role)
        return text_records(self.path, self._encoding, self._delimiter)

    def _block(self, lines: list[int], texts: list[str]) -> Block:
        width = len(self.header)
        rows = pc.split_pattern(pa.array(texts), JOINT)
        if len(uneven := np.flatnonzero(pc.list_value_length(rows).to_numpy() != width)):
            for k in uneven:
                texts[k] = self._fitted(lines[k], texts[k].split(JOINT))
            rows = pc.split_pattern(pa.array(texts), JOINT)
        block = Block(np.array(lines), rows.flatten())
        for position in self._unused:
            filled = pc.indices_nonzero(pc.not_equal(block.column(position), ""))
            if len(filled) and block.column(position)[filled[0].as_py()].as_py().strip():
                raise InputError(
                    f"Line {lines[filled[0].as_py()]} of {self.path} has a value in column "
                    f"{position + 1}, which has no name. Name the column, or clear it."
                )
        return block

    def _fitted(self, line: int, fields: list[str]) -> str:
        """A worksheet leaves out a row's last empty cells. In text, a short row was cut off."""
        width, needed = len(self.header), self.used[-1] + 1
        if "".join(fields[width:]).strip() or (len(fields) < needed and not self._is_sheet):
            raise InputError(
                f"Line {line} of {self.path} has {len(fields):,} fields where the table has "
                f"{needed:,}; it starts with {fields[0][:40]!r}. Mend or remove that line."
            )
        return JOINT.join(fields[:width] + [""] * (width - len(fields)))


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
