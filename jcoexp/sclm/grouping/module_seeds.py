"""The seed genes of the modules, and with them the number of modules."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from jcoexp.sclm.grouping.partition import (
    best_partition,
    keeping,
    members,
    others,
    partition_at,
    sizes,
    totals,
)
from jcoexp.sclm.grouping.records import Candidate
from jcoexp.sclm.grouping.significance import SphericityTest
from jcoexp.sclm.residuals import Residuals

LOWEST_CUT = 2
"""In standard errors of a correlation. Below it, a nested group is padded with noise."""


@dataclass(frozen=True)
class Seeds:
    """Labels, and how each module was found."""

    labels: np.ndarray
    cut: np.ndarray
    """The mean correlation with a module's genes that a gene needs."""
    nested: np.ndarray
    """Whether a module was found, and its cut applies, after the main ones were regressed out."""
    explained: np.ndarray
    """Genes × axes: each gene's correlation with what was regressed out."""
    hold: np.ndarray
    """The cut that each gene must pass to leave a main module for a nested one."""
    candidates: list[Candidate]

    def keeping(self, kept: np.ndarray) -> "Seeds":
        """The modules of a mask."""
        labels = keeping(self.labels, kept)
        return replace(self, labels=labels, cut=self.cut[kept], nested=self.nested[kept])

    def hurdle(self) -> np.ndarray:
        """Genes × modules: what a gene's correlations with a module's genes must sum to."""
        member, explained = members(self.labels), self.explained
        shared = explained @ (explained.T @ member) - member * (explained**2).sum(axis=1)[:, None]
        cut = np.maximum(self.cut, self.hold[:, None] * self.nested)
        return cut * others(member) + shared * self.nested


def find_seeds(
    residuals: Residuals,
    test: SphericityTest,
    *,
    min_genes: int,
    min_share: float,
    nested_cut: float,
    seed_hold: float,
    member_hold: float,
) -> Seeds:
    """The best partition of the correlation, then the modules that it hides.

    A small module that shares cells with a large one is absorbed by it, and one cut τ suits only
    the strongest. So the partial correlation, given depth and the main modules, is clustered too.
    """
    correlation, values = residuals.correlation, residuals.values
    labels, cut = best_partition(correlation, min_genes)
    labels = keeping(labels, sizes(labels) >= min_share * sizes(labels).max(initial=0))
    evidence = test.evidence(residuals, labels, values[:, :0])
    candidates = [
        Candidate(int(size), cut, float(nats), "module" if nats > 0 else "noise")
        for size, nats in zip(sizes(labels), evidence, strict=True)
    ]
    labels = keeping(labels, evidence > 0)
    main = members(labels)
    cuts = [cut] * main.shape[1]

    activities = linalg.orth(values @ main, 1e-5)
    explained = values.T @ linalg.orth(np.hstack([activities, residuals.depth_trend]), 1e-5)
    partial = correlation - explained @ explained.T
    np.fill_diagonal(partial, 0)
    own = (main * totals(correlation, labels) / others(main)).sum(axis=1)
    to_seed, to_join = (np.maximum(k * own, cut) * (labels >= 0) for k in (seed_hold, member_hold))

    lower = max(nested_cut * max(cuts, default=0), LOWEST_CUT * residuals.n_effective**-0.5)
    found = partition_at(partial, np.maximum(to_seed, lower), min_genes)
    evidence = test.evidence(residuals, found, activities)
    for group in np.argsort(-evidence):
        trial = np.where(found == group, len(cuts), labels)
        verdict = "module" if sizes(trial).min() >= min_genes else "not new"
        verdict = verdict if evidence[group] > 0 else "noise"
        size = int(sizes(found)[group])
        candidates.append(Candidate(size, lower, float(evidence[group]), verdict))
        if verdict == "module":
            labels, cuts = trial, [*cuts, lower]
    nested = np.arange(len(cuts)) >= main.shape[1]
    return Seeds(labels, np.array(cuts), nested, explained, to_join, candidates)
