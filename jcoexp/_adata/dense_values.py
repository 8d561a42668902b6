"""Dense log values of some genes, on which the baselines and the cluster indices work."""

from typing import Any, NamedTuple

import anndata as ad
import numpy as np

from jcoexp._adata.genes import choose_genes
from jcoexp._adata.logged import Logged
from jcoexp.devices import require_memory


class LogValues(NamedTuple):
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


def dense_values(adata: ad.AnnData, settings: Any) -> LogValues:
    """The `Logged` values of the genes that ``settings`` choose."""
    logged = Logged.from_adata(adata, settings.layer, settings.size_factor_key)
    genes = choose_genes(adata, logged.values, settings, np.zeros(adata.n_obs, np.int32))
    subject = f"Dense values of {adata.n_obs:,} cells × {len(genes):,} genes"
    require_memory(32 * adata.n_obs * len(genes), subject, "Pass fewer cells or genes.")
    return LogValues(logged.read(slice(None), genes), genes)
