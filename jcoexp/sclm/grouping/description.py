"""What is reported about the modules of any grouping, and about each gene's membership."""

from typing import NamedTuple

import numpy as np

from jcoexp.sclm.grouping.membership import Activities
from jcoexp.sclm.grouping.partition import members, pair_products
from jcoexp.sclm.grouping.records import Assignment
from jcoexp.sclm.residuals import Residuals, groups

SUPPORT_Z, SUPPORT_SHARE = 3, 0.25
"""To support a module, a dataset's coherence needs this z-score and this share of the pooled one."""


class Membership(NamedTuple):
    """Each gene's correlation with every module, its nearest module, and its rank in it."""

    kme: np.ndarray
    """Genes × modules: its correlation with the sum of the module's other genes."""
    nearest: np.ndarray
    """Its module; for a gene in none, the one that it correlates with most, or −1."""
    strength: np.ndarray
    """Its kME in that module."""
    hub_rank: np.ndarray
    """1 for a module's strongest gene, and NaN for a gene in none."""
    probability: np.ndarray
    """The share of the posterior draws of z in which it joins the nearest module, or NaN
    if the grouping gives no rule."""


class Support(NamedTuple):
    """How strongly each module's genes correlate, over all datasets and within each."""

    coherence: np.ndarray
    """The mean correlation of its pairs of genes."""
    by_dataset: np.ndarray
    """Modules × batches: the same within each dataset."""
    supported: np.ndarray
    """Modules × batches."""


def membership(found: Assignment, draws: np.ndarray, beta: np.ndarray) -> Membership:
    """``draws`` is genes × draws × latent, and ``beta`` is of the cells that gave the modules."""
    labels, n_genes = found.labels, len(found.labels)
    kme, hub_rank = Activities(found.residuals, labels).strength(), np.full(n_genes, np.nan)
    if labels.max() < 0:
        return Membership(kme, labels, np.full(n_genes, np.nan), hub_rank, np.zeros(n_genes))
    nearest = np.where(labels < 0, kme.argmax(axis=1), labels)
    strength = kme[np.arange(n_genes), nearest]
    for genes in members(labels).T > 0:
        hub_rank[genes] = 1 + np.argsort(np.argsort(-strength[genes]))
    return Membership(kme, nearest, strength, hub_rank, _probability(found, nearest, draws, beta))


def _probability(
    found: Assignment, nearest: np.ndarray, draws: np.ndarray, beta: np.ndarray
) -> np.ndarray:
    """A change of z moves a gene's residuals by its slope times β, and its totals with them."""
    residuals, rule = found.residuals, found.rule
    if rule is None:
        return np.full(len(nearest), np.nan)
    seeds = Activities(residuals, rule.seeds)
    reach = residuals.weighted(beta).T @ (residuals.values @ seeds.member)
    changes = (draws - draws.mean(axis=1, keepdims=True)) * residuals.slope[:, None, None]
    joins = [rule.apply(seeds.totals + z @ reach) == nearest for z in changes.swapaxes(0, 1)]
    return np.mean(joins, axis=0)


def support(residuals: Residuals, labels: np.ndarray, n_batches: int) -> Support:
    """How strongly each dataset shows each module."""
    member = members(labels)
    pairs = np.maximum(member.sum(axis=0) * (member.sum(axis=0) - 1), 1)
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
