"""Options of the analyses that turn a result into a table."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from jcoexp.options.base import Options
from jcoexp.options.common import Seed

Share = Annotated[float, Field(gt=0, le=1)]
Use = Literal["modules", "programs"]
SOURCES = ("modules", "programs", "variable_degree", "hubs")


def _no_file(lists: Any) -> Any:
    if isinstance(lists, str | Path) and lists not in SOURCES:
        raise ValueError("expected several genes. Pass a file of lists as list_file")
    return lists


GeneLists = Annotated[Any, AfterValidator(_no_file)]


class UseOptions(Options):
    """The choice between the two descriptions that a default scLM fit holds."""

    use: Use = "modules"
    """Analyse the modules and their scores, or the programs and their usages."""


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
    control: Literal["auto", "cells", "genes", "none"] = "auto"
    """What to shuffle before a second fit, whose values stand beside the first: cells, which leaves
    one network a type, or genes, which leaves none. auto is genes for hubs, and otherwise cells."""
    max_cells: PositiveInt = 50_000
    """With more cells than this, the table says that it has no control."""
    seed: Seed = 0
    """The seed of the shuffle."""
    key: str = "cssn"
    """The name under which the networks are stored."""


class EnrichOptions(UseOptions, RankingOptions):
    """Options of ``jx.tl.enrich``."""

    gene_sets: Path | dict[str, list[str]]
    """A GMT file of terms, pathways or transcription factors' targets."""
    lists: GeneLists = None
    """What to test: modules, programs, variable_degree, hubs, or gene names. By default the
    modules if there is such a result, else variable_degree."""
    list_file: Path | None = None
    """The lists to test: a GMT file, or a table with the columns group and gene."""
    background: Literal["analysed", "measured", "annotated"] = "analysed"
    """The genes that a list could have held: those of the fit, all in the data, or those of the
    fit together with all in the gene sets. The last credits a list with its panel's bias."""
    min_size: PositiveInt = 5
    """Leave out the gene sets with fewer genes in the background."""
    max_size: PositiveInt = 500
    """Leave out the gene sets with more genes in the background."""
    max_q: Share = 1.0
    """Keep only the rows whose adjusted p-value is at most this."""
    ignore_case: bool = False
    """Match names whatever their letter case, as a rough way to use human sets on mouse data."""
    gene_symbols: str | None = None
    """The var column of names to match, where the genes go by other identifiers."""
    key: str | None = None
    """The name of the result; by default sclm, or else cssn."""


class ModuleOptions(Options):
    """What every analysis of modules takes."""

    key: str = "sclm"
    """The name under which the modules are stored."""


class SampleOptions(UseOptions, ModuleOptions):
    """Options of the analyses that work on a random sample of a large dataset."""

    max_cells: Annotated[int, Field(ge=100)] = 10_000
    """With more cells than this, work on a random sample of that many."""
    seed: Seed = 0
    """The seed of every random choice."""


class StateOptions(SampleOptions):
    """Options of ``jx.tl.module_clusters``."""

    resolution: PositiveFloat = 0.3
    """Leiden's resolution; a higher one gives more clusters."""
    center_by: str | None = None
    """An obs column, such as the patient, whose groups' mean scores are removed first."""
    min_dist: Annotated[float, Field(gt=0, le=1)] = 0.1
    """How tightly UMAP packs similar cells, from above 0 to 1."""
    layout: bool = True
    """Also make the UMAP, which takes most of the time."""


class MarkerOptions(SampleOptions):
    """Options of ``jx.tl.cluster_markers``."""

    groupby: str | None = None
    """The obs column of groups; by default the clusters of module scores."""
    n_genes: PositiveInt = 20
    """How many genes to keep for each group."""
    layer: str | None = None
    """The layer that holds the values; by default that of the fit."""


class ScoreComparisonOptions(UseOptions, ModuleOptions):
    """Options of ``jx.tl.compare_scores``."""

    groupby: str | None = None
    """The obs column of the groups to compare."""
    trait: str | None = None
    """In place of groupby, an obs column with a number for each sample, such as age or dose."""
    reference: str | None = None
    """The group to compare the others with; by default each is compared with all the rest."""
    sample_key: str | None = None
    """The obs column of samples, which are the replicates; by default a column is found."""
    within: str | None = None
    """An obs column, such as the cell type, in each of whose groups the test is made."""
    pair_key: str | None = None
    """The obs column of donors that were measured in both groups, or at several values of a trait."""
    covariates: list[str] | None = None
    """Obs columns, of numbers or labels, to allow for in the linear model."""
    min_cells: PositiveInt = 1
    """Leave out a sample's mean if it is of fewer cells than this."""
    per_cell: bool = False
    """Take the rows as independent replicates, as is right for bulk samples."""

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        if (self.groupby is None) == (self.trait is None):
            raise ValueError("Pass either groupby= for labels, or trait= for numbers")
        if self.trait is not None and self.reference is not None:
            raise ValueError("A trait has no reference. Leave out reference=")
        if repeated := [name for name in self.columns if self.columns.count(name) > 1]:
            raise ValueError(f"obs[{repeated[0]!r}] has two roles in the model. Pass it once")
        return self

    @property
    def tested(self) -> str | None:
        """The column whose effect is asked for."""
        return self.groupby or self.trait

    @property
    def columns(self) -> list[str]:
        """The obs columns that are terms of the model."""
        named = [self.tested, self.within, self.pair_key, *(self.covariates or [])]
        return [name for name in named if name is not None]


class ModuleComparisonOptions(UseOptions, ModuleOptions):
    """Options of ``jx.tl.compare_modules``."""

    others: Path | Any
    """The other results: a file, several, or a mapping from a name to each."""
    label: str = "this"
    """What to call the first result."""
    min_correlation: Share = 0.5
    """A module is not specific if a module of another result correlates more with it."""
    min_coherence: Share = 0.25
    """Nor is it specific if its genes keep this share of their coherence in other data."""
    min_jaccard: Share = 0.2
    """The weighted Jaccard similarity at which the dendrogram is cut into programs."""


class SurvivalOptions(UseOptions, ModuleOptions):
    """Options of ``jx.tl.survival``."""

    bulk: Path | Any = None
    """The cohort, samples × genes with outcomes in obs; by default the input itself."""
    module: str | None = None
    """The module or program to test; by default all that have enough of their genes in the cohort."""
    lists: GeneLists = None
    """Gene names to score in place of the modules."""
    list_file: Path | None = None
    """Lists to score in place of the modules: a GMT file, or a table of group and gene."""
    time_key: str = "time"
    """The cohort's obs column of follow-up times."""
    event_key: str = "event"
    """The cohort's obs column that is 1 for an event and 0 for a censored time."""
    event_value: str | int | None = None
    """The value that means an event, such as Dead, where the column is not 0 and 1."""
    fraction: Annotated[float, Field(gt=0, le=0.5)] = 0.3
    """The share of samples in the high group, and in the low one."""
    min_coverage: Share = 0.3
    """The least share of a module's genes that the cohort must have, and never under three."""
    curves: bool = True
    """Give a row for each step of each curve; without them, a row for each module."""
