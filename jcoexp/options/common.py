"""Options that both methods take."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat

from jcoexp.options.base import Options, Selection

Seed = Annotated[NonNegativeInt, Field(lt=2**31)]
Key = Annotated[str, Field(pattern=r"^[A-Za-z][\w.-]*$")]


class DeviceOptions(Options):
    """Where and how the arithmetic runs. Only ``precision`` changes a result beyond rounding."""

    device: Literal["auto", "cpu", "gpu", "tpu"] = "auto"
    """The hardware to use; auto is JAX's default. All visible devices of the kind are used."""
    precision: Literal["float32", "float64"] = "float32"
    """The floating-point type of the arithmetic."""
    memory_gb: PositiveFloat | None = None
    """The budget from which blocks are sized; by default 1 on a CPU, half of an accelerator."""
    progress: bool = True
    """Show a progress bar on long work."""


class DataOptions(Options):
    """Which values of an AnnData are analysed."""

    layer: str | None = None
    """A layer, X or raw. By default the counts are found, or else X is used."""
    genes: Selection | None = None
    """Genes to analyse: names, positions, a mask, or the name of a boolean var column."""
    n_top_genes: Annotated[int, Field(ge=2)] | None = None
    """Keep only this many of the most variable genes."""
    size_factor_key: str | None = None
    """The obs column of size factors, used in place of each cell's total count."""
