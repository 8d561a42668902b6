"""Where the fit starts: at the main axes of what a model without z leaves unexplained."""

import numpy as np

from jcoexp.options import FitOptions
from jcoexp.pairs.squares import oriented
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.inference.state import Start
from jcoexp.sclm.residuals import Residuals, dataset_weights
from jcoexp.sclm.spectrum import Spectrum, spectrum

SAMPLE_SIZE = 6000
"""The cells that the first z comes from."""
MAX_AXES = 64
POWER_ITERATIONS = 6


def sampled_start(
    counts: Counts, options: FitOptions, priority: np.ndarray, size_factors: np.ndarray | None
) -> Start:
    """The method's first values, from the cells of lowest ``priority``."""
    cells, n_axes = counts.lowest(priority, SAMPLE_SIZE), min(MAX_AXES, counts.n_genes - 1)
    sample = counts.subset(cells)
    if options.method == "paper":
        return paper_start(sample, n_axes, options.seed)
    residuals = Residuals.from_counts(sample, None if size_factors is None else size_factors[cells])
    return adaptive_start(residuals, spectrum(residuals.values, n_axes), counts.batch_sizes)


def adaptive_start(residuals: Residuals, found: Spectrum, batch_sizes: np.ndarray) -> Start:
    """The model without z, and the principal loadings of its residuals."""
    baseline, axes = residuals.baseline, found.axes * np.sqrt(np.maximum(found.eigenvalues, 0))
    genes = 1 / baseline.excess, baseline.intercept, baseline.effects
    return Start(axes, residuals.slope, 0 * axes[0], *genes, dataset_weights(batch_sizes))  # type: ignore[arg-type]


def paper_start(sample: Counts, n_axes: int, seed: int) -> Start:
    """A z of orthogonal dimensions with variance 1, and the β that makes it the genes' abundance.

    log μ = cell + gene is fitted first, and the other dimensions are an SVD of what is left.
    """
    counts = np.asarray(sample.matrix, np.float32)
    depth = counts.sum(axis=1, keepdims=True)
    share = ((counts + 0.5 / len(counts)) / (depth + 0.5)).mean(axis=0)
    residuals = np.log1p(counts) - np.log1p(depth * share)
    residuals -= residuals.mean(axis=0)
    generator = np.random.default_rng(seed)
    axes = main_axes(residuals, n_axes - 1, generator)

    z = np.column_stack([np.log(share, dtype=np.float64), axes])
    z += 1e-6 * generator.standard_normal(z.shape)  # so that no dimension is degenerate
    basis, triangle = np.linalg.qr(z - z.mean(axis=0))
    root, genes, batches = np.sqrt(len(z)), np.ones(len(z)), np.ones(len(sample.batch_sizes))
    z, beta = basis * np.sign(np.diagonal(triangle)) * root, np.abs(triangle[:, 0]) / root
    return Start(z, genes, beta, 2 * genes, 0 * np.outer(batches, genes), z[:, :0], batches)  # type: ignore[arg-type]


def main_axes(values: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Columns × count: the leading right singular vectors, by subspace iteration."""
    width = min(count + 10, values.shape[1])
    basis = generator.standard_normal((values.shape[1], width)).astype(values.dtype)
    for _ in range(POWER_ITERATIONS):
        basis = np.linalg.qr(values.T @ (values @ basis))[0]
    projected = values @ basis
    rotation = np.linalg.eigh(projected.T @ projected)[1][:, ::-1]
    return oriented((basis @ rotation)[:, :count])
