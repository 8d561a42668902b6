"""The rows of a delimited file or a worksheet, each as one string.

Fields are joined by a character that no table holds, with quoting undone. A block of such records
is then split in one call, at the same speed whether it is long or wide.
"""

import csv
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

from pandas.io.common import get_handle

from jcoexp.errors import InputError, listing

Records: TypeAlias = Generator[tuple[int, str], None, None]
"""Each row that is not blank, after its line number."""

JOINT = "\x1f"
DELIMITERS = "\t;,| "
"""In order of preference: a file with semicolons may have a decimal comma in every field."""
HEAD = 100
"""The rows from which a table's layout is found."""
_BLANK = f"{JOINT} \t\r\n\xa0\x1a"
_UNREADABLE = (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def find_delimiter(path: Path, encoding: str) -> str:
    """The delimiter that gives most of the first lines one width, or a header one field short."""
    with closing(_lines(path, encoding)) as lines:
        # Counting is enough here, and only a few lines of a wide table are needed.
        head, size = [], 0
        for line in islice(filter(str.strip, lines), HEAD):
            head.append("q".join(line.strip(" \r\n").split('"')[::2]))
            if (size := size + len(line)) > 2**22 and len(head) > 10:
                break

    def agreement(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in head)
        del counts[0]
        return max((n + min(counts[count - 1], 1) for count, n in counts.items()), default=0)

    best = max(DELIMITERS[:-1], key=agreement)
    return best if agreement(best) >= min(agreement(" "), len(head) / 4 + 1) else " "


def text_records(path: Path, encoding: str, delimiter: str) -> Records:
    """The rows of delimited text, which may be compressed."""
    with closing(_lines(path, encoding)) as lines:
        numbered = enumerate(lines, 1)
        for number, line in numbered:
            line = line.strip() if delimiter == " " else line.rstrip("\r\n")
            if '"' in line:
                try:
                    record = _unquoted(line, delimiter, (more for _, more in numbered))
                except csv.Error as error:
                    raise InputError(
                        f"Line {number} of {path} has a quotation mark that is not closed."
                    ) from error
            else:
                record = _joined(line, delimiter)
            if record.strip(_BLANK):
                yield number, record


def _joined(text: str, delimiter: str) -> str:
    return JOINT.join(text.split()) if delimiter == " " else text.replace(delimiter, JOINT)


def _unquoted(line: str, delimiter: str, following: Iterator[str]) -> str:
    """R quotes the names alone, so the slower parser stops at the last quotation mark."""
    cut = line.find(delimiter, line.rfind('"')) if line.count('"') % 2 == 0 else -1
    quoted = [line[:cut]] if cut > 0 else chain([line + "\n"], following, _unclosed())
    fields = next(csv.reader(quoted, delimiter=delimiter, skipinitialspace=True))
    return JOINT.join([*fields, _joined(line[cut + 1 :], delimiter)] if cut > 0 else fields)


def _unclosed() -> Iterator[str]:
    raise csv.Error("the file ends inside a field")
    yield


def _lines(path: Path, encoding: str) -> Generator[str, None, None]:
    try:
        with get_handle(path, "r", encoding=encoding, compression="infer") as opened:
            yield from opened.handle
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not text in the encoding {encoding!r}. Save it as UTF-8, or pass its own, "
            "such as encoding='cp1252' or encoding='utf-16'."
        ) from error
    except _UNREADABLE as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def sheet_records(path: Path, sheet: str | None, role: str | None) -> Records:
    """The rows of the worksheet ``sheet``, or the one named ``role``, or the only one in use."""
    from openpyxl import load_workbook

    try:
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            for each in book.worksheets:
                each.reset_dimensions()  # some programs state them wrongly
            used = [
                each.title
                for each in book.worksheets
                if any(len(row) > 1 for row in each.iter_rows(max_row=HEAD, values_only=True))
            ]
            rows = book[_choose_sheet(path, used, sheet, role)].iter_rows(values_only=True)
            for number, row in enumerate(rows, 1):
                record = JOINT.join("" if value is None else str(value) for value in row)
                if record.strip(_BLANK):
                    yield number, record
    except InputError:
        raise
    except (*_UNREADABLE, KeyError, SyntaxError) as error:
        raise InputError(f"{path} cannot be read as an xlsx workbook: {error}") from error


def _choose_sheet(path: Path, used: list[str], sheet: str | None, role: str | None) -> str:
    if not used:
        raise InputError(f"{path} holds no table.")
    wanted = sheet or role or ""
    for name in used:
        if name.casefold() == wanted.casefold() or (sheet is None and len(used) == 1):
            return name
    remedy = f"Name the right one {role!r}." if role else "Pass sheet= one of them."
    raise InputError(f"{path} has tables in the worksheets {listing(used, 20)}. {remedy}")
