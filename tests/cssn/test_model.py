import jax
import jax.numpy as jnp
import numpy as np
from jax.test_util import check_grads

import jcoexp as jx


def problem(n_cells=4, n_genes=5):
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(3, n_genes, 9))
    return rng.normal(size=(n_cells, n_genes)), rng.dirichlet([1] * 3, n_cells), roots @ roots.mT


def test_posterior_is_the_inverse_wishart_mean():
    x, weights, components = problem()
    nu = np.array([7.0, 10, 20, 100])
    scale = (nu - 6)[:, None, None] * np.tensordot(weights, components, 1)
    expected = (scale + x[:, :, None] * x[:, None]) / (nu - 5)[:, None, None]
    np.testing.assert_allclose(jx.cssn.posterior(x, weights, components, nu), expected, atol=1e-5)
    np.testing.assert_allclose(jx.cssn.posterior(x, weights, components)[1], expected[1], atol=1e-5)


def test_gradients_through_the_correlation_match_finite_differences():
    def correlations(*arguments):
        return jax.vmap(jx.cssn.correlation)(jx.cssn.posterior(*arguments))

    with jax.enable_x64():
        check_grads(correlations, (*map(jnp.asarray, problem()), jnp.asarray(12.0)), order=1)
