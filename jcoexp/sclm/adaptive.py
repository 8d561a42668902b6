"""The adaptive method: one fit, whose dimension and whose modules both come from the data."""

from typing import Any, NamedTuple

import numpy as np

from jcoexp.devices import require_memory
from jcoexp.options import ModuleOptions
from jcoexp.sclm.cores import Candidate, Cores, find_cores
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.description import Places, Support, overlap, places, support
from jcoexp.sclm.em import SAMPLE_SIZE, Checkpoints, fit
from jcoexp.sclm.membership import Activities, assign
from jcoexp.sclm.residuals import Residuals, spectrum
from jcoexp.sclm.resizing import resized
from jcoexp.sclm.result import Fit
from jcoexp.sclm.start import adaptive_start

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


def find_modules(
    counts: Counts,
    options: ModuleOptions | None = None,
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
    options = (options or ModuleOptions()).replace(method="adaptive")
    subject = f"The correlations of {counts.n_genes:,} genes"
    require_memory(32 * counts.n_genes**2, subject, "Pass fewer genes, or n_top_genes.")
    if priority is None:
        priority = np.random.default_rng(options.seed).random(counts.n_cells)
    cells = counts.lowest(priority, max(MOST_VALUES // counts.n_genes, SAMPLE_SIZE))
    sample = counts.subset(cells)

    residuals = Residuals.of(sample, None if size_factors is None else size_factors[cells])
    axes = spectrum(residuals, max(MOST_LATENT, options.n_latent or 0))
    n_latent = options.n_latent or min(axes.n_signal, counts.n_genes - 2)
    start = adaptive_start(residuals, axes, n_latent)
    given: dict[str, Any] = {"size_factors": size_factors, "priority": priority}
    fitted = fit(counts, n_latent, options, start=start, checkpoints=checkpoints, **given)
    beta = np.asarray(fitted.parameters.beta)[cells]

    if size_factors is None and n_latent:
        residuals = Residuals.of(sample, sample.totals() if depth is None else depth[cells] + 0.5)
    cores, candidates = find_cores(residuals, residuals.loadings(beta))
    distinct = Activities(residuals, cores.labels).crossing() < DISTINCT
    if size_factors is None and n_latent and distinct:
        residuals = Residuals.of(sample, _neutral_depth(residuals, fitted, cells))
        cores, candidates = find_cores(residuals, residuals.loadings(beta))
    found = assign(residuals, _sized(cores, residuals, options), distinct)

    def in_half(number: int) -> np.ndarray:
        """The whole search again, on the half's own axes, so that it owes nothing to the rest."""
        order = np.argsort(np.argsort(priority[cells]))
        draw = np.random.default_rng([options.seed, number]).random(sample.n_cells)[order]
        half = sample.lowest(draw, sample.n_cells // 2)
        part = Residuals.of(sample.subset(half), residuals.depth[half])
        loadings = part.loadings(part.values @ spectrum(part, max(n_latent, 1)).axes)
        return assign(part, _sized(find_cores(part, loadings)[0], part, options), distinct).labels

    repeats = counts.backend.progress(range(options.n_resamples), options.n_resamples, "Resamples")
    overlaps = [overlap(found.labels, in_half(number)) for number in repeats]
    return Modules(
        fitted,
        found.labels,
        axes.evidence(),
        candidates,
        distinct,
        places(found, fitted, beta),
        support(residuals, found.labels, len(counts.batch_sizes)),
        np.mean(overlaps, axis=0) if overlaps else None,
    )


def _sized(cores: Cores, residuals: Residuals, options: ModuleOptions) -> Cores:
    return resized(cores, residuals.correlation, options.n_modules or len(cores.cut))


def _neutral_depth(residuals: Residuals, fitted: Fit, cells: np.ndarray) -> np.ndarray:
    """The depth α + β · z₀ that is uncorrelated with the cells' states β.

    Where modules make much of the total count, the genes in none all fall as it rises, and look
    like one more module. Against this depth they stand still.
    """
    alpha, beta = (
        np.asarray(fitted.parameters.alpha)[cells],
        np.asarray(fitted.parameters.beta)[cells],
    )
    centre = np.linalg.lstsq(residuals.centred(beta), -residuals.centred(alpha))[0]
    return np.exp(alpha + beta @ centre)
