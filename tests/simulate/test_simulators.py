import numpy as np
import pytest
from scipy import sparse

import jcoexp as jx
from jcoexp.simulate.paper import _inverse_wishart


def values(adata):
    return adata.X.toarray() if sparse.issparse(adata.X) else adata.X


@pytest.mark.parametrize("name", jx.simulate.__all__)
def test_the_seed_decides_the_data(name):
    draw = getattr(jx.simulate, name)
    first, again, other = (values(draw(n_cells=80, n_genes=20, seed=seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_drawn_covariances_have_the_given_mean():
    blocks = np.array([[[2, 0.8], [0.8, 1]], [[1, -0.3], [-0.3, 1]]])
    drawn = _inverse_wishart(np.random.default_rng(0), np.tile(blocks, (4000, 1, 1, 1)))
    expected = np.zeros((4, 4))
    expected[:2, :2], expected[2:, 2:] = blocks
    assert (abs(drawn.mean(axis=0) - expected) < 4 * drawn.std(axis=0) / 4000**0.5).all()


def test_true_edges_are_the_pairs_that_covary():
    adata = jx.simulate.paper_tissue(n_cells=4000, n_genes=20, n_types=1, n_new_places=200)
    first, second = np.triu_indices(20, 1)
    share, new = (
        np.unpackbits(packed, axis=1, count=len(first)).mean(axis=0)
        for packed in (adata.obsm["true_edges"], adata.uns["new_places"]["true_edges"])
    )
    covariance = abs(np.cov(adata.X.T)[first, second])
    assert covariance[share > 0.9].mean() > 0.6 > 0.15 > covariance[share < 0.05].mean()
    assert np.corrcoef(share, new)[0, 1] > 0.99


def test_a_smooth_change_follows_the_activity_within_one_type():
    adata = jx.simulate.modular_tissue(n_cells=6000, n_genes=10, n_types=1, correlation=0.6)
    activity = adata.obsm["true_activity"][:, 0]
    for cells in (activity < 0.2, activity > 0.8):
        found = np.corrcoef(adata.X[cells].T)[np.triu_indices(10, 1)].mean()
        assert found == pytest.approx(0.6 * activity[cells].mean(), abs=0.04)


def test_abundance_clusters_are_negative_binomial():
    adata = jx.simulate.abundance_cohort(n_datasets=1, n_cells=2000, dispersion=10)
    counts = values(adata)[:, adata.var["true_module"] == 2]
    assert counts.var() == pytest.approx(counts.mean() + counts.mean() ** 2 / 10, rel=0.03)


@pytest.mark.parametrize("name", ["planted_modules", "splatter_cohort"])
def test_genes_correlate_within_their_module(name):
    adata = getattr(jx.simulate, name)(n_datasets=1, n_cells=1000, n_genes=120)
    logged, module = np.log1p(values(adata)), adata.var["true_module"].to_numpy()
    correlation = np.corrcoef((logged - logged.mean(axis=1, keepdims=True)).T)
    together = (module[:, None] == module) & (module >= 0)
    within, between = correlation[np.triu(together, 1)], correlation[np.triu(~together, 1)]
    assert within.mean() > between.mean() + 0.1
