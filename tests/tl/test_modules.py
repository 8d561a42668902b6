"""The input rules of ``jx.tl.sclm``."""

import anndata as ad
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import jcoexp as jx


def fitted(adata, **options):
    return jx.tl.sclm(adata, method="paper", n_modules=3, copy=True, **options)


def agreement(adata):
    return adjusted_rand_score(adata.var["true_module"], adata.var["module"].cat.codes)


def test_results_are_stored(cohort):
    result = fitted(cohort)
    assert "sclm" not in cohort.uns
    assert agreement(result) == 1
    assert result.varm["sclm_z"].shape == result.varm["sclm_z_sd"].shape == (30, 3)
    assert result.uns["sclm"]["status"] == "converged"
    mean = np.exp(
        result.obs[["sclm_alpha"]].to_numpy() + result.obsm["sclm_beta"] @ result.varm["sclm_z"].T
    )
    np.testing.assert_allclose(
        mean.mean(axis=0), cohort.X.toarray().mean(axis=0), rtol=0.1, atol=0.3
    )
    assert jx.get.modules(result[:, ::-1]).equals(jx.get.modules(result)[::-1])


def test_every_form_of_matrix_gives_the_same(cohort, tmp_path):
    expected = fitted(cohort).varm["sclm_z"]
    jx.write(cohort, tmp_path / "a.h5ad")
    backed = ad.read_h5ad(tmp_path / "a.h5ad", backed="r")
    np.testing.assert_array_equal(fitted(backed).varm["sclm_z"], expected)
    backed.file.close()
    for matrix in (cohort.X.toarray().astype(np.uint16), sparse.csc_matrix(cohort.X, dtype=float)):
        cohort.X = matrix
        np.testing.assert_array_equal(fitted(cohort[:, :]).varm["sclm_z"], expected)


def test_no_batch_column_means_one_dataset_unless_one_is_named(cohort):
    del cohort.obs["batch"]
    assert fitted(cohort).varm["sclm_dispersion"].shape == (30, 1)
    with pytest.raises(jx.InputError, match="batch_key='donor' not found"):
        fitted(cohort, batch_key="donor")


def test_awkward_counts_give_a_finite_fit(cohort):
    counts = cohort.X.toarray().astype(float) * 0.9
    counts[3] = 0
    counts[100:] *= 1000
    cohort.X = counts
    assert agreement(fitted(cohort)) == 1
    counts[:70, 15], counts[5, 25] = 0, 1e6
    cohort.X = counts
    result = fitted(cohort)
    assert all(
        np.isfinite(each).all() for each in [*result.varm.values(), result.obs["sclm_alpha"]]
    )


def test_genes_left_out_have_no_module(cohort):
    table = jx.get.modules(fitted(cohort, genes=np.arange(30) % 2 == 0))
    assert table["analysed"].tolist() == table["module"].notna().tolist() == [True, False] * 15


def test_size_factors_hold_alpha_and_penalties_go_by_name(cohort):
    cohort.obs["size"] = np.linspace(0.9, 1.1, 120)
    result = fitted(cohort, size_factor_key="size", penalty_strength={"batch2": 2, "batch1": 1})
    assert np.ptp(result.obs["sclm_alpha"] - np.log(cohort.obs["size"])) < 1e-5
    assert result.uns["sclm"]["penalty_strength"].tolist() == [1, 2]
    assert agreement(result) == 1


def lognormalised(counts):
    return np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("transform", [np.log1p, lognormalised, lambda x: x - x.mean(axis=0)])
@pytest.mark.parametrize("means", [(0.05, 0.5), (20, 200)])
def test_logged_or_scaled_values_give_way_to_the_counts(transform, means):
    adata = jx.simulate.planted_modules(n_cells=50, n_genes=100, means=means)
    expected, counts, adata.raw = fitted(adata.copy()).varm["sclm_z"], adata.X, adata.copy()
    adata.X = transform(counts.toarray())
    np.testing.assert_allclose(fitted(adata).varm["sclm_z"], expected, atol=1e-4)


def test_small_fractional_counts_are_not_mistaken_for_logarithms():
    from jcoexp._adata.contents import _logged

    counts = jx.simulate.planted_modules(n_cells=50, n_genes=100, means=(0.1, 2)).X.toarray()
    assert not _logged(counts * np.random.default_rng(0).uniform(0.7, 1, counts.shape))
    assert not _logged(counts * 0.5)


def test_other_modules_are_not_overwritten(cohort):
    cohort.var["module"] = "mine"
    with pytest.raises(jx.InputError, match="key_added"):
        fitted(cohort)
    assert fitted(cohort, key_added="new").var["new_module"].nunique() == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_modules": 29}, "at least 31 genes"),
        ({"penalty": 40}, "penalty_strength"),
        ({"penalty_strength": [1, 2, 3]}, "each of the 2 datasets"),
        ({"sampler": "hcm"}, "Did you mean 'hmc'"),
        ({"sampler": {"name": "hmc", "n_step": 2}}, "sampler.n_step is not an option.*'n_steps'"),
    ],
)
def test_bad_options_are_explained(cohort, options, message):
    with pytest.raises(jx.InputError, match=message):
        jx.tl.sclm(cohort, method="paper", **options)
    assert "sclm" not in cohort.uns
