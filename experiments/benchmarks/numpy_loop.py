"""The baseline for CSSN: the published estimator in NumPy and float64, a cell at a time."""

import anndata as ad
import numpy as np


def degrees(adata: ad.AnnData, m_info: float = 70, threshold: float = 0.1) -> np.ndarray:
    values, places = np.array(adata.X, float), np.asarray(adata.obsm["spatial"])
    types, (n_cells, n_genes) = adata.obs["cell_type"].factorize()[0], adata.shape
    covariances = []
    for kind in range(types.max() + 1):
        own = values[types == kind]
        own = values[types == kind] = (own - own.mean(axis=0)) / own.std(axis=0, ddof=1)
        covariances.append((own.T @ own).ravel() / (len(own) - 1))
    covariances = np.array(covariances)

    (x, y), radius = places.T.copy(), np.sqrt(m_info * np.ptp(places, axis=0).prod() / n_cells) / 2
    found = np.empty((n_cells, n_genes), np.int16)
    for cell, own in enumerate(values):
        near = (np.abs(x - x[cell]) < radius) & (np.abs(y - y[cell]) < radius)
        near[cell] = near.sum() == 1
        shares = np.bincount(types[near], minlength=len(covariances)) / near.sum()
        posterior = ((n_genes - 1) * shares @ covariances).reshape(n_genes, -1) + np.outer(own, own)
        deviation = np.sqrt(np.diagonal(posterior))
        found[cell] = (np.abs(posterior) > threshold * np.outer(deviation, deviation)).sum(1) - 1
    return found
