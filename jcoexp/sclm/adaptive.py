"""The adaptive method: one fit, whose dimension and whose modules both come from the data."""

from typing import Any

import numpy as np

from jcoexp.devices import require_memory
from jcoexp.options import AdaptiveOptions
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.driver import Checkpoints, fit
from jcoexp.sclm.grouping import Modules, group_genes, grouping_part
from jcoexp.sclm.programs import count_programs, describe_programs
from jcoexp.sclm.residuals import Residuals
from jcoexp.sclm.spectrum import spectrum
from jcoexp.sclm.start import SAMPLE_SIZE, adaptive_start

MAX_LATENT = 30
MAX_VALUES = 24_000_000
"""The residuals are dense, so beyond this many counts they are those of a sample of the cells."""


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
    grouping_part(options)  # so that a wrong name is refused before the fit
    subject = f"The correlations of {counts.n_genes:,} genes"
    require_memory(32 * counts.n_genes**2, subject, "Pass fewer genes, or n_top_genes.")
    priority = counts.shuffled(options.seed) if priority is None else priority
    cells = counts.lowest(priority, max(MAX_VALUES // counts.n_genes, SAMPLE_SIZE))
    sample = counts.subset(cells)

    residuals = Residuals.from_counts(sample, None if size_factors is None else size_factors[cells])
    axes = spectrum(residuals.values, max(MAX_LATENT, options.n_latent or 0))
    n_latent = options.n_latent or min(
        count_programs(axes, residuals.n_effective), counts.n_genes - 2
    )
    start = adaptive_start(residuals, axes, counts.batch_sizes)
    given: dict[str, Any] = {"size_factors": size_factors, "priority": priority}
    fitted = fit(counts, n_latent, options, start=start, checkpoints=checkpoints, **given)
    return group_genes(
        counts,
        fitted,
        options,
        cells=cells,
        priority=priority,
        residuals=residuals,
        evidence=axes.evidence(),
        programs=describe_programs(fitted, counts.all_batches, residuals),
        depth=depth,
        fixed_depth=size_factors is not None or not n_latent,
    )
