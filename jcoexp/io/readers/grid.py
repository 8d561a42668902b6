"""A table of text: where its header is, and its rows as Arrow's CSV reader splits them."""

import bz2
import csv
import gzip
import lzma
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO, TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from jcoexp.errors import InputError, listing, require_extra
from jcoexp.io.readers import names
from jcoexp.io.readers.numbers import NUMBER, NumberReader
from jcoexp.io.table_writer import restored
from jcoexp.options import ReadOptions

BLOCK_CHARACTERS = 2**22
END = "\x1e"
"""A last row for each block. Arrow accepts a quote that is not closed, which swallows this row."""
UNREADABLE = (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def is_table(path: Path) -> bool:
    """Whether a name is that of delimited text or of a workbook."""
    return bool(re.search(r"\.((csv|tsv|txt|tab)(\.(gz|bz2|xz|zip))?|xlsx)$", path.name.lower()))


def tidy(text: str) -> str:
    """A name without surrounding space, or the apostrophe that kept it from being a formula."""
    text = restored(text.replace("\0", "").strip())
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


@contextmanager
def open_grid(path: Path, options: ReadOptions, role: str | None = None) -> Iterator["Grid"]:
    """Delimited text, which may be compressed, or a worksheet."""
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _unzip}
    suffix, encoding = path.suffix.lower(), options.encoding
    try:
        if suffix == ".xlsx":
            yield Grid(path, _sheet(path, None if role else options.sheet, role), options, ",")
            return
        with (
            openers.get(suffix, open)(path, "rb") as file,
            TextIOWrapper(file, "utf-8-sig" if encoding == "utf-8" else encoding) as text,
        ):
            yield Grid(path, text, options)
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{path} is not text in the encoding {encoding!r}. Save it as UTF-8, or pass its own, "
            "such as encoding='cp1252' or encoding='utf-16'."
        ) from error
    except (*UNREADABLE, LookupError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as one table: {error}") from error


def _unzip(path: Path, _: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        files = [name for name in archive.namelist() if not re.search("^__MACOSX|/$", name)]
        if len(files) != 1:
            raise ValueError(f"it holds {listing(files)}. Unpack it.")
        return archive.open(files[0])


def _sheet(path: Path, sheet: str | None, role: str | None) -> IO[str]:
    """As CSV, the worksheet ``sheet``, or the one named ``role``, or the only one in use."""
    require_extra("openpyxl", "excel", "An xlsx file")
    try:
        with pd.ExcelFile(path, engine="openpyxl") as book:
            used = [
                n
                for n in book.sheet_names
                if pd.read_excel(book, n, header=None, nrows=100).shape[1] > 1
            ]
            named = [n for n in used if str(n).casefold() == (sheet or role or "").casefold()]
            if len(chosen := named if named or sheet else used) == 1:
                cells = pd.read_excel(book, chosen[0], header=None, dtype=object, na_filter=False)
                return StringIO(cells.to_csv(header=False, index=False, na_rep="#N/A"), None)
    except (*UNREADABLE, KeyError, SyntaxError) as error:
        raise InputError(f"{path} cannot be read as an xlsx workbook: {error}") from error
    remedy = f"Name the right one {role!r}." if role else "Pass sheet= one of them."
    found = f"has tables in the worksheets {listing(used, 20)}. {remedy}"
    raise InputError(f"{path} {found if used else 'holds no table.'}")


class Grid:
    """A table without its titles and blank rows.

    ``header`` names the fields of a row, ``head`` holds the first rows under it, and ``used`` the
    positions of the columns that have a name or a value.
    """

    def __init__(self, path: Path, text: IO[str], options: ReadOptions, sep: str = "") -> None:
        self.path, self._text = path, text
        self._lines = [*islice(text, 11), *text.readlines(BLOCK_CHARACTERS // 2)]
        self._sep = sep or _delimiter(self._lines)
        self.numbers = NumberReader(path, options.decimal, self._sep)
        # Titles are narrower than the table, so the first rows need a reader with no fixed width.
        reader = csv.reader(map(self._unpadded, [*self._lines, END]), delimiter=self._sep)
        first: list[tuple[int, list[str]]] = []
        try:
            for row in islice(filter(_has_text, reader), 100):
                first.append((reader.line_num, [*map(str.strip, row)]))
        except csv.Error:  # a field is too long
            raise self._open_quote(first[-1][0] + 1 if first else 1) from None
        if not first:
            raise InputError(f"{path} is empty.")
        head = [row for _, row in first]
        at = _header_row(head)
        self._starts = first[at - 1][0] if at else 0, first[at][0]
        if self._starts[1] > len(self._lines):
            raise self._open_quote(self._starts[0] + 1)
        self.header, head = _aligned([*map(tidy, head[at])], head[at + 1 :]), head[at + 1 :]
        width = len(self.header)
        self.head = [row[:width] + [""] * (width - len(row)) for row in head]
        self.used = [k for k in range(width) if self.header[k] or any(row[k] for row in self.head)]
        usual = Counter(map(len, head or [self.header])).most_common(1)[0][0]
        self._width = max(width, usual, 2)  # rows may end in empty fields

    def blocks(self, header: bool = True) -> Iterator[tuple[np.ndarray, np.ndarray, pa.Array]]:
        """Some rows' line numbers, their fields as codes, and the codes' texts. Reads only once."""
        start, n_rows = self._starts[header], 0
        # Arrow has a cost for each column of each block, so a wide table takes larger blocks.
        size = BLOCK_CHARACTERS * min(1 + self._width // 4000, 8)
        block = "".join(self._lines[start:] + self._text.readlines(size))
        while block:
            quotes, rest = block.count('"'), []
            while quotes % 2 and (line := self._text.readline()):  # a line break within quotes
                quotes += line.count('"')
                rest.append(line)
            codes, texts = self._split(self._unpadded(block + "".join(rest)), start)
            filled = np.asarray(pc.not_equal(pc.utf8_trim(texts, " \t\n\xa0\x1a"), ""))[codes]
            if len(stray := np.setdiff1d(np.flatnonzero(filled.any(0)), self.used)):
                raise InputError(
                    f"Line {start + filled[:, stray[0]].argmax() + 1} of {self.path} has a value "
                    f"in column {stray[0] + 1}, which has no name. Name the column, or clear it."
                )
            kept = np.flatnonzero(filled.any(1))
            yield start + kept + 1, codes if len(kept) == len(codes) else codes[kept], texts
            start, n_rows = start + len(codes), n_rows + len(kept)
            block = "".join(self._text.readlines(size))
        if not n_rows:
            raise InputError(f"{self.path} has a header, but no rows under it.")

    def titles(self, positions: list[int]) -> list[str]:
        """The names of some columns, or their numbers where they have none."""
        return [self.header[k] or f"column {k + 1}" for k in positions]

    def _open_quote(self, line: int) -> InputError:
        return InputError(f"Line {line} of {self.path} has a quote that is not closed.")

    def _unpadded(self, text: str) -> str:
        """Without the spaces that align columns, after which Arrow would not see a quote."""
        if self._sep == " ":
            text = "\n".join(line.strip() for line in text.replace("\t", " ").split("\n"))
        if " " in text and f"{self._sep} " in text:
            return re.sub(rf'("[^"]*")|(?<=[{self._sep}]) +', r"\1", text)
        return text

    def _split(self, block: str, start: int) -> tuple[np.ndarray, pa.Array]:
        """Rows × fields as codes of the distinct texts, so that each number is parsed once."""
        columns, data = (
            [*map(str, range(self._width))],
            (block.removesuffix("\n") + "\n" + END).encode(),
        )
        ragged: list[Any] = []

        def set_aside(row: Any) -> str:
            ragged.append(row)
            return "skip"

        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                column_names=columns, use_threads=False, block_size=len(data) + 1
            ),
            arrow_csv.ParseOptions(
                delimiter=self._sep, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(columns, pa.string()), check_utf8=False
            ),
        )
        if not ragged or ragged[-1].text != END:
            raise self._open_quote(start + len(table) + len(ragged))
        fitted = [field for row in ragged[:-1] for field in self._fit(start + row.number, row.text)]
        chunks = [column for batch in table.to_batches() for column in batch.columns]
        encoded = pa.concat_arrays([*chunks, pa.array(fitted, pa.string())]).dictionary_encode()
        regular, others = np.split(encoded.indices.to_numpy(), [self._width * len(table)])
        codes = regular.reshape(self._width, -1).T
        if places := [row.number - 1 - k for k, row in enumerate(ragged[:-1])]:
            codes = np.insert(codes, places, others.reshape(-1, self._width), axis=0)
        return codes, encoded.dictionary

    def _fit(self, line: int, text: str) -> list[str]:
        """A row of another width. Only empty fields at its end may be added or dropped."""
        row, needed = next(csv.reader([text], delimiter=self._sep)), self.used[-1] + 1
        if _has_text(row if len(row) < needed else row[needed:]):
            raise InputError(
                f"Line {line} of {self.path} has {len(row):,} fields where the table has "
                f"{needed:,}; it starts with {row[0][:40]!r}. Mend or remove that line."
            )
        return (row + [""] * self._width)[: self._width]


def _has_text(row: list[str]) -> bool:
    return bool("".join(row).strip().strip("\x1a"))


def _delimiter(lines: list[str]) -> str:
    """The delimiter that gives most of the first lines one width, or a header one field short."""
    first = islice(filter(str.strip, lines), 100)
    unquoted = ["q".join(line.strip(" \n").split('"')[::2]) for line in first]

    def agreement(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in unquoted if delimiter in line)
        return max((n + min(counts[count - 1], 1) for count, n in counts.items()), default=0)

    best = max("\t;,|", key=agreement)  # semicolons first: each field may have a decimal comma
    return best if agreement(best) >= min(agreement(" "), len(unquoted) / 4 + 1) else " "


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
