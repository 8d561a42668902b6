"""The cores of the modules, and with them their number."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import gammaln

from jcoexp.sclm.partition import (
    SMALLEST,
    best_partition,
    keeping,
    members,
    others,
    pair_products,
    partition_at,
    sizes,
)
from jcoexp.sclm.residuals import Residuals
from jcoexp.sclm.spectrum import spectrum

MINOR = 0.05
"""A group below this share of the largest waits for the later search, which sees it better."""
LOWEST_CUT = 0.25
"""Of the first cut: the lowest at which later modules are looked for."""
CORE_HOLD, GROUP_HOLD, MEMBER_HOLD = 0.8, 1.3, 0.6
"""Genes leave a first module for a later one if what is left of their correlation there exceeds
this multiple of their correlation in the first: for each gene of the new core, for the core on
average, and for a gene that joins it afterwards."""
NEW_DIRECTION = 0.7
"""A later group is a module if the earlier ones explain less than this share of its activity."""
FAINT_AXES = 8
ONLY_DEPTH = 0.75
"""A group is no module if depth explains more than this share of its activity."""
OUTLIERS, FEWEST_OUTLIERS = 0.005, 3
"""The share and the least number of cells that a module must be able to do without."""
FALSE_MODULES = 1e-3
"""The most that a search among independent genes finds, on average."""


class Candidate(NamedTuple):
    """A group that the search found, and what became of it."""

    genes: int
    cut: float
    evidence: float
    """In nats, beyond what a search among noise would reach."""
    verdict: str


@dataclass(frozen=True)
class Cores:
    """Labels, and how each module was found."""

    labels: np.ndarray
    cut: np.ndarray
    """The mean correlation with its genes that a gene needs."""
    later: np.ndarray
    """Whether it was found, and its cut applies, after the first modules were regressed out."""
    explained: np.ndarray
    """Genes × axes: each gene's correlation with what was regressed out."""
    hold: np.ndarray
    """The cut that each gene must pass to leave a first module for a later one."""

    @property
    def sizes(self) -> np.ndarray:
        return sizes(self.labels)

    def keeping(self, kept: np.ndarray) -> "Cores":
        """The modules of a mask."""
        labels = keeping(self.labels, kept)
        return replace(self, labels=labels, cut=self.cut[kept], later=self.later[kept])

    def hurdle(self) -> np.ndarray:
        """Genes × modules: what a gene's correlations with a module's genes must sum to."""
        member, explained = members(self.labels), self.explained
        shared = explained @ (explained.T @ member) - member * (explained**2).sum(axis=1)[:, None]
        cut = np.maximum(self.cut, self.hold[:, None] * self.later)
        return cut * others(member) + shared * self.later


def find_cores(residuals: Residuals, loadings: np.ndarray) -> tuple[Cores, list[Candidate]]:
    """The best partition of the correlation that ``loadings`` imply, then the modules it hides.

    A small module that shares cells with a large one is swallowed by it, and one τ suits only
    the strongest. So what depth and the first modules leave of the correlation is clustered
    again, at τ and at lower cuts.
    """
    labels, first_cut = best_partition(_hollow(loadings @ loadings.T))
    labels = keeping(labels, sizes(labels) >= MINOR * sizes(labels).max(initial=0))
    candidates = _tested(residuals, residuals.values, labels, first_cut)
    labels = keeping(labels, np.array([each.verdict == "module" for each in candidates], bool))
    first, correlation = members(labels), residuals.correlation
    cuts = [first_cut] * first.shape[1]

    left, explained = _regressed(residuals, labels)
    partial = _hollow(correlation - explained @ explained.T)
    own = (first * (correlation @ first) / others(first)).sum(axis=1)
    hold, to_join = (
        np.maximum(k * own, first_cut) * (labels >= 0) for k in (CORE_HOLD, MEMBER_HOLD)
    )

    def is_new(genes: np.ndarray, trial: np.ndarray) -> bool:
        left_over = partial[np.ix_(genes, genes)].sum() / (genes.sum() - 1)
        stronger = left_over >= GROUP_HOLD * own[genes].sum()
        standing = sizes(trial).min() >= SMALLEST
        return stronger and standing and _has_own_activity(correlation, trial)

    for cut in _later_cuts(first_cut if cuts else None, residuals.n_effective**-0.5):
        taken = labels >= first.shape[1]
        found = partition_at(partial, np.where(taken, np.inf, np.maximum(hold, cut)))
        tested = _tested(residuals, left, found, cut)
        for group, candidate in sorted(enumerate(tested), key=lambda each: -each[1].evidence):
            trial = np.where(found == group, len(cuts), labels)
            candidates.append(_if_new(candidate, is_new, found == group, trial))
            if candidates[-1].verdict == "module":
                labels, cuts = trial, [*cuts, cut]
    later = np.arange(len(cuts)) >= first.shape[1]
    return Cores(labels, np.array(cuts), later, explained, to_join), candidates


