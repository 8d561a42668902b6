"""Options of preparing."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, field_validator

from jcoexp.options.base import Options
from jcoexp.options.common import Seed


class ClusterOptions(Options):
    """Options of ``jx.pp.cluster``."""

    resolution: PositiveFloat = 0.8
    """The resolution of Leiden clusters; a higher one gives more."""
    cell_type_key: str = "cell_type"
    """The obs column of cell types."""
    layer: str | None = None
    """A layer, X or raw. By default the counts are found, or else X is used."""
    seed: Seed = 0
    """The seed of every random choice."""


class PrepareOptions(ClusterOptions):
    """Options of ``jx.pp.prepare``. Each step is off by default, and they run in this order."""

    drop_controls: bool = False
    """Drop blank and negative probes."""
    drop_genes: list[str] | None = None
    """Drop these genes, given by name or by a pattern such as MT-*."""
    drop_types: list[str] | None = None
    """Drop the cells of these types, such as Ambiguous."""
    drop_unlabelled: bool = False
    """Drop cells that have no type."""
    min_counts_per_cell: NonNegativeFloat | None = None
    """Drop cells with a smaller total."""
    min_cells_per_sample: NonNegativeInt | None = None
    """Drop samples with fewer cells."""
    cluster: bool = False
    """Make Leiden clusters, as the cell types of data that have none."""
    min_cells_per_type: NonNegativeInt | None = None
    """Drop types with fewer cells."""
    min_cells_per_gene: NonNegativeInt | None = None
    """Drop genes that are detected in fewer cells."""
    detected_in_every_type: bool = False
    """Drop genes that are zero in all cells of some type."""
    n_variable_genes: Annotated[int, Field(ge=2)] | None = None
    """Drop all but this many of the most variable genes."""
    sample_key: str | None = None
    """The obs column of samples or slices; by default a sample column is found."""

    @field_validator("drop_genes", "drop_types", mode="before")
    @classmethod
    def _as_names(cls, value: Any) -> list[str] | None:
        """One name stands for a list, and a cluster's number for its name."""
        several = hasattr(value, "__iter__") and not isinstance(value, str)
        return None if value is None else [str(name) for name in (value if several else [value])]
