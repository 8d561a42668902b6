"""The second driver of the algorithm: a loop on the host, which streams, saves and stops early."""

from typing import Any, Protocol

import jax
import numpy as np

from jcoexp.devices import Matrix
from jcoexp.errors import InputError
from jcoexp.options import FitOptions
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.inference.algorithm import from_options
from jcoexp.sclm.inference.cell_step import update_cells
from jcoexp.sclm.inference.initial import default_strength, first_state, penalised
from jcoexp.sclm.inference.state import Start, State
from jcoexp.sclm.pruning import without_noise
from jcoexp.sclm.result import Fit
from jcoexp.sclm.start import sampled_start

PRUNING_ROUND = 4
"""Before this round, the published method sets λ from the noise again, and drops the axes of noise."""
LONGEST_FALL = 20
"""The objective may fall while z moves from its start to typical draws, for up to so many rounds."""


class Checkpoints(Protocol):
    """Somewhere to keep the arrays of an unfinished fit."""

    def load(self, name: str) -> dict[str, np.ndarray] | None:
        """What was last saved under ``name``, the same in every process."""

    def save(self, name: str, arrays: dict[str, np.ndarray]) -> None:
        """Replace what is saved under ``name``, all at once."""


def fit(
    counts: Counts | Matrix,
    n_latent: int,
    options: FitOptions | None = None,
    *,
    size_factors: np.ndarray | None = None,
    priority: np.ndarray | None = None,
    width: int | None = None,
    start: Start | None = None,
    checkpoints: Checkpoints | None = None,
) -> Fit:
    """Run the steps of `em` on counts of any size until they converge. The result is on the host.

    Parameters
    ----------
    counts
        ``Counts(matrix, batch)``, or a cells × genes matrix of one dataset.
    size_factors
        If given, α is held at their logarithm, plus one constant, instead of being fitted.
    priority
        A number for each cell. Where a sample is taken, it is the cells with the lowest.
    width
        Pad z to this many dimensions, so that fits of several sizes share compiled programs.
    start
        The first values, if they are at hand already.
    checkpoints
        Every round is saved here, and a fit that finds one goes on from it.
    """
    counts = counts if isinstance(counts, Counts) else Counts(counts)
    options, backend = options or FitOptions(), counts.backend
    if counts.n_genes < n_latent + 2:
        raise InputError(
            f"{n_latent} latent dimensions need at least {n_latent + 2} genes, and there are "
            f"{counts.n_genes}. Pass fewer modules or more genes."
        )
    strength = backend.on_first(_given_strength(options.penalty_strength, len(counts.batch_sizes)))
    priority = counts.shuffled(options.seed) if priority is None else priority
    start = start or sampled_start(counts, options, priority, size_factors)
    with backend.active():
        algorithm = backend.on_first(from_options(n_latent, options, width))
        data, key = (
            counts.cohort({options.method: start}, size_factors),
            jax.random.key(options.seed),
        )
        model = algorithm.model_for(data)
        if saved := checkpoints and checkpoints.load(f"{n_latent}"):
            given = data.batch, data.covariates, data.totals, data.size_factors
            like: Any = jax.tree.structure(
                jax.eval_shape(first_state, model, start, algorithm.used, *given)
            )
            leaves = [saved[f"{k}"] for k in range(like.num_leaves)]
            state, trace = backend.on_first(like.unflatten(leaves)), saved["objective"]
        else:
            state, trace = algorithm.init(key, data, strength), np.zeros(0)

        rounds = range(len(trace), options.max_rounds)
        for number in backend.progress(rounds, len(rounds), "Rounds"):
            pruned = number > PRUNING_ROUND or options.method != "paper"
            settling = number < LONGEST_FALL and algorithm.falling(trace, state)
            if pruned and algorithm.stopped(trace, state) and not settling:
                break
            if number == PRUNING_ROUND and options.method == "paper" and model.constraint is None:
                sums = data.reduce(update_cells, model, state)[0]
                if strength is None:
                    state = penalised(model, state, default_strength(sums))
                on_host = jax.device_get((state, sums.information.value))
                state = backend.on_first(without_noise(*on_host))
            state, info = algorithm.step(jax.random.fold_in(key, number + 1), state, data)
            trace = np.append(trace, _finite(float(info.objective), number))
            if checkpoints:
                checkpoints.save(f"{n_latent}", _arrays(state, trace))
        found = algorithm.finish(jax.random.fold_in(key, 0), state, data, trace)  # type: ignore[arg-type]
    return jax.tree.map(_on_host, found).leading(max(n_latent, 1))


def _on_host(leaf: Any) -> np.ndarray:
    array = np.asarray(leaf)
    return array.astype(float) if array.dtype.kind == "f" else array


def _arrays(state: State, trace: np.ndarray) -> dict[str, np.ndarray]:
    leaves = {f"{k}": np.asarray(leaf) for k, leaf in enumerate(jax.tree.leaves(state))}
    return leaves | {"objective": trace, "number": np.array(len(trace))}


def _finite(objective: float, number: int) -> float:
    if not np.isfinite(objective):
        raise InputError(
            f"The objective is not finite in round {number + 1}. Either a replaced part returned "
            "NaN, or the counts are too large for float32: pass precision='float64'."
        )
    return objective


def _given_strength(strength: Any, n_batches: int) -> np.ndarray | None:
    if isinstance(strength, dict) or np.shape(strength) not in {(), (n_batches,)}:
        raise InputError(
            f"penalty_strength={strength!r} must be one number, or one for each of the "
            f"{n_batches} datasets."
        )
    return None if strength is None else np.full(n_batches, strength, np.float64)
