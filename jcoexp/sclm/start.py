"""Where the fit starts: abundance as the first dimension of z, then the residuals' main axes."""

from typing import NamedTuple

import numpy as np

from jcoexp.devices import dense
from jcoexp.sclm.counts import Counts

MOST_CELLS = 4096
POWER_ITERATIONS = 6


class Start(NamedTuple):
    """First values of z, α and β."""

    z: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray


def start(counts: Counts, n_latent: int, priority: np.ndarray, seed: int) -> Start:
    """Fit log μ = cell + gene, and take the other dimensions from an SVD of what is left.

    The SVD uses the cells of lowest ``priority``.
    """
    depth = counts.matrix @ np.ones(counts.n_genes, np.float32) + 0.5
    sample = dense(counts.matrix[np.argsort(priority)[:MOST_CELLS]], np.float32)
    share = (sample + 0.5 / len(sample)) / (sample.sum(axis=1, keepdims=True) + 0.5)
    abundance = np.log(share.mean(axis=0, dtype=np.float64))

    expected = np.outer(sample.sum(axis=1), np.exp(abundance).astype(np.float32))
    residuals = np.log1p(sample) - np.log1p(expected)
    residuals -= residuals.mean(axis=0)
    generator = np.random.default_rng(seed)
    axes = main_axes(residuals, n_latent - 1, generator)

    z = np.column_stack([abundance - abundance.mean(), axes - axes.mean(axis=0)])
    z += 1e-6 * generator.standard_normal(z.shape)  # so that no dimension is degenerate
    basis, triangle = np.linalg.qr(z)
    beta = np.zeros((counts.n_cells, n_latent))
    beta[:, 0] = np.abs(triangle[0, 0]) / np.sqrt(len(z))
    z = basis * np.sign(np.diagonal(triangle)) * np.sqrt(len(z))
    return Start(z, np.log(depth) + abundance.mean(), beta)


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
