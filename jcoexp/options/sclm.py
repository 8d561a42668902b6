"""Options of scLM."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from jcoexp.options.base import Listed, Options, Selection
from jcoexp.options.common import DataOptions, DeviceOptions, Key, Seed
from jcoexp.options.parts import OptimizerSpec, PartSpec

ModuleCount = Annotated[int, Field(ge=1, le=64)]


class FitOptions(Options):
    """Options of one fit: ``jx.sclm.em`` and ``jx.sclm.fit``."""

    method: Literal["adaptive", "paper"] = "adaptive"
    """The estimator. Adaptive groups genes that vary together; paper is the published one."""
    seed: Seed = 0
    """The seed of every random choice."""
    likelihood: PartSpec = "negative_binomial"
    """The distribution of a count: negative_binomial, poisson, zero_inflated, or an import path."""
    penalty: PartSpec = "lasso"
    """The penalty on β: lasso, elastic_net, or an import path."""
    penalty_strength: (
        Annotated[NonNegativeFloat | list[NonNegativeFloat] | dict[str, NonNegativeFloat], Listed]
        | None
    ) = None
    """The penalty's weight: one number, or one a dataset. By default set from each one's noise."""
    sampler: PartSpec = "hmc"
    """The kernel that moves z: hmc, mala, random_walk, nuts, mclmc, or an import path."""
    prior: PartSpec = "auto"
    """The prior on z: spike_and_slab, normal, or an import path. auto is normal under paper."""
    constraint: PartSpec | None = None
    """A map from the sampler's position to z: non_negative, or an import path."""
    optimizer: OptimizerSpec = "sgd"
    """What drives the proximal steps of β: sgd, adam, an import path or an optax transformation."""
    max_rounds: PositiveInt = 200
    """The most rounds of sampling z and updating the parameters."""
    tolerance: PositiveFloat | None = None
    """Stop when a round gains less than this, in nats a count: by default 3e-4, or 1e-5 for paper."""
    n_transitions: PositiveInt = 6
    """The kernel's transitions for each draw of z. They need no pass over the counts."""
    n_draws: Annotated[int, Field(ge=2)] = 32
    """The draws of z that are taken at the fitted parameters."""


class AdaptiveOptions(FitOptions):
    """Options of ``jx.sclm.find_modules``."""

    n_modules: ModuleCount | None = None
    """The number of modules; by default chosen from the data."""
    n_latent: ModuleCount | None = None
    """The dimensions of z; by default those above noise. Adaptive only: paper uses n_modules."""
    grouping: PartSpec = "correlation"
    """What makes modules from the fit: correlation, or an import path. Adaptive only."""
    n_resamples: NonNegativeInt = 0
    """Measure each module's stability in this many random halves of the cells. Adaptive only."""


class SclmOptions(DeviceOptions, AdaptiveOptions, DataOptions):
    """Options of ``jx.tl.sclm`` and ``jcoexp sclm``."""

    batch_key: str | None = "auto"
    """The obs column that tells datasets apart. auto finds a sample column; none pools all."""
    assume_counts: bool = False
    """Fit X, or the layer, even if it looks normalised, corrected or smoothed."""
    covariates: Selection | None = None
    """Obs columns, of numbers or labels, whose effects must not make modules. Adaptive only."""
    module_range: tuple[ModuleCount, ModuleCount] = (2, 12)
    """The fewest and the most modules that BIC chooses from. Paper only."""
    checkpoint: Path | None = None
    """A folder in which every round is saved, so that the same call goes on after a kill."""
    key_added: Key = "sclm"
    """The name under which the result is stored."""
