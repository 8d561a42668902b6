import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy import special, stats

import jcoexp as jx
from jcoexp.sclm import Parameters


def problem():
    rng = np.random.default_rng(0)
    parameters = Parameters(
        rng.normal(1, 1, 8), rng.normal(0, 0.5, (8, 2)), rng.gamma(2, 2, (2, 5))
    )
    return parameters, rng.normal(size=(5, 2)), rng.poisson(3, (8, 5)), np.arange(8) % 2


def test_penalised_likelihood_matches_scipy():
    parameters, z, counts, batch = problem()
    mean, theta = (
        np.exp(parameters.alpha[:, None] + parameters.beta @ z.T),
        parameters.dispersion[batch],
    )
    strength = np.array([0.5, 3])
    expected = stats.nbinom.logpmf(counts, theta, theta / (theta + mean)).sum()
    expected -= strength[batch] @ np.abs(parameters.beta).sum(axis=1)
    found = jx.sclm.log_likelihood(parameters, z, counts, batch, strength)
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("theta", [1e-3, 0.3, 10, 1e4])
@pytest.mark.parametrize("ratio", [0.9, 1.0, 1.3])
def test_each_count_is_accurate_in_float32(theta, ratio):
    x = np.array([0, 0.25, 1, 2.5, 17, 1e3, 1e6])
    mean = ratio * x + 0.1
    expected = special.gammaln(x + theta) - special.gammaln(theta) - special.gammaln(x + 1)
    expected -= x * np.log1p(theta / mean) + theta * np.log1p(mean / theta)
    found = jx.sclm.negative_binomial(*map(jnp.asarray, (x, np.log(mean), x * 0 + theta)))
    np.testing.assert_allclose(found, expected, atol=2e-5 + 4e-6 * min(theta, 1e4), rtol=1e-5)


@pytest.mark.parametrize("theta", [1e-3, 0.3, 10, 1e4])
def test_the_slope_in_log_theta_is_accurate_in_float32(theta):
    x = np.array([0, 0.25, 1, 2.5, 17, 1e3, 1e6])
    point = jnp.full(len(x), float(theta))
    _, found = jax.jvp(
        lambda t: jx.sclm.negative_binomial.terms(jnp.asarray(x), 0 * t, t)[1], (point,), (point,)
    )
    expected = theta * (special.digamma(x + theta) - special.digamma(theta))
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=1e-5)


def test_poisson_matches_scipy():
    x, mean = np.array([0, 1, 7, 300.0]), np.array([0.3, 2, 5, 280])
    found = jx.sclm.poisson(jnp.asarray(x), jnp.log(mean), jnp.ones(4))
    np.testing.assert_allclose(found, stats.poisson.logpmf(x, mean), atol=2e-4)


def test_gradients_match_finite_differences():
    parameters, z, counts, batch = problem()
    with jax.enable_x64():
        point = jax.tree.map(jnp.asarray, (parameters, z))
        check_grads(
            lambda p, z: jx.sclm.log_likelihood(p, z, counts, batch, 0.7), point, order=2, eps=1e-6
        )
