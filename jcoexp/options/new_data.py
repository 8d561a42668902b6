"""Options of the tools that take modules to other data."""

from typing import Annotated

from pydantic import Field

from jcoexp.options.analyses import ModuleOptions, SampleOptions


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


class PreservationOptions(ReadingValues, SampleOptions):
    """Options of ``jx.tl.module_preservation``."""

    batch_key: str | None = "auto"
    """The obs column within whose groups genes are correlated. auto finds a sample column."""
    n_permutations: Annotated[int, Field(ge=19)] = 999
    """How many random sets of genes each module is compared with."""
