"""Numbers as spreadsheets and R write them, with either decimal mark."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jcoexp.errors import InputError

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan")
SPACES = " '\xa0\u202f\u2009’"
"""Marks between thousands that are never decimal marks."""
NUMBER = re.compile(rf"[+−-]?([.,]?\d[\d.,{SPACES}]*([eE][+-]?\d+)?|(?i:inf(inity)?|nan))")
"""Text that is a number under some convention."""
OTHER = {".": ",", ",": "."}


def _grouped(marks: str) -> str:
    return rf"[+-]?[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+"


class NumberReader:
    """Reads the numbers of one table. The first that can be read only one way set its mark."""

    def __init__(self, path: Path, decimal: str, delimiter: str) -> None:
        self._path, self._delimiter = path, delimiter
        self._mark = {"point": ".", "comma": ","}.get(decimal)

    def __call__(self, texts: pa.Array, place: Callable[[int], str]) -> np.ndarray:
        """Float64 values, NaN where missing. ``place(k)`` says where the k-th text stands."""
        self._learn(texts, place)
        if self._mark != ",":
            with suppress(pa.ArrowInvalid):
                return pc.cast(texts, pa.float64()).to_numpy()
        plain = self._plain(texts)
        with suppress(pa.ArrowInvalid):
            return pc.cast(plain, pa.float64()).to_numpy()
        text = plain.to_pandas().str.lower()
        first = int((pd.to_numeric(text, errors="coerce").isna() & (text != "nan")).argmax())
        raise InputError(
            f"{self._path} has {texts[first].as_py()[:40]!r} in {place(first)}, which is no "
            f"number{' with a decimal comma' * (self._mark == ',')}. Mend or remove it."
        )

    def _learn(self, texts: pa.Array, place: Callable[[int], str]) -> None:
        """Settle the decimal mark if these texts have one, or raise if it could be either."""
        characters = b"" if self._mark else texts.buffers()[2].to_pybytes()
        marks = [mark for mark in OTHER if mark.encode() in characters]
        texts = pc.utf8_trim_whitespace(texts) if marks else texts
        doubtful = {}
        for mark in marks:
            either = pc.match_substring_regex(texts, f"^{_grouped(mark)}$")
            whole = rf"[+-]?\d*|{_grouped(OTHER[mark] + SPACES)}"
            decimal = pc.match_substring_regex(texts, rf"^({whole})[{mark}]\d+([eE][+-]?\d+)?$")
            if pc.any(pc.and_not(decimal, either)).as_py():
                self._mark = mark
                return
            if pc.any(either).as_py():
                doubtful[mark] = pc.index(either, True).as_py()
        # A spreadsheet that writes a thousand as 1.000 puts semicolons or tabs between fields.
        if "," in doubtful or (doubtful and self._delimiter in (";", "\t")):
            first = min(doubtful.values())
            raise InputError(
                f"{self._path} has {texts[first].as_py()!r} in {place(first)}, whose mark may be "
                "decimal or may group thousands. Pass decimal='point' or decimal='comma'."
            )
        if doubtful:
            self._mark = "."

    def _plain(self, texts: pa.Array) -> pa.Array:
        """As a program would write them. A misplaced mark stays, so that the text is refused."""
        mark = self._mark or "."
        texts = pc.replace_substring(pc.utf8_trim_whitespace(texts), "−", "-")
        between = OTHER[mark] + SPACES
        grouped = pc.match_substring_regex(texts, rf"^{_grouped(between)}([{mark}]\d*)?$")
        texts = pc.if_else(grouped, pc.replace_substring_regex(texts, f"[{between}]", ""), texts)
        if mark == ",":
            texts = pc.replace_substring(pc.replace_substring(texts, ".", "?"), ",", ".")
        return pc.if_else(pc.is_in(texts, pa.array(MISSING)), "nan", texts)
