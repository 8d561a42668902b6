"""Run a grouping, and describe its modules."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jcoexp.errors import InputError
from jcoexp.options import AdaptiveOptions, Part
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.grouping.by_correlation import correlation
from jcoexp.sclm.grouping.description import Membership, Support, membership, overlap, support
from jcoexp.sclm.grouping.partition import members, pair_products, sizes
from jcoexp.sclm.grouping.records import Assignment, Candidate, GroupingData, Rule
from jcoexp.sclm.programs import FittedPrograms
from jcoexp.sclm.residuals import Residuals
from jcoexp.sclm.result import Fit

GROUPINGS: dict[str, Callable[..., Any]] = {"correlation": correlation}


class Modules(NamedTuple):
    """The fit, each gene's module or −1, and what is known about both."""

    fit: Fit
    modules: np.ndarray
    evidence: dict[str, np.ndarray]
    """For the dimension: each ``eigenvalue`` of the genes' correlation, and that of ``noise``."""
    candidates: Sequence[Candidate]
    """For the number of modules: every group that was tested."""
    distinct: bool
    membership: Membership
    support: Support
    stability: np.ndarray | None
    programs: FittedPrograms


def grouping_part(options: AdaptiveOptions) -> Part:
    """The grouping that ``options`` name, validated."""
    return Part.resolve(options.grouping, GROUPINGS, "grouping")


def group_genes(
    counts: Counts,
    fit: Fit,
    options: AdaptiveOptions,
    *,
    cells: np.ndarray,
    priority: np.ndarray,
    residuals: Residuals,
    evidence: dict[str, np.ndarray],
    programs: FittedPrograms,
    depth: np.ndarray | None,
    fixed_depth: bool,
) -> Modules:
    """The modules of a fit to ``counts``, from the ``cells`` of a mask and their ``residuals``.

    Unless ``fixed_depth``, the residuals are taken anew at ``depth``, by default the total count.
    ``priority`` orders all cells, so that the random halves do not depend on the order of rows.
    """
    part, sample = grouping_part(options), counts.subset(cells)
    if not fixed_depth:
        residuals = Residuals.from_counts(
            sample, sample.totals() if depth is None else depth[cells] + 0.5
        )
    alpha, beta = (np.asarray(each)[cells] for each in (fit.parameters.alpha, fit.parameters.beta))
    data = GroupingData(
        sample,
        residuals,
        alpha,
        beta,
        np.asarray(fit.z),
        fixed_depth,
        options.n_modules,
        options.seed,
    )
    found = assignment(part, data)

    def in_half(number: int) -> np.ndarray:
        draw = sample.shuffled([options.seed, number])[np.argsort(np.argsort(priority[cells]))]
        return assignment(part, data.subset(sample.lowest(draw, sample.n_cells // 2))).labels

    repeats = counts.backend.progress(range(options.n_resamples), options.n_resamples, "Resamples")
    overlaps = [overlap(found.labels, in_half(number)) for number in repeats]
    return Modules(
        fit,
        found.labels,
        evidence,
        found.candidates,
        found.distinct,
        membership(found, np.asarray(fit.draws), beta),
        support(found.residuals, found.labels, len(counts.batch_sizes)),
        np.mean(overlaps, axis=0) if overlaps else None,
        programs,
    )


def assignment(part: Part, data: GroupingData) -> Assignment:
    """What a grouping returns, checked, with the modules numbered by falling size."""
    found = part(data)
    if not isinstance(found, Assignment):
        found = Assignment(_numbered(found, part.name, data.counts.n_genes), data.residuals)
    labels, rule = found.labels, found.rule
    coherence = pair_products(found.residuals.values, members(labels)).sum(axis=0)
    number = np.append(np.argsort(np.lexsort((-coherence, -sizes(labels)))), -1)
    if rule is None:
        return found._replace(labels=number[labels])
    renumbered = Rule(number[rule.seeds], lambda totals: number[rule.apply(totals[:, number[:-1]])])
    return found._replace(labels=number[labels], rule=renumbered)


def _numbered(returned: Any, name: str, n_genes: int) -> np.ndarray:
    """Any integers as labels from 0 without gaps, and −1 for the negative ones."""
    labels = np.asarray(returned)
    if labels.shape != (n_genes,) or labels.dtype.kind not in "iu":
        raise InputError(
            f"grouping={name!r} returned {labels.dtype} of shape {labels.shape}. Return an integer "
            f"for each of the {n_genes} genes, and -1 for a gene in no module."
        )
    return np.where(labels < 0, -1, np.searchsorted(np.unique(labels[labels >= 0]), labels))
