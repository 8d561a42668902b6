"""Which genes belong to a module, given its core.

A rule turns totals into labels. A gene's total is its summed correlation with a module's other
genes, so the rule can be applied to each posterior draw as well as to the data.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jcoexp.sclm.cores import Cores
from jcoexp.sclm.partition import SMALLEST, best_gain, members, sizes
from jcoexp.sclm.residuals import Residuals

Rule = Callable[[np.ndarray], np.ndarray]

ROUNDS = 3
WEAK = 0.1
"""The share of members whose loading may be anywhere down to zero."""
LEAK = 0.1
"""A gene in no module may follow one by this share of a member's loading, since depth is inexact."""


@dataclass(frozen=True)
class Activities:
    """The sums of the residuals of each module's genes, and how all genes follow them."""

    residuals: Residuals
    labels: np.ndarray

    @cached_property
    def member(self) -> np.ndarray:
        return members(self.labels)

    @cached_property
    def totals(self) -> np.ndarray:
        """Genes × modules."""
        return self.residuals.correlation @ self.member

    def strength(self, totals: np.ndarray | None = None) -> np.ndarray:
        """Genes × modules: the correlation with the sum of the module's other genes."""
        member = self.member
        variance = (member * (self.totals + 1)).sum(axis=0) - member * (2 * self.totals + 1)
        return (self.totals if totals is None else totals) / np.sqrt(np.maximum(variance, 1))

    def crossing(self) -> float:
        """How far members also follow other modules, beyond noise and what their module does.

        It is the root mean square of those strengths, over that of the strength in their own.
        """
        strength, misfit = self.strength(), 0.0
        n_others = max(strength.shape[1] - 1, 1)
        for module, genes in enumerate(self.member.T > 0):
            own, rest = strength[genes, module], np.delete(strength[genes], module, axis=1)
            rest -= np.outer(own, own @ rest / (own @ own + 1e-12))
            misfit += (rest**2 - 1 / self.residuals.n_effective).sum() / n_others
        return float(np.sqrt(max(misfit, 0) / ((self.member * strength**2).sum() + 1e-12)))


class Assignment(NamedTuple):
    """The modules, numbered by falling size, and the rule that gave them from the activities."""

    labels: np.ndarray
    rule: Rule
    activities: Activities


def assign(residuals: Residuals, cores: Cores, distinct: bool) -> Assignment:
    """Apply the rule that suits the data.

    Where modules are ``distinct``, any gene that follows one is a member, however weakly.
    Elsewhere every gene follows some module a little, and weak members would only dilute them.
    """
    labels = cores.labels
    if not len(cores.cut):
        return Assignment(labels, best_gain, Activities(residuals, labels))
    residuals = residuals.without_depth() if distinct else residuals
    for _ in range(ROUNDS if distinct else 1):
        activities = Activities(residuals, labels)
        rule = by_odds(activities) if distinct else by_cut(cores)
        labels = _standing(rule(activities.totals), labels)

    coherence = (activities.member * activities.totals).sum(axis=0)
    order = np.lexsort((-coherence, -sizes(labels)))
    number = np.append(np.argsort(order), -1)
    return Assignment(
        number[labels],
        lambda totals: number[rule(totals[:, number[:-1]])],
        Activities(residuals, number[activities.labels]),
    )


def _standing(labels: np.ndarray, before: np.ndarray) -> np.ndarray:
    """A module that would be left too small keeps the genes that it had."""
    while (small := np.flatnonzero(sizes(labels, before.max() + 1) < SMALLEST)).size:
        labels = np.where(np.isin(before, small), before, labels)
    return labels


def by_cut(cores: Cores) -> Rule:
    """A gene joins where it gains most over the cut, and a later module takes precedence."""
    hurdle = cores.hurdle()

    def rule(totals: np.ndarray) -> np.ndarray:
        first, later = (best_gain((totals - hurdle) * kind) for kind in (~cores.later, cores.later))
        return np.where(later >= 0, later, first)

    return rule


def by_odds(activities: Activities) -> Rule:
    """A gene joins its nearest module if that is more likely than its being in none.

    Its strength is its slope times its loading, plus noise. Most members' loadings are taken
    as normal. So a rare gene needs less evidence than an abundant one, which as a member would have
    shown far more.
    """
    member, slope = activities.member, activities.residuals.slope[:, None]
    observed, noise = activities.strength(), 1 / activities.residuals.n_effective
    size = (member * slope**2).sum(axis=0) + 1e-12
    loading = (member * observed * slope).sum(axis=0) / size
    spread = (member * ((observed - loading * slope) ** 2 - noise)).sum(axis=0) / size
    inside = noise + slope**2 * np.maximum(spread, (loading / 4) ** 2)
    outside = noise + (LEAK * loading * slope) ** 2
    prior = member.sum(axis=0) / max((activities.labels < 0).sum(), 1)

    def rule(totals: np.ndarray) -> np.ndarray:
        strength = activities.strength(totals)
        typical = _normal(strength - loading * slope, inside)
        weak = 2 * _normal(strength, inside + (loading * slope) ** 2)
        as_member = prior * ((1 - WEAK) * typical + WEAK * weak)
        joins = (as_member >= _normal(strength, outside)) & (strength > 0)
        nearest = strength.argmax(axis=1)
        return np.where(joins[np.arange(len(nearest)), nearest], nearest, -1)

    return rule


def _normal(deviation: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The density, up to a constant."""
    return np.exp(-(deviation**2) / (2 * variance)) / np.sqrt(variance)
