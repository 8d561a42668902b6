"""Options of the tools that take modules to other data."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from jcoexp.options.analyses import ModuleOptions, SampleOptions
from jcoexp.options.common import DeviceOptions, Key


class ReadingValues(ModuleOptions):
    """Where the values are. A fit in the data supplies its own choices."""

    layer: str | None = None
    """A layer, X or raw. By default the counts are found, or else X is used."""
    size_factor_key: str | None = None
    """The obs column of size factors, used in place of each cell's total count."""


class ScoreOptions(ReadingValues):
    """Options of ``jx.tl.score_modules``."""

    center_by: str | None = None
    """An obs column, such as the batch, within whose groups the scores get mean zero."""


class UsageOptions(DeviceOptions, ReadingValues):
    """Options of ``jx.tl.score_programs``."""

    fitted: Path | Any
    """The result that holds the programs: what jcoexp sclm wrote."""
    batch_key: str | None = "auto"
    """The obs column that tells the new datasets apart. auto finds a sample column; none pools all."""
    assume_counts: bool = False
    """Fit X, or the layer, even if it looks normalised, corrected or smoothed."""
    key_added: Key | None = None
    """The name under which the usages are stored; by default key."""


class PreservationOptions(ReadingValues, SampleOptions):
    """Options of ``jx.tl.module_preservation``."""

    batch_key: str | None = "auto"
    """The obs column within whose groups genes are correlated. auto finds a sample column."""
    n_permutations: Annotated[int, Field(ge=19)] = 999
    """How many random sets of genes each module is compared with."""
