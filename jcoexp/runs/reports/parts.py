"""What a report is made of. All of it is plain text, which the template escapes."""

import base64
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jcoexp import pl
from jcoexp.errors import InputError

log = logging.getLogger("jcoexp")

MAX_ROWS = 500


class Request(NamedTuple):
    """What the reader asked for beside the results."""

    gene_sets: dict[str, list[str]] | None
    groupby: str | None


class Picture(NamedTuple):
    caption: str
    png: str
    """In base 64."""


class Table(NamedTuple):
    title: str
    note: str
    columns: list[tuple[str, bool]]
    """Each one's name, and whether it holds numbers."""
    rows: list[list[str]]
    folded: bool


@dataclass
class Section:
    """One result: its findings, headline figures, warnings, pictures and tables."""

    title: str
    facts: dict[str, str]
    findings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)

    def draw(self, caption: str, plot: Callable[..., Any], *args: Any, **options: Any) -> None:
        """Add one of ``jx.pl``'s plots."""
        (figure, (ax,)), image = pl.panels(1), BytesIO()
        with self.optional(f"jx.pl.{plot.__name__}"):
            plot(*args, ax=ax, **options)
            figure.savefig(image, format="png", dpi=150)
            self.pictures.append(Picture(caption, base64.b64encode(image.getvalue()).decode()))

    @contextmanager
    def optional(self, part: str) -> Iterator[None]:
        """A part that these data do not allow becomes a warning, and the rest of the page stands."""
        try:
            yield
        except InputError as error:
            if (note := f"{part} is left out. {error}") not in self.notes:
                self.notes.append(note)
                log.warning(note)

    def tabulate(
        self, title: str, frame: pd.DataFrame, note: str = "", folded: bool = False
    ) -> None:
        """Add a table, unless it is empty."""
        if len(frame) > MAX_ROWS:
            note += f" These are the first {MAX_ROWS} of {len(frame):,} rows."
        columns = [(str(name), dtype.kind in "iuf") for name, dtype in frame.dtypes.items()]
        rows = [list(map(text, row)) for row in frame.head(MAX_ROWS).itertuples(index=False)]
        if rows:
            self.tables.append(Table(title, note.strip(), columns, rows, folded))

    def record(self, title: str, entries: Mapping[str, Any]) -> None:
        """Add a folded table of names and values; those of nested tables get dotted names."""
        flat = pd.json_normalize(dict(entries)).iloc[0] if entries else pd.Series()
        self.tabulate(title, pd.DataFrame({"name": flat.index, "value": flat}), folded=True)


def text(value: Any) -> str:
    """A value as a reader wants it: four digits of a number, and nothing for a missing one."""
    if isinstance(value, Collection) and not isinstance(value, str):
        return ", ".join(map(text, value))
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        value = float(value)
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return str(value)
