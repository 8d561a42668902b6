"""The data of a fit, and what one round hands to the next. All are pytrees."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
from jaxtyping import Array, Float, Int

from jcoexp.devices import Blocks, compiled, reduce


class Start(NamedTuple):
    """What a method's first values are made from. A fit takes as many axes as it needs."""

    axes: Float[Array, "genes axes"]
    slope: Float[Array, " genes"]
    """How much each gene's value on the axes rises with its log mean."""
    beta: Float[Array, " axes"]
    dispersion: Float[Array, " genes"]
    intercept: Float[Array, "batches genes"]
    effects: Float[Array, "genes covariates"]
    weight: Float[Array, " batches"]
    """The weight in the objective of one cell of each dataset."""


class Cohort(eqx.Module):
    """Counts of one or several datasets. ``jx.get.sclm_data`` makes it."""

    counts: Float[Array, "cells genes"] | Blocks
    batch: Int[Array, " cells"]
    covariates: Float[Array, "cells covariates"]
    totals: Float[Array, " cells"]
    size_factors: Float[Array, " cells"] | None
    """If given, α is held at their logarithm, plus one constant."""
    starts: dict[str, Start]
    """By method."""

    def reduce(self, step: Callable[..., Any], model: Any, state: "State", *more: Any) -> Any:
        """``step(counts, (cells, batch + 1), model, shared, *more)``, summed within datasets."""
        cells, n_batches = (state.cells, counted_from_one(self.batch)), len(state.shared.strength)
        given = model, state.shared, *more
        return reduce(step, self.counts, cells, *given, by=self.batch, n_groups=n_batches)


@compiled
def counted_from_one(batch: Int[Array, " cells"]) -> Int[Array, " cells"]:
    """So that 0 can mark padding. Outside a compiled function, the 1 would be sent to the device."""
    return batch + 1


class CellState(NamedTuple):
    """With intercepts, β ends in a constant and the covariates."""

    alpha: Float[Array, " cells"]
    beta: Float[Array, "cells width"]
    damping: Float[Array, " cells"]
    """Added to the curvature, in proportion. It grows after a step that did not help."""


class SharedState(NamedTuple):
    """What all cells have in common. With intercepts, z ends in the effects of β's known columns."""

    position: Float[Array, "genes width"]
    """The position of each gene's chain. It is z, unless the model has a constraint."""
    dispersion: Float[Array, "batches genes"]
    intercept: Float[Array, "batches genes"]
    step_size: Float[Array, " genes"]
    damping: Float[Array, " genes"]
    learned: dict[str, dict[str, Array]]
    """The `Learned` options of the likelihood and of the prior."""
    strength: Float[Array, " batches"]
    """λ."""
    weight: Float[Array, " batches"]
    free: Float[Array, " width+1"]
    """For α and each column of β: 1 if it is fitted, and 0 if it stays as it is."""


class State(NamedTuple):
    """Everything that one round hands to the next."""

    cells: CellState
    shared: SharedState


class RoundInfo(NamedTuple):
    """What a round saw."""

    objective: Float[Array, ""]
    """Equation 11 after the step of β: log-likelihood plus log prior, less the penalty."""
    acceptance: Float[Array, " genes"]
    divergences: Float[Array, " genes"]
