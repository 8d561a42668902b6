"""Scores of overlapping programs: against planted ones, and between two fits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment


class ProgramRecovery(NamedTuple):
    """Means over the planted programs. One that has no match counts as zero."""

    average_precision: float
    """The average precision of the ranking of signed memberships by their evidence."""
    usage: float
    """The correlation of the usages."""


def program_recovery(
    true_loadings: ArrayLike, true_usage: ArrayLike, evidence: ArrayLike, usage: ArrayLike
) -> ProgramRecovery:
    """Match programs one to one by their usages. ``evidence`` is signed: loadings over their sd."""
    from sklearn.metrics import average_precision_score  # slow to load

    truth, evidence = np.asarray(true_loadings), np.asarray(evidence)
    planted, found, correlation = _match(true_usage, usage)
    both_signs = [
        np.vstack([each, -each]).T
        for each in (truth[:, planted], evidence[:, found] * np.sign(correlation))
    ]
    precision = sum(average_precision_score(a > 0, b) for a, b in zip(*both_signs, strict=True))
    return ProgramRecovery(precision / truth.shape[1], np.abs(correlation).sum() / truth.shape[1])


def replicating_programs(first: ArrayLike, second: ArrayLike, at_least: float = 0.7) -> int:
    """The programs of two fits whose evidence, genes × programs, correlates by ``at_least`` that.

    A program that is so close to an earlier one of its own fit is left out.
    """

    def distinct(evidence: ArrayLike) -> np.ndarray:
        repeats = np.tril(np.abs(_correlations(evidence, evidence)) > at_least, -1).any(axis=1)
        return np.asarray(evidence)[:, ~repeats]

    return int((np.abs(_match(distinct(first), distinct(second))[2]) > at_least).sum())


def _correlations(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    centred = [np.asarray(each, float) - np.asarray(each).mean(axis=0) for each in (first, second)]
    left, right = (each / (np.linalg.norm(each, axis=0) + 1e-30) for each in centred)
    return left.T @ right


def _match(first: ArrayLike, second: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    correlations = _correlations(first, second)
    rows, columns = linear_sum_assignment(np.abs(correlations), maximize=True)
    return rows, columns, correlations[rows, columns]
