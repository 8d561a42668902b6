"""Scatter within small patches of like cells, on which the tests of edges are made.

Genes whose means change together in space have products that change too, with no change in their
correlation. So a smooth field is taken from each gene in each slice, and then a plane in each patch
of about 16 neighbouring cells of one type.
Consecutive patches are then summed into units, which are independent of each other.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jcoexp.cssn.testing.features import field, orthonormal
from jcoexp.cssn.testing.groups import group_sums
from jcoexp.devices import spans
from jcoexp.errors import InputError

PATCH, FEWEST_CELLS, MOST_UNITS = 16, 8, 384
CELLS_A_WAVE, MOST_WAVES = 20, 150
VALUES_A_STRIP = 2**20
LARGEST_VALUE, LEAST_SPREAD = 6.0, 0.3
OUTLYING = 8.0
"""A unit's variance is at least its squared departure ÷ this, so no one unit makes a finding."""
DRIFT = 0.5
"""The total's effect on a correlation changes with the panel's make-up, by about this share of itself."""


class Scatter(NamedTuple):
    """Units × pairs: Σ x_g x_h, and √(Σ x_g² Σ x_h²). Their ratio is a correlation."""

    products: np.ndarray
    lengths: np.ndarray
    freedom: np.ndarray
    """Units × 1: the degrees of freedom."""
    drift: np.ndarray
    """The variance among cells that a small panel's total may give each pair's correlation."""

    def of_units(self, kept: np.ndarray) -> "Scatter":
        return Scatter(self.products[kept], self.lengths[kept], self.freedom[kept], self.drift)

    def correlation(self, groups: np.ndarray, n_groups: int = 1) -> np.ndarray:
        """Groups × pairs, given each unit's group; 0 where a gene does not vary."""
        products, lengths = (group_sums(each, groups, n_groups) for each in self[:2])
        return products / np.maximum(lengths, 1e-12)

    def departures(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Units × pairs: each unit's products less what its group predicts, and their variances.

        Both follow the genes' own spread in the unit, so a change of variance is no departure.
        """
        n_groups = groups.max() + 1
        expected = self.correlation(groups, n_groups).astype(np.float32)[groups]
        departure = self.products - expected * self.lengths
        # Sparse genes may have next to no spread in a unit by chance, which is no precision.
        lengths = np.maximum(self.lengths, LEAST_SPREAD * self.freedom)
        variance = (lengths * np.maximum(1 - expected**2, 0.01)) ** 2 / self.freedom
        # Tails that are heavy in both genes at once make the products vary more than this.
        kept = max(len(groups) - n_groups, 1) / len(groups)
        ratio = (departure**2).sum(axis=0) / (kept * variance.sum(axis=0) + 1e-12)
        return departure, np.maximum(variance * np.maximum(ratio, 1), departure**2 / OUTLYING)


@dataclass(frozen=True)
class Units:
    """Groups of neighbouring cells that share their labels."""

    cells: np.ndarray
    """The cells in use, unit by unit."""
    unit: np.ndarray
    """The unit of each of ``cells``."""
    blocks: list[np.ndarray]
    """Each unit's values, centred within patches."""
    freedom: np.ndarray
    shares: np.ndarray
    """Each gene's share of the total, where that is a small panel's own; else zeros."""

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        groups: np.ndarray,
        slices: np.ndarray,
        coordinates: np.ndarray,
        depth: np.ndarray | None,
        shares: np.ndarray,
        draw: np.ndarray,
    ) -> "Units":
        """Units within ``groups`` of cells, each of which lies in one slice.

        ``values`` are standardised, and are overwritten. ``coordinates`` may have no columns.
        Groups of under eight cells are left out.
        """
        np.clip(values, -LARGEST_VALUE, LARGEST_VALUE, out=values)
        order = np.argsort(draw, kind="stable")
        grouped = _members(groups, order)
        constant = [np.flatnonzero(np.ptp(values[cells], axis=0) == 0) for cells in grouped]
        for cells in _members(slices, order) if coordinates.size else ():
            _flatten(values, cells, coordinates)
        patches_a_unit = -(-len(groups) // (PATCH * MOST_UNITS))
        members: list[np.ndarray] = []
        freedom: list[int] = []
        for cells, silent in zip(grouped, constant, strict=True):
            values[np.ix_(cells, silent)] = 0  # the field must not make a constant gene vary
            patches = _split(cells, max(round(len(cells) / PATCH), 1), coordinates)
            for part in spans(len(patches), patches_a_unit):
                members.append(np.concatenate(patches[part]))
            left = _centre(values, patches, coordinates, depth)
            freedom += np.add.reduceat(left, np.arange(0, len(left), patches_a_unit)).tolist()
        if not members:
            raise InputError(f"No type has {FEWEST_CELLS} cells in one slice. Pass coarser labels.")
        unit = np.repeat(np.arange(len(members)), [len(cells) for cells in members])
        blocks = [values[cells] for cells in members]
        return cls(np.concatenate(members), unit, blocks, np.array(freedom, float), shares)

    def label(self, labels: np.ndarray) -> np.ndarray:
        """Each unit's label, of those that its cells share."""
        return labels[self.cells[np.searchsorted(self.unit, np.arange(len(self.freedom)))]]

    def strips(self) -> list[slice]:
        """Spans of genes, whose pairs with all later genes can be held for every unit at once."""
        n_genes = self.blocks[0].shape[1]
        return spans(n_genes - 1, max(VALUES_A_STRIP // (len(self.freedom) * n_genes), 1))

    def scatter(self, strip: slice) -> Scatter:
        """Of a strip's pairs, in the order of ``np.triu_indices(n_genes, 1)``."""
        lengths = self.lengths[:, strip.start :]
        first, second = np.triu_indices(strip.stop - strip.start, 1, lengths.shape[1])
        products = np.array([each[:, strip].T @ each[:, strip.start :] for each in self.blocks])
        freedom = self.freedom[:, None].astype(np.float32)
        shares = DRIFT * self.shares[strip.start :]
        drift = shares[first] * shares[second]
        return Scatter(
            products[:, first, second], lengths[:, first] * lengths[:, second], freedom, drift
        )

    @cached_property
    def lengths(self) -> np.ndarray:
        """Units × genes: √(Σ x²)."""
        return np.sqrt([np.einsum("cg,cg->g", block, block) for block in self.blocks])


def _members(groups: np.ndarray, order: np.ndarray) -> list[np.ndarray]:
    """The cells of each group that is large enough, in the given order."""
    order = order[np.argsort(groups[order], kind="stable")]
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    return [cells for cells in members if len(cells) >= FEWEST_CELLS]


def _flatten(values: np.ndarray, cells: np.ndarray, coordinates: np.ndarray) -> None:
    """Take each gene's regression on smooth waves from one slice's shuffled cells, in place."""
    sample = cells[: 2**14]
    count = min(len(cells) // CELLS_A_WAVE, MOST_WAVES)
    waves = field(coordinates, np.ones(len(values), bool), sample, count)
    sampled = waves.of(sample)
    basis, centre = orthonormal(sampled).astype(np.float32), sampled.mean(axis=0)
    slopes = basis @ (((sampled - centre) @ basis).T @ values[sample]) / len(sample)
    for part in spans(len(cells), 2**14):
        values[cells[part]] -= (waves.of(cells[part]) - centre) @ slopes


def _split(cells: np.ndarray, count: int, coordinates: np.ndarray) -> list[np.ndarray]:
    """``count`` compact patches of equal size, by cutting across the longest side again and again."""
    if count == 1:
        return [cells]
    if coordinates.size:
        own = coordinates[cells]
        extent = np.ptp(own, axis=0)
        longest = np.argmax(extent >= (1 - 1e-7) * extent.max())
        cells = cells[np.lexsort((*own.T, own[:, longest]))]
    half, cut = count // 2, len(cells) * (count // 2) // count
    return _split(cells[:cut], half, coordinates) + _split(cells[cut:], count - half, coordinates)


def _centre(
    values: np.ndarray, patches: list[np.ndarray], coordinates: np.ndarray, depth: np.ndarray | None
) -> np.ndarray:
    """Take a plane from each patch of one group's values, in place, and return their freedom.

    Where a count's local mean is off, its residual grows with depth. So each patch's own slope on
    depth is replaced by the slope that the whole group shares.
    """
    cells, sizes = np.concatenate(patches), np.array([len(each) for each in patches])
    patch, freedom, own = np.repeat(np.arange(len(sizes)), sizes), sizes.copy(), values[cells]
    columns = [np.ones(len(cells)), *(coordinates[cells] - coordinates[cells[0]]).T]
    basis: list[np.ndarray] = []
    for column in columns + ([] if depth is None else [np.log1p(depth[cells])]):
        least = 1e-6 * np.abs(column).max()
        for earlier in basis:
            column = column - earlier * np.bincount(patch, earlier * column)[patch]
        length = np.sqrt(np.bincount(patch, column**2))
        basis.append(column / np.where(length > least, length, np.inf)[patch])
        slopes = group_sums(own, patch, len(sizes), basis[-1])
        freedom -= length > least
        if len(basis) > len(columns):
            shared = np.sqrt(freedom) @ slopes / max((freedom + 1) @ (length > least), 1)
            slopes -= np.outer(np.sqrt(freedom), shared)
        own -= basis[-1][:, None].astype(np.float32) * slopes.astype(np.float32)[patch]
    values[cells] = own
    return freedom
