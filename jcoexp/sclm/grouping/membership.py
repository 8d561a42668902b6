"""Which genes belong to a module, given its seed genes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jcoexp.sclm.grouping.module_seeds import Seeds
from jcoexp.sclm.grouping.partition import best_gain, members, sizes
from jcoexp.sclm.grouping.records import Rule
from jcoexp.sclm.residuals import Residuals

ROUNDS = 3
"""Of assigning the genes and estimating the loadings anew. Seeds alone overstate them."""
LEAST_SPREAD = 0.25
"""The least standard deviation of a module's loadings, as a share of their mean."""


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

    def cross_loading(self) -> float:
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


def assign_by_cut(residuals: Residuals, seeds: Seeds, min_genes: int) -> tuple[np.ndarray, Rule]:
    """A gene joins where it gains most over the cut, and a nested module takes precedence."""
    hurdle, kinds = seeds.hurdle(), (~seeds.nested, seeds.nested)

    def apply(totals: np.ndarray) -> np.ndarray:
        main, nested = (best_gain((totals - hurdle) * kind) for kind in kinds)
        return np.where(nested >= 0, nested, main)

    labels = apply(Activities(residuals, seeds.labels).totals)
    return _standing(labels, seeds.labels, min_genes), Rule(seeds.labels, apply)


def assign_by_odds(
    residuals: Residuals, seeds: Seeds, min_genes: int, weak_share: float, leak: float
) -> tuple[np.ndarray, Rule]:
    """A gene joins its nearest module if that is more likely than its being in none."""
    labels = seeds.labels
    for _ in range(ROUNDS):
        activities = Activities(residuals, labels)
        rule = _odds_rule(activities, weak_share, leak)
        labels = _standing(rule.apply(activities.totals), labels, min_genes)
    return labels, rule


def _standing(labels: np.ndarray, before: np.ndarray, min_genes: int) -> np.ndarray:
    """A module that would be left too small keeps the genes that it had."""
    while (small := np.flatnonzero(sizes(labels, before.max() + 1) < min_genes)).size:
        labels = np.where(np.isin(before, small), before, labels)
    return labels


def _odds_rule(activities: Activities, weak_share: float, leak: float) -> Rule:
    """A gene's strength is its slope times its loading, plus noise.

    Most members' loadings are taken as normal. So a rare gene needs less evidence than an
    abundant one, which as a member would have shown far more.
    """
    member, slope = activities.member, activities.residuals.slope[:, None]
    observed, noise = activities.strength(), 1 / activities.residuals.n_effective
    size = (member * slope**2).sum(axis=0) + 1e-12
    loading = (member * observed * slope).sum(axis=0) / size
    spread = (member * ((observed - loading * slope) ** 2 - noise)).sum(axis=0) / size
    inside = noise + slope**2 * np.maximum(spread, (LEAST_SPREAD * loading) ** 2)
    outside = noise + (leak * loading * slope) ** 2
    prior = member.sum(axis=0) / max((activities.labels < 0).sum(), 1)

    def apply(totals: np.ndarray) -> np.ndarray:
        strength = activities.strength(totals)
        typical = _normal(strength - loading * slope, inside)
        weak = 2 * _normal(strength, inside + (loading * slope) ** 2)
        as_member = prior * ((1 - weak_share) * typical + weak_share * weak)
        joins = (as_member >= _normal(strength, outside)) & (strength > 0)
        nearest = strength.argmax(axis=1)
        return np.where(joins[np.arange(len(nearest)), nearest], nearest, -1)

    return Rule(activities.labels, apply)


def _normal(deviation: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The density, up to a constant."""
    return np.exp(-(deviation**2) / (2 * variance)) / np.sqrt(variance)
