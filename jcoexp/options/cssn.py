"""Options of CSSN."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from jcoexp.options.base import Listed
from jcoexp.options.common import DataOptions, DeviceOptions, Key
from jcoexp.options.parts import PartSpec


class CssnOptions(DeviceOptions, DataOptions):
    """Options of ``jx.tl.cssn`` and ``jcoexp cssn``."""

    method: Literal["paper"] = "paper"
    """The estimator; paper is the published one."""
    cell_type_key: str = "cell_type"
    """The obs column of cell types."""
    spatial_key: str = "spatial"
    """The obsm entry of coordinates, two or three a cell."""
    sample_key: str | None = None
    """The obs column that tells slices apart; neighbours and radius are then per slice."""
    one_slice: bool = False
    """Treat all cells as one slice, although a batch or sample column suggests several."""
    threshold: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The paper's d: an edge is an absolute correlation above it. By default 0.1."""
    m_info: PositiveFloat = 70.0
    """The mean number of cells in a neighbourhood, which sets its radius."""
    nu: Annotated[float | str | list[float], Listed] | None = None
    """Degrees of freedom of the prior: a number, or an obs column. By default twice the genes."""
    normalize: Literal["auto", "cpm", "none"] = "auto"
    """cpm takes log2(1 + counts per million); auto does so if the values are raw counts."""
    prior: PartSpec = "neighbourhood"
    """The prior mean of each cell's covariance: neighbourhood, or an import path."""
    key_added: Key = "cssn"
    """The name under which the result is stored."""
