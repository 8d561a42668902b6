"""Writing every cell as a weighted mean of a few anchors, so that weights are never negative."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jcoexp.devices import Backend, compiled, pad_rows, round_up, spans

UNEXPLAINED = 2e-3
"""Anchors are added until no more than this share of the points' variance is outside their hull."""
CELLS_A_BLOCK, STEPS = 256, 100


def choose(points: np.ndarray, most: int) -> np.ndarray:
    """The origin, and the points that bring the hull nearest to the others, one at a time."""
    points = points.astype(np.float64)
    anchors, reached = [np.zeros(points.shape[1])], np.zeros_like(points)
    candidates = points[:: max(len(points) // 256, 1)]
    while len(anchors) < most:
        left = points - reached
        if (left**2).sum() <= UNEXPLAINED * (points**2).sum():
            break
        worst = points[np.argsort(-(left**2).sum(axis=1), kind="stable")[:32]]
        offered = np.vstack([worst, candidates[len(anchors) % 4 :: 4]])
        step, along = _steps(left, reached, offered)
        anchors.append(offered[(step * along).sum(axis=0).argmax()])
        for anchor in anchors[::-1][:: -(-len(anchors) // 8)]:
            reached += _steps(points - reached, reached, anchor[None])[0] * (anchor - reached)
    return np.array(anchors)


def _steps(
    left: np.ndarray, reached: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Points × targets: the best step from 0 to 1 towards a target, and its gain per unit step."""
    along = left @ targets.T - np.einsum("ck,ck->c", left, reached)[:, None]
    length = np.einsum("ck,ck->c", reached, reached)[:, None] - 2 * reached @ targets.T
    length += (targets**2).sum(axis=1) + 1e-12
    step = np.clip(along / length, 0, 1)
    return step, 2 * along - step * length


@compiled
def barycentric(
    points: Float[Array, "cells profiles"],
    anchors: Float[Array, "components profiles"],
    real: Bool[Array, " components"],
) -> Float[Array, "cells components"]:
    """The weights whose mean of anchors is nearest each point, by projected gradient (FISTA).

    The anchors must have a largest singular value of 1. The start favours those near the point.
    """
    distance = (anchors**2).sum(axis=1, keepdims=True) - 2 * anchors @ points.T
    reach = (anchors**2).sum() / real.sum()
    start = jax.nn.softmax(jnp.where(real[:, None], -4 * distance / reach, -jnp.inf), axis=0)

    def step(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        weights, ahead = state
        moved = ahead - anchors @ (anchors.T @ ahead - points.T)
        new = _onto_simplex(jnp.where(real[:, None], moved, -1e9))
        return new, new + number / (number + 3) * (new - weights)

    weights = jax.lax.fori_loop(0, STEPS, step, (start, start))[0]
    return (weights / weights.sum(axis=0, keepdims=True)).T


def _onto_simplex(values: Float[Array, "components cells"]) -> Float[Array, "components cells"]:
    """Michelot's projection. The level rises to the exact one within a few steps."""

    def step(_: Array, level: Array) -> Array:
        above = (values > level).astype(values.dtype)
        return ((above * values).sum(axis=0, keepdims=True) - 1) / above.sum(axis=0, keepdims=True)

    level = jax.lax.fori_loop(0, 4, step, jnp.minimum(values.max(axis=0, keepdims=True) - 1, 0))
    return jnp.maximum(values - level, 0)


def weights_of(points: np.ndarray, anchors: np.ndarray, backend: Backend) -> np.ndarray:
    """Cells × anchors. A point outside the anchors' hull is taken to the nearest one inside."""
    weights = np.ones((len(points), len(anchors)), backend.dtype)
    if len(anchors) == 1:
        return weights
    centre = anchors.mean(axis=0)
    scale = np.linalg.norm(anchors - centre, 2)

    def prepared(rows: np.ndarray) -> np.ndarray:  # padded, so that few shapes are compiled
        return pad_rows(((rows - centre) / scale).T, round_up(len(centre), 8)).T

    length, size = round_up(len(anchors), 8), CELLS_A_BLOCK * len(backend.devices)
    size *= 64 if backend.accelerated else 1
    shared = backend.replicate(
        (pad_rows(prepared(anchors), length), np.arange(length) < len(anchors))
    )

    def work(cells: slice) -> None:
        found = np.asarray(barycentric(backend.shard(prepared(points[cells]), size), *shared))
        weights[cells] = found[: cells.stop - cells.start, : len(anchors)]

    backend.each(work, spans(len(points), size), "Weights")
    return weights
