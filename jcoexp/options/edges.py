"""Options of the tests of edges, and of modules' connectivity."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from jcoexp.options.analyses import UseOptions
from jcoexp.options.cssn import TissueOptions


class PairOptions(TissueOptions):
    """Options of the analyses of pairs that need no fit."""

    key: str = "cssn"
    """The stored networks, if there are any, whose genes and settings are the defaults."""


class DepthFreeOptions(PairOptions):
    """Options of ``jx.tl.depth_free_correlation``."""

    groupby: str | None = None
    """The obs column of groups that each get their own correlation."""


class VariableEdgeOptions(PairOptions):
    """Options of ``jx.tl.variable_edges``."""

    max_q: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Keep only the pairs whose adjusted p-value is at most this."""


class DifferentialEdgeOptions(VariableEdgeOptions, coerce_numbers_to_str=True):
    """Options of ``jx.tl.differential_edges``."""

    groupby: str
    """The obs column of regions or conditions."""
    group: str | None = None
    """The label to compare with the reference; by default each of the others."""
    reference: str | None = None
    """The label to compare against; by default the first of two, or else all other cells."""
    sample_key: str | None = None
    """The obs column of samples, which are the replicates."""


class ConnectivityOptions(UseOptions):
    """Options of ``jx.tl.module_connectivity``."""

    list_file: Path | None = None
    """A GMT file of modules, or a table of group and gene, in place of modules."""
    measure: Literal["strength", "density"] = "strength"
    """The mean absolute correlation of a module's pairs, or the share of them that are edges."""
    key: str = "cssn"
    """The name under which the networks are stored."""
    modules_key: str = "sclm"
    """The name under which the modules are stored."""
