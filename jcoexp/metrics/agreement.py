"""How well modules match the correlations of cells that they were not found in."""

from typing import Any

import numpy as np

from jcoexp.devices import dense
from jcoexp.metrics.clusters import label_codes

DISPERSION = 10


def module_agreement(modules: Any, counts: Any, batches: Any) -> float:
    """Over all pairs of genes, the correlation of sharing a module with the pair's own correlation.

    That is of the held-out ``counts``' Pearson residuals at θ = 10, standardised within ``batches``.
    Too many, too few and padded modules all lower it. A label that is missing or −1 is a gene in no module.
    """
    total, batches = 0, np.asarray(batches)
    for batch in np.unique(batches):
        own = dense(counts[np.flatnonzero(batches == batch)], np.float64)
        expected = np.outer(own.sum(axis=1) / own.sum(), own.sum(axis=0)) + 1e-9
        values = (own - expected) / np.sqrt(expected * (1 + expected / DISPERSION))
        values = values.clip(-np.sqrt(len(own)), np.sqrt(len(own)))
        values = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)
        total += values.T @ values
    codes = label_codes(modules)
    pairs = np.triu_indices(len(codes), 1)
    together = ((codes[:, None] == codes) & (codes >= 0))[pairs]
    if together.all() or not together.any():
        return 0.0
    return float(np.corrcoef(together, np.asarray(total)[pairs])[0, 1])
