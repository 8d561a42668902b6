"""Correlation clustering: groups of genes whose similarity exceeds a cut, however many there are.

Labels number the groups from 0, and are −1 for a gene in none. A similarity has a zero diagonal.
"""

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

MAX_MOVES = 12
"""Sweeps over the genes at one cut. Moves are simultaneous, so a few genes may cycle."""
MAX_CUTS = 5
"""Updates of the cut."""


def members(labels: np.ndarray) -> np.ndarray:
    """Genes × groups, of ones and zeros."""
    return (labels[:, None] == np.arange(labels.max(initial=-1) + 1)).astype(np.float32)


def others(member: np.ndarray) -> np.ndarray:
    """Genes × groups: the size of the group without that gene."""
    return member.sum(axis=0) - member


def sizes(labels: np.ndarray, n_groups: int = 0) -> np.ndarray:
    """The genes of each group, of at least ``n_groups``."""
    return np.bincount(labels[labels >= 0], minlength=n_groups)


def totals(similarity: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Genes × groups: each gene's summed similarity to the group, at one cost for any number."""
    return (sparse.csr_array(members(labels).T) @ similarity).T


def pair_products(values: np.ndarray, member: np.ndarray) -> np.ndarray:
    """Rows × groups: the sum of the products of each group's ordered pairs of columns."""
    return (values @ member) ** 2 - values**2 @ member


def keeping(labels: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The labels with only the groups of a mask, numbered anew."""
    return np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[labels]


def best_gain(gain: np.ndarray) -> np.ndarray:
    """Each gene's group of greatest gain, if any gain is positive."""
    return np.column_stack([np.zeros(len(gain)), gain]).argmax(axis=1) - 1


def best_partition(similarity: np.ndarray, min_genes: int) -> tuple[np.ndarray, float]:
    """The labels for which "in one group" correlates best with ``similarity`` over all pairs.

    At that optimum the labels also maximise Σ (similarity − τ) over the pairs in one group,
    with τ = s + (m − s)(1 − 2p) / (2 − 2p): s is the mean similarity, m that within groups, and
    p their share of the pairs. So labels and τ are found in turn, and both are returned.
    """
    pairs = squareform(similarity, checks=False)
    tree, mean = linkage(2 - pairs, "average"), float(pairs.mean())
    proposed = min(mean + 2 * float(pairs.std()), float(pairs.max()) / 2)
    for _ in range(MAX_CUTS):
        cut = proposed
        labels = _settled(similarity, tree, np.full(len(similarity), cut), cut, min_genes)
        member = members(labels)
        count = (member * others(member)).sum(dtype=float)
        if not count:
            break
        within = (member * totals(similarity, labels)).sum(dtype=float) / count
        share = min(count / (2 * len(pairs)), 0.5)  # beyond a half, τ would fall below the mean
        proposed = max(mean + (within - mean) * (1 - 2 * share) / (2 - 2 * share), 0)
    return labels, float(cut)


def partition_at(similarity: np.ndarray, cuts: np.ndarray, min_genes: int) -> np.ndarray:
    """The groups in which each gene's mean similarity to the others exceeds its own cut."""
    labels = np.full(len(cuts), -1)
    close = similarity > cuts[:, None]
    genes = np.flatnonzero((close & close.T).sum(axis=1) >= min_genes - 1)
    if len(genes) >= min_genes:
        among = similarity[np.ix_(genes, genes)]
        tree = linkage(2 - squareform(among, checks=False), "average")
        labels[genes] = _settled(among, tree, cuts[genes], cuts.min(), min_genes)
    return labels


def _settled(
    similarity: np.ndarray, tree: np.ndarray, cuts: np.ndarray, tree_cut: float, min_genes: int
) -> np.ndarray:
    """Cut the tree, then move each gene to where its pairs gain most over its cut, or to none."""

    def large(labels: np.ndarray) -> np.ndarray:
        return keeping(labels, sizes(labels) >= min_genes)

    labels = large(fcluster(tree, 2 - tree_cut, "distance") - 1)
    for _ in range(MAX_MOVES):
        gain = totals(similarity, labels) - cuts[:, None] * others(members(labels))
        moved = large(best_gain(gain))
        if np.array_equal(moved, labels):
            break
        labels = moved
    return labels
