"""Dense log values, on which the baselines and the cluster indices work."""

from typing import Any, NamedTuple

import anndata as ad
import numpy as np

from jcoexp.devices import dense, read_rows, require_memory
from jcoexp.errors import InputError
from jcoexp.io.progress import backend_for
from jcoexp.tl.genes import choose_genes
from jcoexp.tl.values import read_values, require_counts, size_factors

GENE_LIMIT, GENE_FALLBACK = 5000, 2000


class Logged(NamedTuple):
    """Cells × genes values, and the positions of those genes."""

    values: np.ndarray
    genes: np.ndarray

    def correlation(self) -> np.ndarray:
        """Genes × genes Pearson correlations. A constant gene has none."""
        centred = (self.values - self.values.mean(axis=0)) * (np.ptp(self.values, axis=0) > 0)
        centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
        correlation = np.clip(centred.T @ centred, -1, 1)
        np.fill_diagonal(correlation, 1)
        return correlation


def logged(adata: ad.AnnData, settings: Any) -> Logged:
    """log(1 + counts at the median depth); values that are logged or scaled stay as they are."""
    values = read_values(adata, settings.layer, backend_for(settings))
    together = np.zeros(adata.n_obs, np.int32)
    genes = choose_genes(
        adata, values, settings, together, limit=GENE_LIMIT, fallback=GENE_FALLBACK
    )
    subject = f"Dense values of {adata.n_obs:,} cells × {len(genes):,} genes"
    require_memory(32 * adata.n_obs * len(genes), subject, "Pass fewer cells or genes.")
    chosen = dense(read_rows(values.matrix, slice(None), genes), np.float64)
    try:
        require_counts(adata, values)
    except InputError:
        return Logged(chosen, genes)
    key = settings.size_factor_key
    depth = values.totals if key is None else size_factors(adata, key, values)
    scale = np.median(depth[depth > 0]) / np.where(depth > 0, depth, 1)
    return Logged(np.log1p(chosen * scale[:, None]), genes)
