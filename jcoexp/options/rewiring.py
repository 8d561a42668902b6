"""Options of the test of modules for rewiring."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt

from jcoexp.options.analyses import UseOptions
from jcoexp.options.edges import DifferentialEdgeOptions


class RewiringOptions(DifferentialEdgeOptions, UseOptions):
    """Options of ``jx.tl.rewiring``."""

    groupby: str | None = None  # type: ignore[assignment]
    """The obs column of regions or conditions; by default the cell types."""
    max_q: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Keep only the rows whose adjusted p-value is at most this."""
    list_file: Path | None = None
    """A GMT file of modules, or a table of group and gene, in place of modules."""
    modules_key: str = "sclm"
    """The name under which the modules are stored."""
    n_directions: PositiveInt | None = None
    """Test this many directions of change for each group, in place of modules; by default three
    if no modules are given or stored."""
    n_direction_genes: Annotated[int, Field(ge=2)] = 1000
    """Directions of change are sought among at most this many genes, the best measured."""
