"""The default estimator as a pure function."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy import stats

import jcoexp as jx


@pytest.fixture(scope="module")
def adata():
    return jx.simulate.modular_tissue(n_cells=1500, n_genes=20, module_size=5, mean_count=8)


def correlations(data, fitted):
    covariance = jx.cssn.posterior(data.values, fitted.weights, fitted.components, fitted.nu)
    return jax.vmap(jx.cssn.correlation)(covariance)


@pytest.mark.parametrize("method", ["adaptive", "paper"])
def test_it_jits_and_gives_the_networks_of_the_tool(adata, method):
    data = jx.get.cssn_data(adata, method=method)
    fitted = jax.jit(partial(jx.cssn.estimate, method=jx.cssn.METHODS[method]))(data)
    networks = jx.get.networks(jx.tl.cssn(adata, method=method, copy=True))
    np.testing.assert_allclose(correlations(data, fitted), networks.correlation(), atol=1e-4)
    assert fitted.threshold == pytest.approx(networks.threshold)
    assert np.linalg.eigvalsh(fitted.components).min() > 0
    assert fitted.weights.min() >= 0


@pytest.mark.slow
def test_it_vmaps_over_datasets(adata):
    data = jx.get.cssn_data(adata)
    flips = jnp.array([[1.0] * 20, [-1.0] + [1.0] * 19])

    def first_edges(flip):
        flipped = eqx.tree_at(lambda each: each.values, data, data.values * flip[None])
        return jx.cssn.estimate(flipped).components[:4, 0, 1]

    same, flipped = jax.jit(jax.vmap(first_edges))(flips)
    assert same.max() > 0.2
    np.testing.assert_allclose(flipped, -same, atol=1e-4)


@pytest.mark.parametrize("n_genes", [4, 5])
@pytest.mark.parametrize("strength", [0.5, 12.0, 100.0, 1e6])
def test_the_marginal_is_the_multivariate_t(n_genes, strength):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(3, n_genes)), rng.dirichlet([1, 1], 3)
    roots = rng.normal(size=(2, n_genes, 9))
    means, freedom = np.tensordot(weights, roots @ roots.mT, 1), strength + 2
    expected = [
        stats.multivariate_t(shape=mean * strength / freedom, df=freedom).logpdf(each)
        for each, mean in zip(x, means, strict=True)
    ]
    found = jx.cssn.log_marginal(x, weights, roots @ roots.mT, strength + n_genes + 1)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    with jax.enable_x64():
        given = map(jnp.asarray, (x, weights, roots @ roots.mT, strength + n_genes + 1))
        check_grads(jx.cssn.log_marginal, tuple(given), order=1, modes=["rev"])


def test_the_held_out_score_depends_on_nu(tissue):
    low, high = (jx.tl.cssn_held_out(tissue, method="paper", nu=nu) for nu in (22, 200))
    assert high > low + 0.5


def test_a_gene_that_a_type_does_not_express_has_no_edges_there():
    adata = jx.simulate.modular_tissue(
        n_cells=1500, n_genes=20, module_size=5, mean_count=40, change="none"
    )
    faint, adata.X = (adata.obs["cell_type"] == "type1").to_numpy(), adata.X.toarray().astype(int)
    adata.X[faint, :2] = np.random.default_rng(0).binomial(adata.X[faint, :2], 0.01)
    degree = jx.get.networks(jx.tl.cssn(adata, copy=True)).degree()["gene1"]
    assert degree[faint].max() == 0 < degree[~faint].min()
    assert (
        jx.get.networks(jx.tl.cssn(adata, adjust="none", copy=True)).degree()["gene1"][faint].min()
        > 0
    )


@pytest.mark.parametrize("n_genes", [40, 700])
def test_an_abundant_program_is_not_taken_for_depth(n_genes):
    rng = np.random.default_rng(0)
    adata = jx.simulate.null_tissue(n_cells=2000, n_genes=n_genes, n_types=1)
    mean = rng.lognormal(0, 0.5, (2000, 1)) * rng.lognormal(0, 1, n_genes)
    mean[:, :8] = mean.sum(axis=1, keepdims=True) / 30 * rng.lognormal(0, 0.6, (2000, 1))
    adata.X = rng.poisson(mean)
    values = np.asarray(jx.get.cssn_data(adata).values)
    observed = values.T @ values / 2000 - np.eye(n_genes)
    assert abs(observed[8:, 8:].mean()) < 0.5 / np.sqrt(2000)  # half a correlation's error
    assert abs(observed[:8, 8:].mean()) < 0.02
    adata.obs["depth"] = mean[:, -1]
    known = np.asarray(jx.get.cssn_data(adata, size_factor_key="depth").values)[:, :8]
    np.testing.assert_allclose(observed[:8, :8], known.T @ known / 2000 - np.eye(8), atol=0.04)


@pytest.mark.slow
def test_real_differences_between_types_are_recovered(shared):
    adata = jx.read(shared / "tissues" / "hypothalamus_counts.h5ad")
    assert jx.tl.cssn_recovered_difference(adata, adjust="none") > 0.35


def test_regions_within_types_can_be_scored():
    adata = jx.simulate.null_tissue(
        n_cells=1500, n_genes=20, n_types=1, n_planted=8, correlation=0.8
    )
    assert jx.tl.cssn_recovered_difference(adata, groupby="region") > 0.7
