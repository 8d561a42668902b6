"""The rows of delimited text or of a worksheet, each as one string for Arrow to split.

The CSV readers of pandas and Arrow build an array for each column of each block. A table may have
a column for each of 100,000 cells, so its rows are split into one flat array instead.
"""

import bz2
import csv
import gzip
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Generator
from io import TextIOWrapper
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pandas as pd

from jcoexp.errors import InputError, listing

Records: TypeAlias = Generator[tuple[int, str], None, None]
"""Each row after its line number, with quoting undone and its fields joined by `JOINT`."""

JOINT, END = "\x1f", "\x1e"
"""Characters that no table holds."""
UNREADABLE = (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def _unzip(path: Path, _: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        files = [name for name in archive.namelist() if not re.search("^__MACOSX|/$", name)]
        if len(files) != 1:
            raise ValueError(f"it holds {listing(files)}. Unpack it.")
        return archive.open(files[0])


OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _unzip}


def _lines(path: Path, encoding: str) -> Generator[str, None, None]:
    try:
        with (
            OPENERS.get(path.suffix.lower(), open)(path, "rb") as file,
            TextIOWrapper(file, "utf-8-sig" if encoding == "utf-8" else encoding) as text,
        ):
            yield from text
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not text in the encoding {encoding!r}. Save it as UTF-8, or pass its own, "
            "such as encoding='cp1252' or encoding='utf-16'."
        ) from error
    except UNREADABLE as error:
        raise InputError(f"{path} cannot be read as one table: {error}") from error


def find_delimiter(path: Path, encoding: str) -> str:
    """The delimiter that gives most of the first lines one width, or a header one field short."""
    lines = islice(filter(str.strip, _lines(path, encoding)), 100)
    unquoted = ("q".join(line.strip(" \n").split('"')[::2]) for line in lines)
    head = [{mark: line.count(mark) for mark in "\t;,| "} for line in unquoted]

    def agreement(delimiter: str) -> int:
        counts = Counter(line[delimiter] for line in head if line[delimiter])
        return max((n + min(counts[count - 1], 1) for count, n in counts.items()), default=0)

    best = max("\t;,|", key=agreement)  # semicolons first: each field may have a decimal comma
    return best if agreement(best) >= min(agreement(" "), len(head) / 4 + 1) else " "


def text_records(path: Path, encoding: str, delimiter: str) -> Records:
    """The rows of delimited text, which may be compressed."""
    numbered = enumerate(_lines(path, encoding), 1)
    for number, line in numbered:
        fields, rest = [], line.strip(" \n" if delimiter == " " else "\n")
        if '"' in rest:  # R quotes only the names, so the slower parser stops after the last
            cut = rest.find(delimiter, rest.rfind('"')) if rest.count('"') % 2 == 0 else -1
            more = chain([rest + "\n"], (text for _, text in numbered), [END])
            quoted = [rest[:cut]] if cut > 0 else more
            try:
                fields = next(csv.reader(quoted, delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                fields = [END]
            if fields[-1].endswith(END):
                raise InputError(f"Line {number} of {path} has a quote that is not closed.")
            if cut <= 0:
                yield number, JOINT.join(fields)
                continue
            rest = rest[cut + 1 :]
        fields += rest.split() if delimiter == " " else [rest.replace(delimiter, JOINT)]
        yield number, JOINT.join(fields)


def sheet_records(path: Path, sheet: str | None, role: str | None) -> Records:
    """The rows of the worksheet ``sheet``, or the one named ``role``, or the only one in use."""
    try:
        with pd.ExcelFile(path, engine="openpyxl") as book:
            used = [
                n for n in book.sheet_names if book.parse(n, header=None, nrows=100).shape[1] > 1
            ]
            named = [n for n in used if str(n).casefold() == (sheet or role or "").casefold()]
            if len(chosen := named if named or sheet else used) == 1:
                cells = book.parse(chosen[0], header=None, dtype=object, na_filter=False)
                rows = np.where(cells.isna(), "#N/A", cells)  # pandas reads every error as NaN
                return ((k, JOINT.join(map(str, row))) for k, row in enumerate(rows, 1))
    except (*UNREADABLE, KeyError, SyntaxError) as error:
        raise InputError(f"{path} cannot be read as an xlsx workbook: {error}") from error
    remedy = f"Name the right one {role!r}." if role else "Pass sheet= one of them."
    found = f"has tables in the worksheets {listing(used, 20)}. {remedy}"
    raise InputError(f"{path} {found if used else 'holds no table.'}")
