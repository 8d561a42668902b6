"""Sums over groups of rows."""

from typing import Any

import numpy as np
from scipy import sparse

from jcoexp.devices import dense


def group_sums(values: Any, groups: np.ndarray, n_groups: int, weights: Any = 1.0) -> np.ndarray:
    """Groups × columns: the weighted sums of the rows of ``values``, dense or sparse."""
    cells = np.arange(len(groups))
    members = sparse.csr_array(
        (weights * np.ones(len(cells)), (groups, cells)), (n_groups, len(cells))
    )
    return dense(members @ values, np.float64)
