"""What a normaliser is given."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jcoexp.cssn.sampling import Sample
from jcoexp.devices import Blocks, reduce


@dataclass(frozen=True)
class RawTissue:
    """What a normaliser may draw on. The groups of ``blocks`` are the types within slices."""

    blocks: Blocks
    types: np.ndarray
    depth: np.ndarray
    own_depth: bool
    """Whether ``depth`` is each cell's total count, and not a size factor from elsewhere."""
    covariates: np.ndarray | None
    centre_groups: bool
    """Whether each type's means are to be removed in each slice."""
    adjust: frozenset[str]
    """What to remove of that which the measurement adds: contamination, trend, both or neither."""
    observed: np.ndarray
    draw: np.ndarray
    sample: Sample
    coordinates: np.ndarray | None = None

    @property
    def groups(self) -> np.ndarray:
        return self.blocks.groups

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    @cached_property
    def type_of_group(self) -> np.ndarray:
        types = np.zeros(self.n_groups, int)
        types[self.groups] = self.types
        return types

    @cached_property
    def sampled_values(self) -> np.ndarray:
        """Padding repeats a cell."""
        return self.blocks.take(np.maximum(self.sample.cells, 0))

    def group_sums(self, step: Any, cells: Any, *shared: Any, label: str) -> tuple[Any, Any]:
        """`reduce` by group, of a ``step`` that is also told which cells are observed."""
        both = cells, self.observed
        return reduce(
            step, self.blocks, both, *shared, by=self.groups, n_groups=self.n_groups, label=label
        )
