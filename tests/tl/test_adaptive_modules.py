"""``jx.tl.sclm`` under its default method. Most cohorts share a shape, and so a compiled fit."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jcoexp as jx

SHAPE = {"n_datasets": 2, "n_cells": [260, 100], "n_genes": 90, "means": (1, 20)}


def simulated(**changes):
    return jx.simulate.planted_modules(**SHAPE | {"n_modules": 3, "strength": 0.7} | changes)


def agreement(adata):
    return jx.metrics.ari(adata.var["true_module"], adata.var["module"])


@pytest.fixture(scope="module")
def result():
    adata = simulated()
    jx.tl.sclm(adata, n_resamples=3)
    return adata


def test_the_modules_their_number_and_the_dimension_are_found(result):
    record = result.uns["sclm"]
    assert agreement(result) > 0.95
    assert (record["n_modules"], record["n_latent"], record["status"]) == (3, 3, "converged")
    assert (record["choice"]["eigenvalue"] > record["choice"]["noise"]).sum() == 3
    kept = record["candidates"]["verdict"] == "module"
    assert kept.sum() == 3
    assert (record["candidates"]["evidence"][kept] > 0).all()


def test_the_stored_parameters_give_the_counts(result):
    z, intercept = result.varm["sclm_z"], result.varm["sclm_intercept"]
    log_mean = result.obs[["sclm_alpha"]].to_numpy() + result.obsm["sclm_beta"] @ z.T
    mean = np.exp(log_mean + intercept.T[result.obs["batch"].cat.codes])
    np.testing.assert_allclose(mean.mean(axis=0), result.X.toarray().mean(axis=0), rtol=0.2)
    assert np.median(result.varm["sclm_dispersion"]) == pytest.approx(5, rel=0.4)


def test_each_gene_has_its_place(result):
    table = jx.get.modules(result)
    inside, outside = table.dropna(subset="module"), table[table["module"].isna()]
    assert inside["nearest"].equals(inside["module"])
    assert outside["nearest"].notna().all()
    assert outside["hub_rank"].isna().all()
    assert inside["probability"].mean() > 0.95 > 0.15 > outside["probability"].mean()
    assert inside["strength"].min() > outside["strength"].quantile(0.95)
    for _, genes in inside.groupby("module", observed=True):
        ranks = genes.sort_values("strength", ascending=False)["hub_rank"]
        assert ranks.tolist() == list(range(1, len(genes) + 1))


def test_kme_survives_files_and_subsets_and_may_be_absent(result, tmp_path):
    table = jx.get.modules(result)
    kme, inside = table.filter(like="kme_"), table["module"].notna()
    assert kme.columns.tolist() == ["kme_M1", "kme_M2", "kme_M3"]
    assert (kme.idxmax(axis=1).str[4:] == table["module"].astype(str))[inside].all()
    np.testing.assert_array_equal(kme.max(axis=1), table["strength"])
    kept = (table["module"] != "M1").to_numpy()
    for name in ("a.h5ad", "a.zarr"):
        jx.write(result[:, kept].copy(), tmp_path / name)
        again = jx.read(tmp_path / name)
        np.testing.assert_array_equal(jx.get.modules(again)[kme.columns], kme[kept])
    del again.varm["sclm_kme"]
    assert jx.get.modules(again).columns.equals(table.columns.drop(kme.columns))


def test_a_grouping_of_ones_own_makes_the_modules(tmp_path):
    def k_means(data, *, n_clusters: int = 2):
        labels = jx.sclm.cluster(data.z, n_clusters, data.seed)
        return labels - 1  # the largest cluster is the genes in no module

    adata = simulated()
    jx.tl.sclm(adata, grouping={"name": k_means, "n_clusters": 4}, n_resamples=1)
    assert agreement(adata) > 0.9
    jx.write(adata, tmp_path / "a.h5ad")
    again = jx.read(tmp_path / "a.h5ad")
    assert jx.get.module_summary(again)["consensus"].tolist() == [True] * 3
    assert again.varm["sclm_kme"].shape == (90, 3)
    assert again.var["sclm_probability"].isna().all()


def test_the_summary_survives_files_and_subsets(result, tmp_path):
    summary = jx.get.module_summary(result)
    assert summary["genes"].is_monotonic_decreasing
    assert summary["consensus"].all()
    assert (summary["stability"] > 0.8).all()
    for name in ("a.h5ad", "a.zarr"):
        jx.write(result, tmp_path / name)
        pd.testing.assert_frame_equal(jx.get.module_summary(jx.read(tmp_path / name)), summary)
    part = result[:, result.var["module"] != "M1"]
    pd.testing.assert_frame_equal(jx.get.module_summary(part), summary.drop("M1"))


def test_order_changes_no_module(result):
    generator = np.random.default_rng(0)
    shuffled = simulated()[generator.permutation(360)].copy()[:, generator.permutation(90)].copy()
    shuffled.obs["batch"] = shuffled.obs["batch"].cat.reorder_categories(["batch2", "batch1"])
    jx.tl.sclm(shuffled)
    assert shuffled.var["module"][result.var_names].equals(result.var["module"])


def test_every_form_of_matrix_gives_the_same(result, tmp_path):
    adata = simulated()
    jx.write(adata, tmp_path / "a.h5ad")
    backed = ad.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert jx.get.modules(jx.tl.sclm(backed, copy=True)).equals(jx.get.modules(result))
    backed.file.close()
    for matrix in (adata.X.toarray().astype(np.uint16), sparse.csc_matrix(adata.X, dtype=float)):
        adata.X = matrix
        assert jx.get.modules(jx.tl.sclm(adata, copy=True)).equals(jx.get.modules(result))


@pytest.mark.parametrize("n_modules", [2, 5])
def test_a_given_number_of_modules_is_met(n_modules):
    adata = jx.tl.sclm(simulated(), n_modules=n_modules, copy=True)
    assert adata.var["module"].nunique() == n_modules
    truths = adata.var.groupby("module", observed=True)["true_module"]
    assert (truths.agg(lambda truth: truth.value_counts(normalize=True).max()) > 0.75).all()


def test_a_module_of_the_small_dataset_is_found_and_is_no_consensus():
    adata = simulated(strength=1.0)
    counts, own = adata.X.toarray(), (adata.var["true_module"] == 1).to_numpy()
    counts[:260, own] = simulated(strength=0).X.toarray()[:260, own]
    adata.X = counts
    jx.tl.sclm(adata)
    assert agreement(adata) > 0.9
    summary = jx.get.module_summary(adata)
    module = adata.var["module"][own].mode()[0]
    assert summary.index[~summary["consensus"]].tolist() == [module]
    assert (
        summary.loc[module, "support_batch2"] > 0.3 > 0.05 > summary.loc[module, "support_batch1"]
    )


def test_covariates_make_no_modules():
    adata = simulated()
    activity = adata.obsm["true_activity"]
    adata.obs["age"] = 50 + 10 * activity[:, 0]
    adata.obs["phase"] = np.where(np.arange(360) % 2, "G1", "S")
    jx.tl.sclm(adata, covariates=["age", "phase"])
    following = (adata.var["true_module"] == 0).to_numpy()
    adata.var["true_module"] = np.where(following, -1, adata.var["true_module"])
    assert agreement(adata) > 0.9
    assert adata.uns["sclm"]["covariates"].tolist() == ["age", "phase=S"]
    effect = adata.varm["sclm_effects"][:, 0]
    assert effect[following].mean() - effect[~following].mean() == pytest.approx(0.07, abs=0.015)
    assert jx.tl.sampler_diagnostics(adata, n_chains=2, n_draws=32)["r_hat"] < 1.1


def test_independent_genes_give_no_modules_and_a_message(caplog, tmp_path):
    adata = simulated(n_modules=0, means=(0.1, 100), depth_spread=0.8)
    jx.tl.sclm(adata, n_resamples=1)
    assert "No modules" in caplog.text
    assert "method='paper' also groups genes by abundance" in caplog.text
    jx.tl.score_modules(adata)
    jx.write(adata, tmp_path / "a.h5ad")
    again = jx.read(tmp_path / "a.h5ad")
    assert jx.get.modules(again)["analysed"].all()
    assert again.var["module"].isna().all()
    assert jx.get.module_summary(again).empty
    assert jx.tl.module_preservation(again, again).empty


def test_awkward_counts_give_a_finite_fit_and_the_modules():
    adata = simulated()
    counts = adata.X.toarray() * 0.9
    counts[3], counts[:260, 15], counts[:, 16] = 0, 0, 0
    counts[300:] *= 1000
    counts[5, 25] = 1e6
    adata.X = counts
    jx.tl.sclm(adata, n_latent=3)
    assert agreement(adata) > 0.8
    stored = [*adata.varm.values(), adata.obs["sclm_alpha"], adata.var["sclm_strength"]]
    assert all(np.isfinite(each).all() for each in stored)


def test_size_factors_hold_alpha():
    adata = simulated()
    background = adata.X[:, (adata.var["true_module"] < 0).to_numpy()]
    adata.obs["size"] = background.toarray().sum(axis=1)
    jx.tl.sclm(adata, size_factor_key="size")
    assert np.ptp(adata.obs["sclm_alpha"] - np.log(adata.obs["size"])) < 1e-5
    assert agreement(adata) > 0.9


@pytest.mark.slow
def test_replaced_parts_are_used(result):
    def laplace(z):
        return -abs(z).sum()

    parts = {"prior": laplace, "sampler": "mala", "penalty": "elastic_net", "likelihood": "poisson"}
    adata = jx.tl.sclm(simulated(), copy=True, **parts)
    assert agreement(adata) > 0.9
    assert adata.uns["sclm"]["log_likelihood"] < result.uns["sclm"]["log_likelihood"] - 1000
    _, draws = jx.tl.sampler_diagnostics(adata, n_chains=2, n_draws=32, return_draws=True)
    assert draws.shape == (2, 32, 90, 3)
    assert np.abs(draws.mean(axis=(0, 1)) - adata.varm["sclm_z"]).mean() < 0.05


def test_held_out_cells_prefer_the_fit_to_one_without_loadings():
    adata = simulated()
    flat, fitted = (jx.tl.sclm_held_out(adata, penalty_strength=each) for each in (1e4, None))
    assert flat + 0.02 < fitted < 0


def test_the_other_method_leaves_nothing_stale(result):
    adata = result[190:310].copy()
    jx.tl.score_modules(adata)
    jx.tl.sclm(adata, method="paper", n_modules=3, genes=np.arange(90) < 30)
    stored = {*adata.var, *adata.varm, *adata.obsm}
    assert not stored & {"sclm_strength", "sclm_intercept", "sclm_scores", "sclm_kme"}
    assert jx.get.module_summary(adata)["genes"].sum() == 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": ["sex"]}, "covariates='sex' not found"),
        ({"covariates": "name"}, "119 columns.*batch_key"),
        ({"covariates": "gap"}, "no finite number in 1 cells"),
        ({"covariates": "batch", "method": "paper"}, "method='adaptive' only"),
        ({"module_range": (2, 5)}, "method='paper' only"),
        ({"n_latent": 29}, "at least 31 genes"),
    ],
)
def test_bad_options_are_explained(cohort, options, message):
    cohort.obs["name"], cohort.obs["gap"] = cohort.obs_names, [np.nan, *range(119)]
    with pytest.raises(jx.InputError, match=message):
        jx.tl.sclm(cohort, **options)
    assert "sclm" not in cohort.uns


def test_many_empty_cells_do_not_turn_the_modules_inside_out():
    adata = simulated(n_modules=1, assigned=0.15, strength=0.8)
    adata.X = adata.X.toarray() * (np.arange(adata.n_obs) % 5 > 0)[:, None]
    jx.tl.sclm(adata)
    assert agreement(adata) > 0.9