def with_faint(residuals: Residuals, cores: Cores) -> tuple[Cores, list[Candidate]]:
    """Add modules too faint to show in any pair, from the main axes of the genes in none.

    Among fewer genes, noise reaches less far.
    """
    candidates = []
    while len(free := np.flatnonzero(cores.labels < 0)) > SMALLEST:
        left = _regressed(residuals, cores.labels)[0]
        axes = spectrum(left[:, free], FAINT_AXES)
        count = max(axes.n_signal, 1)
        loadings = axes.axes[:, :count] * np.sqrt(np.maximum(axes.eigenvalues[:count] - 1, 0))
        found = np.full(len(cores.labels), -1)
        found[free], cut = best_partition(_hollow(loadings @ loadings.T))
        tested = _tested(residuals, left, found, cut)
        before = len(cores.cut)
        for group, candidate in enumerate(tested):
            trial = np.where(found == group, len(cores.cut), cores.labels)
            candidates.append(_if_new(candidate, _has_own_activity, residuals.correlation, trial))
            if candidates[-1].verdict == "module":
                added = np.append(cores.cut, cut), np.append(cores.later, True)
                cores = replace(cores, labels=trial, cut=added[0], later=added[1])
        if len(cores.cut) == before:
            break
    return cores, candidates


def directions(correlation: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Modules × modules: the correlation of their activities, without the genes' own noise."""
    member = members(labels)
    means = member.T @ correlation @ member / np.maximum(member.T @ others(member), 1)
    root = np.sqrt(np.maximum(np.diagonal(means), 1e-9))
    return means / np.outer(root, root)


def _regressed(residuals: Residuals, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What depth and the modules leave of the residuals, and the genes' correlations with those."""
    values = residuals.values
    known = linalg.orth(np.hstack([values @ members(labels), residuals.depth_trend]), 1e-5)
    explained = values.T @ known
    return values - known @ explained.T, explained


def _has_own_activity(correlation: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the other modules explain too little of the last."""
    angles = directions(correlation, labels)
    toward, among = angles[-1, :-1], angles[:-1, :-1]
    return bool(toward @ np.linalg.pinv(among, 0.05, hermitian=True) @ toward < NEW_DIRECTION)


def _if_new(candidate: Candidate, is_new: Callable[..., bool], *given: np.ndarray) -> Candidate:
    failed = candidate.verdict == "module" and not is_new(*given)
    return candidate._replace(verdict="not new") if failed else candidate


def _later_cuts(first: float | None, noise: float) -> list[float]:
    """Halves of the first cut, or with no first module, multiples of a correlation's error."""
    if first is None:
        return [4 * noise, 2 * noise]
    return [cut for cut in first * np.geomspace(1, LOWEST_CUT, 3) if cut >= min(noise, first)]


def _tested(
    residuals: Residuals, values: np.ndarray, labels: np.ndarray, cut: float
) -> list[Candidate]:
    """Which groups correlate more than a search among noise would find, and not through depth.

    The variance of the sum of m independent genes exceeds v times its mean with probability at
    most exp(−n (v − 1 − log v) / 2). That is set against the number of sets of m genes. Counts
    have heavier tails than this assumes, so the cells that add most are left out.
    """
    member, size, n_genes = members(labels), sizes(labels), len(labels)
    products = np.sort(pair_products(values, member), axis=0)
    outliers = max(int(OUTLIERS * len(values)), FEWEST_OUTLIERS)
    raised = np.maximum(products[:-outliers].sum(axis=0, dtype=float) / size, 0)
    sets = gammaln(n_genes + 1) - gammaln(size + 1) - gammaln(n_genes - size + 1)
    surprise = residuals.n_effective * (raised - np.log1p(raised)) / 2
    evidence = surprise - sets + np.log(FALSE_MODULES)
    by_depth = pair_products(residuals.depth_trend.T @ values, member).sum(axis=0)
    verdicts = np.select(
        [evidence <= 0, by_depth >= ONLY_DEPTH * products.sum(axis=0)], ["noise", "depth"], "module"
    )
    rows = zip(size.tolist(), evidence.tolist(), verdicts.tolist(), strict=True)
    return [Candidate(genes, float(cut), nats, verdict) for genes, nats, verdict in rows]


def _hollow(similarity: np.ndarray) -> np.ndarray:
    np.fill_diagonal(similarity, 0)
    return similarity
