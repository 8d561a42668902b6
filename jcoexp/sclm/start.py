"""Where the fit starts: abundance as the first dimension of z, then the residuals' main axes."""

import numpy as np

from jcoexp.sclm.counts import Counts

POWER_ITERATIONS = 6


def first_z(sample: Counts, n_latent: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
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
    return basis * np.sign(np.diagonal(triangle)) * root, np.abs(triangle[:, 0]) / root


def main_axes(values: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Columns × count: the leading right singular vectors, by subspace iteration."""
    width = min(count + 10, values.shape[1])
    basis = generator.standard_normal((values.shape[1], width)).astype(values.dtype)
    for _ in range(POWER_ITERATIONS):
        basis = np.linalg.qr(values.T @ (values @ basis))[0]
    projected = values @ basis
    rotation = np.linalg.eigh(projected.T @ projected)[1][:, ::-1]
    axes = (basis @ rotation)[:, :count]
    return axes * np.where((axes**3).sum(axis=0) < 0, -1, 1)  # a sign that no library chooses
