"""What a grouping is given, and what it may return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jcoexp.sclm.counts import Counts
from jcoexp.sclm.residuals import Residuals


@dataclass(frozen=True)
class GroupingData:
    """The fit and the cells from which a grouping labels the genes."""

    counts: Counts
    """Dense counts of all cells, or of a sample of them if there are many."""
    residuals: Residuals
    """Their residuals: ``values`` is cells × genes, and ``correlation`` genes × genes."""
    alpha: np.ndarray
    """α of each of those cells."""
    beta: np.ndarray
    """Those cells × latent."""
    z: np.ndarray
    """Genes × latent: the posterior mean."""
    fixed_depth: bool = False
    """Whether ``residuals.depth`` is final. Otherwise it is the total count, which modules move."""
    n_modules: int | None = None
    """The number of modules that was asked for, if any."""
    seed: int = 0
    """The seed of any random choice."""

    def subset(self, cells: np.ndarray) -> "GroupingData":
        """The cells of a mask, with residuals of their own."""
        counts = self.counts.subset(cells)
        residuals = Residuals.from_counts(counts, self.residuals.depth[cells])
        alpha, beta = self.alpha[cells], self.beta[cells]
        return replace(self, counts=counts, residuals=residuals, alpha=alpha, beta=beta)


class Candidate(NamedTuple):
    """A group of genes that was tested, and the outcome."""

    genes: int
    cut: float
    evidence: float
    """In nats, beyond what a search among independent genes would reach."""
    verdict: str


class Rule(NamedTuple):
    """How genes join fixed modules, so that it can be applied to each posterior draw too."""

    seeds: np.ndarray
    """The labels that define the modules."""
    apply: Callable[[np.ndarray], np.ndarray]
    """Labels from genes × modules: each gene's summed correlation with the other seed genes."""


class Assignment(NamedTuple):
    """A label a gene, with what a grouping can tell about how it got them."""

    labels: np.ndarray
    """Modules count from 0, and a gene in none has −1."""
    residuals: Residuals
    """Those in which the modules were found, and are described."""
    rule: Rule | None = None
    candidates: Sequence[Candidate] = ()
    distinct: bool = False
    """Whether the genes follow no module but their own."""
