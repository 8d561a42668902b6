"""Options of exports."""

from typing import Annotated, Literal

from pydantic import Field

from jcoexp.options.analyses import UseOptions
from jcoexp.options.base import Options

ProgramTable = Literal["members", "loadings", "sd", "probability", "usage", "support"]


class ModuleExportOptions(UseOptions):
    """Options of ``jx.io.write_modules``."""

    table: ProgramTable | None = None
    """Which table of the programs to write; by default their members."""


class EdgeOptions(Options):
    """Which edges stand for a group of cells."""

    min_frequency: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The share of a group's cells that must have an edge."""


class NetworkExportOptions(EdgeOptions):
    """Options of ``jcoexp export edges`` and ``jcoexp export graph``."""

    key: str = "cssn"
    """The name under which the result is stored."""
    cells: list[str] | None = None
    """The names of the cells; by default all."""
    genes: list[str] | None = None
    """The names of the genes; by default all."""
    groupby: str | None = None
    """An obs column; the edges are then those of each of its groups, not of each cell."""
    group: str | None = None
    """One of the groups of groupby; by default all."""
    threshold: Annotated[float, Field(ge=0, lt=1)] | None = None
    """An edge is an absolute correlation above it; by default that of the fit."""
