"""Options of the analyses that turn a result into a table."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from jcoexp.options.base import Options


class RankingOptions(Options):
    """Options of the rankings of genes by degree, alone or on the way to enrichment."""

    groupby: str | None = None
    """The obs column within whose groups genes are ranked by degree; by default all cells."""
    n_genes: PositiveInt = 15
    """How many of the genes ranked by degree to keep for each group."""


class DegreeOptions(RankingOptions):
    """Options of ``jx.tl.variable_degree`` and ``jx.tl.hubs``."""

    threshold: Annotated[float, Field(ge=0, lt=1)] | None = None
    """An edge is an absolute correlation above it; by default that of the fit."""
    key: str = "cssn"
    """The name under which the networks are stored."""


class EnrichOptions(RankingOptions):
    """Options of ``jx.tl.enrich``."""

    gene_sets: Path | dict[str, list[str]]
    """A GMT file of terms, pathways or transcription factors' targets."""
    lists: Any = None
    """What to test: modules, variable_degree, hubs, gene names, or a GMT file of lists. By
    default the modules if there are any, else variable_degree."""
    background: Literal["analysed", "measured", "annotated"] = "analysed"
    """The genes that a list could have held: those of the fit, all in the data, or those of the
    fit together with all in the gene sets. The last credits a list with its panel's bias."""
    min_size: PositiveInt = 5
    """Leave out the gene sets with fewer genes in the background."""
    max_size: PositiveInt = 500
    """Leave out the gene sets with more genes in the background."""
    max_q: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Keep only the rows whose adjusted p-value is at most this."""
    ignore_case: bool = False
    """Match names whatever their letter case, as a rough way to use human sets on mouse data."""
    gene_symbols: str | None = None
    """The var column of names to match, where the genes go by other identifiers."""
    key: str | None = None
    """The name of the result; by default sclm, or else cssn."""
