"""What is reported about the modules of the adaptive method, and about each gene's place."""

from typing import NamedTuple

import numpy as np

from jcoexp.sclm.membership import Assignment
from jcoexp.sclm.partition import members, pair_products
from jcoexp.sclm.residuals import Residuals, groups
from jcoexp.sclm.result import Fit

SUPPORT_Z, SUPPORT_SHARE = 3, 0.25
"""To support a module, a dataset's coherence needs this z-score and this share of the pooled one."""


class Places(NamedTuple):
    """Of each gene."""

    nearest: np.ndarray
    """Its module; for a gene in none, the one that it correlates with most, or −1."""
    strength: np.ndarray
    """Its correlation with the sum of that module's other genes."""
    hub_rank: np.ndarray
    """1 for a module's strongest gene, and NaN for a gene in none."""
    probability: np.ndarray
    """The share of the posterior draws of z in which it joins the nearest module."""


class Support(NamedTuple):
    """Of each module."""

    coherence: np.ndarray
    """The mean correlation of its pairs of genes."""
    by_dataset: np.ndarray
    """Modules × batches: the same within each dataset."""
    supported: np.ndarray
    """Modules × batches."""


def places(found: Assignment, fit: Fit, beta: np.ndarray) -> Places:
    """``beta`` is that of the cells in which the modules were found."""
    labels, n_genes = found.labels, len(found.labels)
    if labels.max() < 0:
        return Places(labels, np.full(n_genes, np.nan), np.full(n_genes, np.nan), np.zeros(n_genes))
    activities, residuals = found.activities, found.activities.residuals
    strengths = activities.strength()
    nearest = np.where(labels < 0, strengths.argmax(axis=1), labels)
    strength, hub_rank = strengths[np.arange(n_genes), nearest], np.full(n_genes, np.nan)
    for genes in members(labels).T > 0:
        hub_rank[genes] = 1 + np.argsort(np.argsort(-strength[genes]))

    # A change of z moves a gene's residuals by its slope times β, and its totals with them.
    reach = residuals.weighted(beta).T @ (residuals.values @ activities.member)
    changes = (fit.draws - fit.draws.mean(axis=1, keepdims=True)) * residuals.slope[:, None, None]
    joins = [found.rule(activities.totals + z @ reach) == nearest for z in changes.swapaxes(0, 1)]
    return Places(nearest, strength, hub_rank, np.mean(joins, axis=0))


def support(residuals: Residuals, labels: np.ndarray, n_batches: int) -> Support:
    """How strongly each dataset shows each module."""
    member = members(labels)
    pairs = member.sum(axis=0) * (member.sum(axis=0) - 1)
    products = pair_products(residuals.values, member) / pairs
    by_dataset, error = np.zeros((2, n_batches, len(pairs)))
    for rows in groups(residuals.batch):
        batch = residuals.batch[rows[0]]
        by_dataset[batch] = products[rows].sum(axis=0) / residuals.weight[rows].sum()
        error[batch] = np.sqrt(2 / (pairs * len(rows)))  # if the genes were independent
    coherence = products.sum(axis=0, dtype=float)
    supported = by_dataset > np.maximum(SUPPORT_Z * error, SUPPORT_SHARE * coherence)
    return Support(coherence, by_dataset.T, supported.T)


def overlap(labels: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Each module's highest Jaccard index with a module of the ``other`` labels."""
    mine, theirs = members(labels), members(other)
    shared = mine.T @ theirs
    union = mine.sum(axis=0)[:, None] + theirs.sum(axis=0) - shared
    return (shared / union).max(axis=1, initial=0)
