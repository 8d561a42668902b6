import numpy as np
import pytest
from scipy import stats

import jcoexp as jx
from jcoexp.options import FitOptions
from jcoexp.sclm.gene_step import Genes, Loadings


@pytest.mark.parametrize("sampler", jx.sclm.SAMPLERS)
def test_draws_match_quadrature_in_one_dimension(sampler):
    """Few counts make a skewed posterior. Every gene is an independent chain on it."""
    n_chains, theta = 4000, 2.0
    counts, beta, alpha = np.array([0, 0, 1, 0.0]), np.array([1.5, 2, 0.3, 1]), np.full(4, 0.5)
    grid = np.linspace(-8, 8, 4001)
    mean = np.exp(alpha + np.outer(grid, beta))
    density = stats.nbinom.pmf(counts, theta, theta / (theta + mean)).prod(axis=1) * stats.norm.pdf(
        grid
    )
    cumulative = np.cumsum(density) / density.sum()

    ones = np.ones((n_chains, 1))
    draws = jx.sclm.sample_genes(
        jx.sclm.Model.of(FitOptions(method="paper", sampler=sampler)),
        np.tile(counts.reshape(2, 1, 2), (1, n_chains, 1)),
        Loadings(
            alpha.reshape(2, 2), beta.reshape(2, 1, 2), np.zeros((2, 2), int), np.ones((2, 2))
        ),
        Genes(np.arange(n_chains), 0 * ones, 0.8 * ones[:, 0], 0.7 * ones[..., None], theta * ones),
        np.array([0, 0]),
        np.zeros(100),
    )
    last = np.asarray(draws.z[:, -1, 0])
    assert stats.kstest(last, lambda z: np.interp(z, grid, cumulative)).pvalue > 1e-3
    assert 0.2 < draws.acceptance.mean() < 0.99


def test_the_step_size_adapts_to_the_target_acceptance():
    """The preconditioner is eight times too wide."""
    ones = np.ones((50, 1))
    draws = jx.sclm.sample_genes(
        jx.sclm.Model.of(),
        np.ones((1, 50, 3)),
        Loadings(np.zeros((1, 3)), np.zeros((1, 1, 3)), np.zeros((1, 3), int), np.ones((1, 3))),
        Genes(np.arange(50), 0 * ones, ones[:, 0], 8 * ones[..., None], ones),
        np.array([0, 0]),
        np.full(400, 0.3),
    )
    assert draws.acceptance.mean() == pytest.approx(0.7, abs=0.03)
    assert draws.step_size.max() < 0.6
