"""Where the fit starts: at the main axes of what a model without z leaves unexplained."""

from typing import NamedTuple

import numpy as np

from jcoexp.options import FitOptions
from jcoexp.pairs.squares import oriented
from jcoexp.sclm.counts import Counts
from jcoexp.sclm.model import Parameters
from jcoexp.sclm.residuals import Residuals
from jcoexp.sclm.spectrum import Spectrum, spectrum
from jcoexp.sclm.state import State, with_depths

SAMPLE_SIZE = 6000
"""The cells that the first z comes from."""
POWER_ITERATIONS = 6
FARTHEST = 4
"""No gene starts more standard deviations out. A linear estimate overshoots for a rare one."""


class Start(NamedTuple):
    """The first values of what belongs to genes, and the β that every cell starts with."""

    z: np.ndarray
    beta: np.ndarray
    dispersion: np.ndarray
    intercept: np.ndarray | None = None
    effects: np.ndarray | None = None


def first_state(
    counts: Counts, start: Start, width: int, strength: np.ndarray, size_factors: np.ndarray | None
) -> State:
    """The state before any round, with z padded to ``width`` dimensions."""
    n_latent = start.z.shape[1]
    padding = ((0, 0), (0, width - n_latent))
    beta = np.tile(np.pad(start.beta[None], padding), (counts.n_cells, 1))
    dispersion = np.tile(start.dispersion, (len(counts.batch_sizes), 1))
    parameters = Parameters(np.zeros(len(beta)), beta, dispersion, start.intercept, start.effects)
    free = np.append(size_factors is None, np.arange(width) < n_latent)
    state = State.of(counts, parameters, np.pad(start.z, padding), strength, free)
    return with_depths(counts, state, size_factors)


def sampled_start(
    counts: Counts,
    n_latent: int,
    options: FitOptions,
    priority: np.ndarray,
    size_factors: np.ndarray | None,
) -> Start:
    """The method's first values, from the cells of lowest ``priority``."""
    cells = counts.lowest(priority, SAMPLE_SIZE)
    sample = counts.subset(cells)
    if options.method == "paper":
        return paper_start(sample, n_latent, options.seed)
    residuals = Residuals.of(sample, None if size_factors is None else size_factors[cells])
    return adaptive_start(residuals, spectrum(residuals.values, max(n_latent, 1)), n_latent)


def adaptive_start(residuals: Residuals, axes: Spectrum, n_latent: int) -> Start:
    """The baseline, and the axes of its residuals turned into changes of the log mean."""
    slope, baseline = residuals.slope[:, None], residuals.baseline
    z = axes.axes[:, :n_latent] * slope / (slope**2 + 0.1 * np.median(slope) ** 2 + 1e-12)
    z = np.clip(z / (np.sqrt((z**2).mean(axis=0)) + 1e-12), -FARTHEST, FARTHEST)
    return Start(z, np.zeros(n_latent), 1 / baseline.excess, baseline.intercept, baseline.effects)


def paper_start(sample: Counts, n_latent: int, seed: int) -> Start:
    """A z of orthogonal dimensions with variance 1, and the β that makes it the genes' abundance.

    log μ = cell + gene is fitted first, and the other dimensions are an SVD of what is left.
    """
    counts = np.asarray(sample.matrix, np.float32)
    depth = counts.sum(axis=1, keepdims=True)
    share = ((counts + 0.5 / len(counts)) / (depth + 0.5)).mean(axis=0)
    residuals = np.log1p(counts) - np.log1p(depth * share)
    residuals -= residuals.mean(axis=0)
    generator = np.random.default_rng(seed)
    axes = main_axes(residuals, n_latent - 1, generator)

    z = np.column_stack([np.log(share, dtype=np.float64), axes])
    z += 1e-6 * generator.standard_normal(z.shape)  # so that no dimension is degenerate
    basis, triangle = np.linalg.qr(z - z.mean(axis=0))
    root = np.sqrt(len(z))
    z, beta = basis * np.sign(np.diagonal(triangle)) * root, np.abs(triangle[:, 0]) / root
    return Start(z, beta, np.full(len(z), 2.0))


def main_axes(values: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Columns × count: the leading right singular vectors, by subspace iteration."""
    width = min(count + 10, values.shape[1])
    basis = generator.standard_normal((values.shape[1], width)).astype(values.dtype)
    for _ in range(POWER_ITERATIONS):
        basis = np.linalg.qr(values.T @ (values @ basis))[0]
    projected = values @ basis
    rotation = np.linalg.eigh(projected.T @ projected)[1][:, ::-1]
    return oriented((basis @ rotation)[:, :count])
