"""A given number of modules, from those that were found."""

from dataclasses import replace

import numpy as np

from jcoexp.sclm.grouping.module_seeds import Seeds
from jcoexp.sclm.grouping.partition import members, others, sizes


def resized(
    seeds: Seeds, correlation: np.ndarray, n_modules: int, min_genes: int, merge_above: float
) -> Seeds:
    """``n_modules`` seeds, or as many as their genes can be divided into."""
    while len(seeds.cut) > n_modules:
        seeds = _one_fewer(seeds, correlation, merge_above)
    while len(seeds.cut) < n_modules and (sizes(seeds.labels) >= 2 * min_genes).any():
        seeds = _one_more(seeds, correlation, min_genes)
    return seeds


def _one_fewer(seeds: Seeds, correlation: np.ndarray, merge_above: float) -> Seeds:
    """Merge the two modules whose activities correlate most, or else drop the weakest."""
    member = members(seeds.labels)
    sums = member.T @ correlation @ member
    means = sums / np.maximum(member.T @ others(member), 1)
    root = np.sqrt(np.maximum(np.diagonal(means), 1e-9))
    alike = np.triu(means / np.outer(root, root), 1)
    if alike.max() > merge_above:
        kept, gone = np.unravel_index(alike.argmax(), alike.shape)
        seeds = replace(seeds, labels=np.where(seeds.labels == gone, kept, seeds.labels))
    else:
        gone = np.diagonal(sums).argmin()
    return seeds.keeping(np.arange(len(seeds.cut)) != gone)


def _one_more(seeds: Seeds, correlation: np.ndarray, min_genes: int) -> Seeds:
    """Divide the module that has the strongest second axis, along that axis."""

    def second_axis(module: int) -> tuple[float, np.ndarray]:
        genes = np.flatnonzero(seeds.labels == module)
        variances, axes = np.linalg.eigh(correlation[np.ix_(genes, genes)])
        size = np.clip((axes[:, -2] < 0).sum(), min_genes, len(genes) - min_genes)
        return variances[-2], genes[np.argsort(axes[:, -2])[:size]]

    divisible = np.flatnonzero(sizes(seeds.labels) >= 2 * min_genes).tolist()
    leaving = max(map(second_axis, divisible), key=lambda found: found[0])[1]
    labels, source = seeds.labels.copy(), [*range(len(seeds.cut)), seeds.labels[leaving[0]]]
    labels[leaving] = len(seeds.cut)
    return replace(seeds, labels=labels, cut=seeds.cut[source], nested=seeds.nested[source])
