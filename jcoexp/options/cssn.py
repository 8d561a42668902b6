"""Options of CSSN."""

from typing import Annotated, Literal, get_args

from pydantic import Field, PositiveFloat

from jcoexp.options.base import Listed
from jcoexp.options.common import DataOptions, DeviceOptions, Key
from jcoexp.options.parts import PartSpec

Adjustment = Literal["trend", "contamination"]


class TissueOptions(DeviceOptions, DataOptions):
    """Where a tissue's labels and places are, and how its values are normalised."""

    cell_type_key: str | None = "cell_type"
    """The obs column of cell types; None if the cells have no labels."""
    spatial_key: str = "spatial"
    """The obsm entry of coordinates, two or three a cell."""
    sample_key: str | None = None
    """The obs column that tells slices apart; by default a sample column is found."""
    one_slice: bool = False
    """Treat all cells as one slice, although a batch or sample column suggests several."""
    neighbourhood: Literal["auto", "square", "radius", "nearest", "graph"] = "auto"
    """Which cells are neighbours. auto is the paper's square, except that the adaptive method
    takes the nearest cells where the squares are crowded."""
    m_info: PositiveFloat | Literal["auto"] = 70.0
    """The mean number of cells in a neighbourhood; auto chooses it from the data."""
    radius: PositiveFloat | None = None
    """The radius, or half the side of the square, in place of the one that m_info gives."""
    graph_key: str = "spatial_connectivities"
    """The obsp entry whose non-zero values join neighbours, if neighbourhood is graph."""
    normalize: PartSpec = "auto"
    """How to treat counts: residuals, cpm for log2(1 + counts per million), none, or an import
    path. auto is residuals for counts, and none for values that never were counts. Under paper it
    is cpm for raw counts, and otherwise none."""
    adjust: Annotated[Literal["auto", "none"] | Adjustment | list[Adjustment], Listed] = "auto"
    """What to remove from counts: trend, contamination, both (auto) or none. Never under paper."""
    covariates: list[str] | None = None
    """Obs columns, of numbers or labels, whose effect on each gene's mean is removed first."""

    @property
    def adaptive(self) -> bool:
        """Whether auto means what it does under the adaptive method."""
        return True

    @property
    def adjustments(self) -> frozenset[str]:
        """Those that ``adjust`` names."""
        if self.adjust == "none" or not self.adaptive:
            return frozenset()
        named = get_args(Adjustment) if self.adjust == "auto" else self.adjust
        return frozenset([named] if isinstance(named, str) else named)


class CssnOptions(TissueOptions):
    """Options of ``jx.tl.cssn`` and ``jcoexp cssn``."""

    method: Literal["adaptive", "paper"] = "adaptive"
    """The estimator: adaptive learns its prior and threshold, and paper is the published one."""
    threshold: Annotated[float, Field(ge=0, lt=1)] | None = None
    """An edge is an absolute correlation above it. By default set by fdr; 0.1 under paper."""
    fdr: Annotated[float, Field(gt=0, lt=1)] = 0.05
    """The expected share of false edges, which sets the adaptive method's threshold."""
    nu: Annotated[float | str | list[float], Listed] | None = None
    """Degrees of freedom of the prior: a number, or an obs column. By default so many that a
    cell's own products add nothing; twice the genes under paper."""
    prior: PartSpec = "auto"
    """The prior mean of each cell's covariance: learned, pooled, neighbourhood, or an import path.
    auto is learned, or neighbourhood under paper."""
    key_added: Key = "cssn"
    """The name under which the result is stored."""

    @property
    def adaptive(self) -> bool:
        return self.method == "adaptive"
