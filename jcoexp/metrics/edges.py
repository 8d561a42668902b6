"""Networks against the true edges, streamed: no cells × pairs array is built.

The truth is a row a cell of ``np.packbits`` over ``np.triu_indices(n_genes, 1)``.
"""

from collections.abc import Callable, Sized
from functools import partial
from typing import Any, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jcoexp.devices import processes
from jcoexp.errors import InputError
from jcoexp.metrics.direction import metric
from jcoexp.pairs import Reducer, Sweep, Tile, Tiling
from jcoexp.pairs.reducers import Scores, as_bytes, count, is_edge

# A score s is binned by the leading bits of its odds s / (1 − s) as a float32: 128 bins an octave,
# so that topological overlaps near 0 and probabilities near 1 are both resolved.
DROPPED_BITS = 16
LEAST_ODDS, GREATEST_ODDS = np.float32(2.0**-40), np.float32(2.0**24)
FIRST_BIN, LAST_BIN = (int(x.view(np.int32)) >> DROPPED_BITS for x in (LEAST_ODDS, GREATEST_ODDS))
N_BINS = LAST_BIN - FIRST_BIN + 1


class Scored(Protocol):
    """Networks to judge, such as those of ``jx.get.networks``."""

    @property
    def cells(self) -> Sized: ...

    @property
    def threshold(self) -> float: ...

    def sweep(self) -> Sweep: ...


class Confusion(NamedTuple):
    """Pairs of genes a cell, on average."""

    true_positives: float
    false_positives: float
    false_negatives: float

    @property
    def error(self) -> float:
        """The paper's E."""
        return self.false_positives + self.false_negatives


class Curve(NamedTuple):
    """The edges called over all cells as the threshold falls from above every score to zero."""

    threshold: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray

    @property
    def tpr(self) -> np.ndarray:
        return self.true_positives / self.true_positives[-1]

    @property
    def fpr(self) -> np.ndarray:
        return self.false_positives / self.false_positives[-1]

    @property
    def auc(self) -> float:
        """The area under the ROC curve."""
        return float(np.trapezoid(self.tpr, self.fpr))

    @property
    def average_precision(self) -> float:
        """The precision at each threshold, weighted by the recall that it adds."""
        precision = self.true_positives[1:] / (self.true_positives + self.false_positives)[1:]
        return float(np.diff(self.tpr) @ precision)


def confusion(networks: Scored, truth: np.ndarray, kept: np.ndarray | None = None) -> Confusion:
    """Right, extra and missing edges at the networks' threshold.

    If the networks have only some of the truth's genes, ``kept`` is a mask of those.
    """
    reducer = partial(Agreement, threshold=np.asarray(networks.threshold, np.float64))
    called, true, right = _tally(networks, truth, kept, reducer).tolist()
    return Confusion(*(n / len(networks.cells) for n in (right, called - right, true - right)))


@metric(higher_is_better=False)
def edge_error(networks: Scored, truth: np.ndarray, kept: np.ndarray | None = None) -> float:
    """E: the mean number of a cell's pairs that are wrongly present or wrongly absent."""
    return confusion(networks, truth, kept).error


def roc(networks: Scored, truth: np.ndarray, kept: np.ndarray | None = None) -> Curve:
    """Every threshold from one pass. Scores whose odds differ by under 0.8% may count as tied."""
    counts = _tally(networks, truth, kept, Histogram)
    if not counts.sum(axis=0).all():
        raise InputError("An ROC curve needs a truth with both present and absent edges.")
    bins = np.flatnonzero(counts.any(axis=1))[::-1]
    odds = ((bins + FIRST_BIN) << DROPPED_BITS).astype(np.int32).view(np.float32).astype(float)
    false, true = np.cumsum(np.vstack([[0, 0], counts[bins]]), axis=0).T
    return Curve(np.append(1, np.where(bins > 0, odds / (1 + odds), 0)), true, false)


