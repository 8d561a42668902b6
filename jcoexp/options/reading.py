"""Options of reading."""

from pathlib import Path
from typing import Any, Literal

from pydantic import field_validator

from jcoexp.options.base import Options


class ReadOptions(Options):
    """Options of ``jx.read``, and of the commands that read data."""

    genes_in: Literal["auto", "rows", "columns"] = "auto"
    """Where a table has its genes; auto goes by the ids in coordinates or labels, or by names."""
    as_annotations: list[str] | None = None
    """Numeric columns or rows of a table that hold no expression, beside those known by name."""
    as_expression: list[str] | None = None
    """Columns or rows of a table that hold expression, though they are named as annotations are."""
    coordinates: Path | None = None
    """A table of each cell's id and its two or three coordinates, for obsm["spatial"]."""
    labels: Path | None = None
    """A table of each cell's id and its annotations, such as its type, for obs."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """The decimal mark of tables; auto stops at numbers such as 1,234 that fit both."""
    sheet: str | None = None
    """The worksheet of an xlsx file that has several."""
    encoding: str = "utf-8"
    """The encoding of text tables, such as cp1252 or utf-16."""
    missing: str = "NA"
    """The text that stands for a missing label, beside an empty field."""
    unique_genes: bool = False
    """Number the copies of a repeated gene name, as is always done in 10x files."""
    gene_names: Literal["symbols", "ids"] = "symbols"
    """What names the genes, where a file has both."""
    genome: str | None = None
    """The genome to read, of data that were aligned to several."""
    keep_controls: bool = False
    """Keep the blank and negative probes of instruments' files and tables."""
    batch_key: str | None = "batch"
    """The obs column that tells datasets apart."""
    backed: bool = False
    """Leave the matrices of one h5ad file or zarr store on disk."""

    @field_validator("as_annotations", "as_expression", mode="before")
    @classmethod
    def _as_names(cls, value: Any) -> list[str] | None:
        """One name stands for a list."""
        several = hasattr(value, "__iter__") and not isinstance(value, str)
        return None if value is None else [str(name) for name in (value if several else [value])]
