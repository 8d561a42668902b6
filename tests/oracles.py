"""The methods written plainly in NumPy and float64, sharing no code with the package."""

import numpy as np
from scipy import sparse


def radius(places, m_info=70):
    volume = np.prod(np.ptp(places, axis=0))
    return 0.5 * (m_info * volume / len(places)) ** (1 / places.shape[1])


def cssn(adata, m_info=70, nu=None, values=None, slices=None):
    """Every cell's correlation matrix, one cell at a time."""
    values = adata.X if values is None else values
    x = np.array(values.toarray() if sparse.issparse(values) else values, float)
    places, types = adata.obsm["spatial"], adata.obs["cell_type"].astype(str).to_numpy()
    slices = np.zeros(len(x)) if slices is None else np.asarray(slices)
    n_genes = x.shape[1]
    nu = np.broadcast_to(2 * n_genes if nu is None else nu, len(x))
    covariance = {}
    for kind in set(types):
        own = x[types == kind]
        varies = np.ptp(own, axis=0) > 0
        own = (own - own.mean(axis=0)) * varies
        own /= np.sqrt((own**2).sum(axis=0) / max(len(own) - 1, 1)) + ~varies
        x[types == kind] = own
        covariance[kind] = own.T @ own / max(len(own) - 1, 1) + np.diag(~varies)

    result = []
    for i in range(len(x)):
        same = slices == slices[i]
        near = same & (np.abs(places - places[i]) < radius(places[same], m_info)).all(axis=1)
        near[i] = False
        prior = np.mean([covariance[k] for k in types[near]] or [covariance[types[i]]], axis=0)
        mean = ((nu[i] - n_genes - 1) * prior + np.outer(x[i], x[i])) / (nu[i] - n_genes)
        result.append(mean / np.sqrt(np.outer(np.diag(mean), np.diag(mean))))
    return np.array(result)


def edges(correlation, threshold=0.1):
    return (np.abs(correlation) > threshold) & ~np.eye(correlation.shape[-1], dtype=bool)


def true_edges(packed, n_genes):
    """Cells × pairs."""
    return np.unpackbits(packed, axis=1, count=n_genes * (n_genes - 1) // 2).astype(bool)


def log_cpm(counts):
    counts = counts.toarray() if sparse.issparse(counts) else counts
    return np.log2(1 + 1e6 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
