"""The cells that are held densely in memory, for cross-validation and for what sums cannot give."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Int

from jcoexp.devices import bucket

MAX_CELLS, MAX_VALUES = 2**15, 2**25


class Sample(NamedTuple):
    """A random sample that takes a cell of each type in turn, so that it holds rare types whole."""

    cells: Int[Array, " sampled"]
    """Padded with −1."""
    members: Int[Array, "types members"]
    """The positions in ``cells`` of each type's, padded with −1."""

    @classmethod
    def stratified(
        cls, types: np.ndarray, observed: np.ndarray, draw: np.ndarray, n_genes: int
    ) -> "Sample":
        """``draw`` is a uniform number for each cell, which alone orders the cells of a type."""
        n_types, most = types.max() + 1, max(min(MAX_CELLS, MAX_VALUES // n_genes), types.max() + 1)
        sizes = np.bincount(types[observed], minlength=n_types)
        # Only the lowest draws of a large type can be sampled, so only those are sorted.
        cells = np.flatnonzero(observed & (draw * sizes[types] < 2 * most + 100))
        cells = cells[np.argsort(types[cells] + draw[cells], kind="stable")]
        rank = np.arange(len(cells)) - np.searchsorted(types[cells], types[cells])
        turns = np.argsort(rank + draw[cells], kind="stable")[:most]
        cells, rank = cells[turns], rank[turns]
        members = np.full((n_types, bucket(max(rank.max() + 1, 64))), -1, np.int32)
        members[types[cells], rank] = np.arange(len(cells))
        padded = np.full(min(bucket(max(len(cells), 256)), max(most, 256)), -1, np.int32)
        padded[: len(cells)] = cells
        return cls(padded, members)  # type: ignore[arg-type]