class Truth(eqx.Module):
    """Cuts tiles out of the packed true edges of a block, which are bytes × cells."""

    positions: Any
    """Groups × side: each gene's position among those of the truth."""
    n_genes: Any

    def __call__(self, packed: Array, tile: Tile) -> Bool[Array, "side side cells"]:
        left, right = self.positions[tile.left][:, None], self.positions[tile.right][None, :]
        low, high = jnp.minimum(left, right), jnp.maximum(left, right)
        pair = jnp.maximum(low * self.n_genes - low * (low + 1) // 2 + high - low - 1, 0)
        bit = jnp.where(tile.counted, 128 >> pair % 8, 0).astype(jnp.uint8)
        # Behind the barrier whole rows are copied, where XLA would look each cell up alone.
        rows, bit = jax.lax.optimization_barrier((packed[pair // 8], bit))
        return rows & bit[..., None] > 0


class Agreement(eqx.Module):
    """Counts the edges that are called, those that are true, and those that are both."""

    truth: Truth
    threshold: Any

    def start(self, tiling: Tiling, scores: jax.ShapeDtypeStruct, given: Any) -> Any:
        return jnp.zeros((3, *scores.shape[1:]), jnp.int32), given[0].T

    def add(self, state: Any, scores: Scores, tile: Tile, given: Any) -> Any:
        counts, packed = state
        called = as_bytes(is_edge(scores, self.threshold) & given[1][None, None])
        true = as_bytes(self.truth(packed, tile))
        return counts + jnp.stack(
            [count(each, 0) for each in (called, true, called & true)]
        ), packed

    def finish(self, state: Any, tiling: Tiling) -> Int[Array, " 3"]:
        return state[0].sum(axis=(1, 2))


class Histogram(eqx.Module):
    """Counts the pairs by the bin of their score, and by the truth."""

    truth: Truth

    def start(self, tiling: Tiling, scores: jax.ShapeDtypeStruct, given: Any) -> Any:
        return jnp.zeros(2 * N_BINS + 1, jnp.int32), given[0].T  # the last slot is for padding

    def add(self, state: Any, scores: Scores, tile: Tile, given: Any) -> Any:
        counts, packed = state
        size = jnp.abs(scores).astype(jnp.float32)
        odds = jnp.clip(size / jnp.maximum(1 - size, LEAST_ODDS), LEAST_ODDS, GREATEST_ODDS)
        bins = (jax.lax.bitcast_convert_type(odds, jnp.int32) >> DROPPED_BITS) - FIRST_BIN
        counted = tile.counted[..., None] & given[1][None, None]
        slots = jnp.where(counted, 2 * bins + self.truth(packed, tile), 2 * N_BINS)
        # A row at a time, since XLA shares a larger scatter among cores, which then collide.
        return jax.lax.scan(lambda c, row: (c.at[row].add(1), None), counts, slots)[0], packed

    def finish(self, state: Any, tiling: Tiling) -> Int[Array, "bins 2"]:
        return state[0][:-1].reshape(-1, 2)


def _tally(
    networks: Scored, truth: np.ndarray, kept: Any, reducer: Callable[[Truth], Reducer]
) -> np.ndarray:
    sweep, truth = networks.sweep(), np.asarray(truth)
    tiling, n_cells = sweep.tiling, len(networks.cells)
    kept = np.ones(tiling.n_genes, bool) if kept is None else np.asarray(kept)
    if kept.dtype != bool or kept.sum() != tiling.n_genes:
        raise InputError(f"kept must be a mask that marks the networks' {tiling.n_genes:,} genes.")
    positions, n_genes = np.flatnonzero(kept), len(kept)
    expected = n_cells, -(-n_genes * (n_genes - 1) // 16)
    if truth.dtype != np.uint8 or truth.shape != expected:
        raise InputError(
            f"The true edges are {truth.dtype} of shape {truth.shape}. For {n_cells:,} cells and "
            f"{n_genes:,} genes they must be uint8 of shape {expected}: np.packbits of each "
            "cell's pairs, in the order of np.triu_indices(n_genes, 1)."
        )
    grouped = np.resize(positions, (tiling.n_groups, tiling.side))
    own = np.arange(n_cells)[processes.own_rows(n_cells)]

    def given(span: slice) -> tuple[np.ndarray, np.ndarray]:
        return truth[own[span]], np.ones(len(own[span]), bool)

    # Four bytes a pair also keep a block's counts within int32.
    blocks = sweep(
        reducer(Truth(grouped, np.asarray(n_genes))), own, given, bytes_a_pair=4, label="Edges"
    )
    return processes.summed(sum(counts.astype(np.int64) for _, counts in blocks))
