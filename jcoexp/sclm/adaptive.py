"""The adaptive method: one fit, whose dimension and whose modules both come from the data."""

from typing import Any, NamedTuple

import numpy as np

from jcoexp.devices import require_memory
from jcoexp.options import AdaptiveOptions
from jcoexp.sclm.background import background_depth
from jcoexp.sclm.cores import Candidate, Cores, find_cores, with_faint
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.description import Places, Support, overlap, places, support
from jcoexp.sclm.driver import Checkpoints, fit
from jcoexp.sclm.membership import Activities, Assignment, assign
from jcoexp.sclm.programs import FittedPrograms, count_programs, describe_programs
from jcoexp.sclm.residuals import Residuals
from jcoexp.sclm.resizing import resized
from jcoexp.sclm.result import Fit
from jcoexp.sclm.spectrum import spectrum
from jcoexp.sclm.start import SAMPLE_SIZE, adaptive_start

MOST_LATENT = 30
MOST_VALUES = 24_000_000
"""The residuals are dense, so beyond this many counts they are those of a sample of the cells."""
DISTINCT = 0.08
"""Modules are distinct if their genes follow other modules by less than this share."""


class Modules(NamedTuple):
    """The fit, each gene's module or −1, and what is known about both."""

    fit: Fit
    modules: np.ndarray
    evidence: dict[str, np.ndarray]
    """For the dimension: each ``eigenvalue`` of the genes' correlation, and that of ``noise``."""
    candidates: list[Candidate]
    """For the number of modules: every group that was considered."""
    distinct: bool
    places: Places
    support: Support
    stability: np.ndarray | None
    programs: FittedPrograms


def find_modules(
    counts: Counts,
    options: AdaptiveOptions | None = None,
    *,
    depth: np.ndarray | None = None,
    size_factors: np.ndarray | None = None,
    priority: np.ndarray | None = None,
    checkpoints: Checkpoints | None = None,
) -> Modules:
    """Group the genes that vary together, beyond depth, dataset and covariates.

    ``depth`` is each cell's total, if it has more genes than ``counts``. The other arguments are
    those of `fit`.
    """
    options = (options or AdaptiveOptions()).replace(method="adaptive")
    subject = f"The correlations of {counts.n_genes:,} genes"
    require_memory(32 * counts.n_genes**2, subject, "Pass fewer genes, or n_top_genes.")
    priority = counts.shuffled(options.seed) if priority is None else priority
    cells = counts.lowest(priority, max(MOST_VALUES // counts.n_genes, SAMPLE_SIZE))
    sample = counts.subset(cells)

    residuals = Residuals.of(sample, None if size_factors is None else size_factors[cells])
    axes = spectrum(residuals.values, max(MOST_LATENT, options.n_latent or 0))
    n_latent = options.n_latent or min(count_programs(axes, residuals.n_effective), counts.n_genes - 2)
    start = adaptive_start(residuals, axes, counts.batch_sizes)
    given: dict[str, Any] = {"size_factors": size_factors, "priority": priority}
    fitted = fit(counts, n_latent, options, start=start, checkpoints=checkpoints, **given)
    programs = describe_programs(fitted, counts.all_batches, residuals)
    alpha = np.asarray(fitted.parameters.alpha)[cells]
    beta = np.asarray(fitted.parameters.beta)[cells]

    if size_factors is None and n_latent:
        residuals = Residuals.of(sample, sample.totals() if depth is None else depth[cells] + 0.5)
    search = _Search.of(residuals, beta)
    if size_factors is None and n_latent:
        level = background_depth(residuals, search.cores.labels, alpha, beta, fitted.z)
        other = _Search.of(Residuals.of(sample, level), beta)
        search = other if other.distinct and not other.swallows(search) else search
    found, candidates = search.finished(options.n_modules, search.distinct)
    residuals = search.residuals

    def in_half(number: int) -> np.ndarray:
        """The whole search again, on the half's own axes, so that it owes nothing to the rest."""
        order = np.argsort(np.argsort(priority[cells]))
        draw = sample.shuffled([options.seed, number])[order]
        half = sample.lowest(draw, sample.n_cells // 2)
        part = Residuals.of(sample.subset(half), residuals.depth[half])
        states = part.values @ spectrum(part.values, max(n_latent, 1)).axes
        return _Search.of(part, states).finished(options.n_modules, search.distinct)[0].labels

    repeats = counts.backend.progress(range(options.n_resamples), options.n_resamples, "Resamples")
    overlaps = [overlap(found.labels, in_half(number)) for number in repeats]
    return Modules(
        fitted,
        found.labels,
        axes.evidence(),
        candidates,
        search.distinct,
        places(found, fitted, beta),
        support(residuals, found.labels, len(counts.batch_sizes)),
        np.mean(overlaps, axis=0) if overlaps else None,
        programs,
    )


class _Search(NamedTuple):
    """The cores that are found at one choice of depth."""

    residuals: Residuals
    cores: Cores
    candidates: list[Candidate]

    @classmethod
    def of(cls, residuals: Residuals, states: np.ndarray) -> "_Search":
        return cls(residuals, *find_cores(residuals, residuals.loadings(states)))

    @property
    def distinct(self) -> bool:
        return Activities(self.residuals, self.cores.labels).crossing() < DISTINCT

    def swallows(self, other: "_Search") -> bool:
        """Whether one module holds most genes, and the other search divides them better.

        That is how depth looks if it is wrongly taken as independent of the cells' states.
        """
        mine, theirs = self.cores.sizes, other.cores.sizes
        return len(mine) < len(theirs) and 2 * mine.max(initial=0) > len(self.cores.labels)

    def finished(self, n_modules: int | None, distinct: bool) -> tuple[Assignment, list[Candidate]]:
        """Add any faint modules, reach a given number, and assign the genes."""
        cores, faint = with_faint(self.residuals, self.cores) if distinct else (self.cores, [])
        cores = resized(cores, self.residuals.correlation, n_modules or len(cores.cut))
        return assign(self.residuals, cores, distinct), self.candidates + faint
