"""The keys of an experiment config."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from jcoexp.options.base import Options
from jcoexp.options.common import DeviceOptions, Seed
from jcoexp.options.parts import PartSpec

OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Config(DeviceOptions):
    """The top level of a config."""

    data: dict[str, Any]
    """A file, a dataset or a simulator, with its options."""
    prepare: dict[str, Any] = Field(default_factory=dict)
    """The options of jx.pp.prepare."""
    method: PartSpec
    """The method's name or import path, with its options."""
    metrics: Annotated[list[PartSpec], OneOrMore] = Field(default_factory=list)
    """What to measure. The first picks the best setting."""
    seeds: Annotated[list[Seed], OneOrMore, Field(min_length=1)] = Field(default=[0])
    """Each setting runs once for each seed, which its simulator, method and metrics get."""
    analysis: Annotated[list[PartSpec], OneOrMore] = Field(default_factory=list)
    """Functions of jx.tl to run on the result; their tables are saved."""
    figure: Annotated[list[PartSpec], OneOrMore] = Field(default_factory=list)
    """Functions of jx.pl to draw."""
    keep_result: bool = True
    """Save each trial's AnnData."""
    require_truth: bool = True
    """A metric that needs a truth fails the trial if the data have none. If false, it is left empty."""
    sweep: dict[str, Any] = Field(default_factory=dict)
    """Dotted keys, each with a list of values or a range."""
    slurm: dict[str, Any] | None = None
    """Send the trials to Slurm, as an array of jobs."""


class Search(Options):
    """The keys of ``[sweep]`` that are not swept."""

    trials: PositiveInt | None = None
    """Draw this many settings at random. By default every combination runs."""
    search: Literal["random", "tpe"] = "random"
    """How those are drawn. tpe learns from the first metric, and needs the search extra."""
    seed: Seed = 0
    """The seed of those draws."""


class Range(Options):
    """Numbers to draw from. They are whole if both ends are."""

    min: int | float
    """The least."""
    max: int | float
    """The greatest."""
    log: bool = False
    """Draw the logarithm uniformly."""

    @model_validator(mode="after")
    def _ordered(self) -> "Range":
        if self.min > self.max or (self.log and self.min <= 0):
            raise ValueError("min must not exceed max, and must be positive if log is true")
        return self


class SlurmOptions(Options):
    """The keys of ``[slurm]``."""

    cluster: Literal["slurm", "local"] = "slurm"
    """local runs the jobs as processes of this machine."""
    jobs: PositiveInt = 100
    """The most jobs. Trials of one job share its data and compilation."""
    minutes: PositiveInt = 60
    """A job's time limit."""
    cpus: PositiveInt = 2
    """A job's cores."""
    gpus: PositiveInt | None = None
    """A job's GPUs."""
    memory_gb: PositiveFloat | None = None
    """A job's memory."""
    partition: str | None = None
    """The partition to submit to."""
    sbatch: dict[str, Any] = Field(default_factory=dict)
    """Other options of sbatch, such as account."""
