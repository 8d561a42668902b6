"""Each cell's total count, remembered from before genes were dropped.

``obsm["jcoexp_depth"]`` has two columns for each matrix: a cell's total over the genes that were
kept, and over all. A matrix is recognised by the first, so the record follows counts that move to
a layer, and is ignored for values that were changed.
"""

import anndata as ad
import numpy as np

KEY = "jcoexp_depth"


def whole_depth(adata: ad.AnnData, totals: np.ndarray) -> np.ndarray:
    """The totals from before genes were dropped, of the matrix that now has ``totals``."""
    record = np.asarray(adata.obsm.get(KEY, np.empty((adata.n_obs, 0))))
    for kept, whole in zip(record.T[::2], record.T[1::2], strict=True):
        if np.allclose(kept, totals, rtol=1e-7, atol=0):
            return whole.copy()
    return totals


def remember_depth(adata: ad.AnnData, totals: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """Record the kept and the whole totals of each matrix."""
    adata.obsm[KEY] = np.column_stack([column for pair in totals for column in pair])
