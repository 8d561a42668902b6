"""Options of the baselines."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from jcoexp.options.base import Listed
from jcoexp.options.common import DataOptions, DeviceOptions, Key

Share = Annotated[float, Field(gt=0, lt=1)]
Threshold = Annotated[float, Field(ge=0, lt=1)]


class CtsOptions(DeviceOptions, DataOptions):
    """Options of ``jx.tl.cts``."""

    cell_type_key: str = "cell_type"
    """The obs column of cell types."""
    spatial_key: str = "spatial"
    """The obsm entry of coordinates, which only plots use."""
    sample_key: str | None = None
    """The obs column that tells slices apart, which only plots use."""
    threshold: Threshold = 0.1
    """An edge is an absolute correlation above this."""
    normalize: Literal["auto", "cpm", "none"] = "auto"
    """cpm takes log2(1 + counts per million); auto does so if the values are raw counts."""
    key_added: Key = "cts"
    """The name under which the result is stored."""


class WgcnaOptions(CtsOptions):
    """Options of ``jx.tl.wgcna``."""

    power: Annotated[PositiveFloat | list[PositiveFloat], Listed] = 4.0
    """The soft threshold: one power, or one for each type in the order of the categories."""
    threshold: Threshold = 0.1
    """An edge is a topological overlap above this."""
    key_added: Key = "wgcna"
    """The name under which the result is stored."""


class BoxOptions(DeviceOptions, DataOptions):
    """The test of CSN."""

    box: Share = 0.1
    """The share of the cells in a box."""
    alpha: Annotated[float, Field(ge=1e-6, lt=1)] = 0.01
    """The significance level of an edge."""


class CsnOptions(BoxOptions):
    """Options of ``jx.tl.csn``."""

    groupby: str | None = None
    """Compare a cell only with those of its label in this obs column: CSN-separate."""


class CsCoreOptions(DeviceOptions, DataOptions):
    """Options of ``jx.tl.cscore``."""

    cell_type_key: str | None = "cell_type"
    """The obs column of cell types; None for one network."""
    fdr: Annotated[float, Field(gt=0, le=1)] = 0.05
    """A pair whose Benjamini–Hochberg q is above this gets no correlation."""


class TreeOptions(DeviceOptions, DataOptions):
    """What the module baselines share."""

    batch_key: str | None = "auto"
    """The obs column that tells datasets apart, for the correction. auto finds one."""
    correction: Literal["none", "mnn"] = "none"
    """mnn first corrects batches by mutual nearest neighbours, and needs the mnn extra."""
    n_modules: PositiveInt | None = None
    """The most modules; by default as many as any cut of the tree gives."""
    least_size: Annotated[int, Field(ge=2)] = 10
    """The fewest genes in a module."""


class WgcnaModuleOptions(TreeOptions):
    """Options of ``jx.tl.wgcna_modules``."""

    power: PositiveFloat | None = None
    """The soft threshold; by default the lowest that makes the network scale-free."""
    signed: bool = True
    """Count only positive correlation as similarity."""


class LtmgModuleOptions(TreeOptions):
    """Options of ``jx.tl.ltmg_modules``."""

    correction: Literal["none"] = "none"
    """Corrected values have no zeros to censor."""


class CsnModuleOptions(TreeOptions, BoxOptions):
    """Options of ``jx.tl.csn_modules``."""
