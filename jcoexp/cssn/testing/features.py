"""The features that the tests compare: the types around a cell, and waves over its slice."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from jcoexp.cssn.neighbours import Neighbourhoods

CELLS_A_WAVE = 100
KNOTS = 33


class Block(NamedTuple):
    """Features of one kind."""

    width: int
    of: Callable[[np.ndarray], np.ndarray]
    """Cells × features, for any cells."""


def niches(composition: np.ndarray, sample: np.ndarray, most: int = 24) -> Block:
    """The first principal axes of the neighbours' proportions of types."""
    centre = composition[sample].mean(axis=0, dtype=np.float64)
    centred = composition[sample] - centre
    spread, axes = np.linalg.eigh(centred.T @ centred / len(sample))
    axes = axes[:, spread > 1e-6][:, -most:]
    return Block(axes.shape[1], lambda cells: (composition[cells] - centre) @ axes)


def fields(
    neighbourhoods: Neighbourhoods, groups: np.ndarray, sample: np.ndarray, most: int
) -> list[Block]:
    """Smooth functions of place within each group of cells, about ``most`` in all."""
    sizes = np.bincount(groups[sample])
    counts = np.minimum(sizes // CELLS_A_WAVE, -(-most * sizes // len(sample)))
    # A large group that would get one wave gets one along each axis of a plane.
    counts[counts == 1] = 2
    largest = np.argsort(-sizes, kind="stable")
    return [
        field(neighbourhoods.coordinates, groups == group, sample, counts[group])
        for group in largest[np.cumsum(counts[largest]) <= 2 * most]
        if counts[group]
    ]


def field(coordinates: np.ndarray, inside: np.ndarray, sample: np.ndarray, count: int) -> Block:
    """The ``count`` longest cosine waves over a group's quantiles along each axis.

    Quantiles put the waves where the cells are, and do not depend on the units.
    """
    levels = np.linspace(0, 1, KNOTS)
    knots = np.quantile(coordinates[sample[inside[sample]]], levels, axis=0).T
    extent = knots[:, -3] - knots[:, 2]
    highest = count if np.count_nonzero(extent) < 3 else min(count, 24)
    orders = np.array(list(product(*(range(highest + 1) if side > 0 else [0] for side in extent))))
    frequency = ((orders * extent.max() / np.where(extent > 0, extent, 1)) ** 2).sum(axis=1)
    orders = orders[np.argsort(frequency.round(6), kind="stable")[1 : count + 1]]

    def of(cells: np.ndarray) -> np.ndarray:
        waves, own = np.zeros((len(cells), len(orders)), np.float32), inside[cells]
        factors = np.ones((own.sum(), len(orders)))
        for axis, order in enumerate(orders.T):
            places, first = np.unique(knots[axis], return_index=True)
            angle = np.pi * np.interp(coordinates[cells[own], axis], places, levels[first])
            factors *= np.cos(angle[:, None] * np.arange(order.max(initial=0) + 1))[:, order]
        waves[own] = factors
        return waves

    return Block(len(orders), of)


def joined(blocks: list[Block]) -> Block:
    """All the features of some blocks."""
    return Block(
        sum(block.width for block in blocks),
        lambda cells: np.hstack(
            [np.zeros((len(cells), 0)), *(block.of(cells) for block in blocks)], dtype=np.float32
        ),
    )


def type_slices(types: np.ndarray, slices: np.ndarray) -> np.ndarray:
    """A number from 0 for each type within each slice."""
    combined = types.astype(np.int64) * (slices.max() + 1) + slices
    return np.unique(combined, return_inverse=True)[1].astype(np.int32)
