"""The programs of the default fit."""

import anndata as ad
import numpy as np
import pytest

import jcoexp as jx

N_CELLS, N_GENES = 720, 90


@pytest.fixture(scope="module")
def planted():
    """Three programs that share genes, some of which fall. The last is in one dataset alone."""
    rng, batch = np.random.default_rng(0), np.arange(N_CELLS) % 2
    loadings = np.zeros((N_GENES, 3))
    for k in range(3):
        loadings[12 * k : 12 * k + 16, k] = np.where(np.arange(16) % 5 == 2, -1, 1)
    usage = (rng.random((N_CELLS, 3)) < 0.25) * np.where(np.arange(3) == 2, batch[:, None], 1.0)
    level = rng.normal(1.5, 0.5, N_GENES) + rng.normal(0, 0.3, (2, N_GENES))[batch]
    mean = np.exp(level + usage @ loadings.T + rng.normal(0, 0.3, (N_CELLS, 1)))
    adata = ad.AnnData(rng.poisson(mean * rng.gamma(20, 0.05, mean.shape)).astype("f"))
    adata.obs["batch"] = batch.astype(str)
    jx.tl.sclm(adata)
    found = jx.get.programs(adata)
    order = np.corrcoef(usage.T, found.usage.T)[:3, 3:].argmax(axis=1)
    return adata, loadings, usage, found.usage.columns[order]


def test_members_have_their_sign_and_size(planted):
    adata, loadings, _, names = planted
    found = jx.get.programs(adata)
    assert found.loadings.shape == (N_GENES, 3)
    called = found.probability[names].to_numpy() >= 0.95
    assert called[loadings != 0].mean() > 0.9
    assert (loadings[called] == 0).mean() < 0.1
    assert np.abs(found.loadings[names].to_numpy() - loadings)[loadings != 0].mean() < 0.2
    assert (called.sum(axis=1) == 2).sum() >= 6
    assert set(found.gene_lists()[f"{names[0]}_down"]) == {"2", "7", "12"}


def test_usage_and_support_follow_the_datasets(planted):
    adata, _, usage, names = planted
    found = jx.get.programs(adata)
    assert np.diagonal(np.corrcoef(usage.T, found.usage[names].T), 3).min() > 0.9
    assert found.support.loc[names[2], "0"] < 0.2 < 1.5 < found.support.loc[names[2], "1"]
    np.testing.assert_allclose(found.support.loc[names[:2]], 1, atol=0.3)


def test_programs_survive_files_and_subsets(planted, tmp_path):
    whole = jx.get.programs(planted[0])
    jx.write(planted[0][::-2, ::-3].copy(), tmp_path / "a.h5ad")
    part = jx.get.programs(jx.read(tmp_path / "a.h5ad"))
    assert part.loadings.equals(whole.loadings[::-3])
    assert part.usage.equals(whole.usage[::-2])


def test_independent_genes_and_a_batch_effect_make_no_program():
    shape = {"n_datasets": 2, "n_cells": [260, 100], "n_genes": 90}
    adata = jx.simulate.planted_modules(**shape, n_modules=0)
    adata.X = adata.X.toarray()
    adata.X[:260, :20] = np.random.default_rng(0).binomial(adata.X[:260, :20].astype(int), 0.2)
    jx.tl.sclm(adata)
    assert jx.get.programs(adata).usage.shape == (360, 0)


def test_the_published_method_has_none(cohort):
    jx.tl.sclm(cohort, method="paper", n_modules=3)
    with pytest.raises(jx.InputError, match="no programs"):
        jx.get.programs(cohort)


def test_selection_keeps_a_quiet_program_before_noisy_genes():
    rng = np.random.default_rng(0)
    mean = 3 * np.hstack(
        [rng.lognormal(0, 0.3, (400, 1)).repeat(30, 1), rng.gamma(2, 0.5, (400, 570))]
    )
    data = jx.get.sclm_data(ad.AnnData(counts := rng.poisson(mean).astype("f")), n_top_genes=90)
    kept = {column.tobytes() for column in np.asarray(data.counts).T}
    assert sum(column.tobytes() in kept for column in counts.T[:30]) >= 25


def test_a_program_of_two_fifths_of_the_genes_is_not_turned_inside_out():
    adata = jx.simulate.planted_modules(n_cells=100, n_genes=60, n_modules=2, strength=1)
    jx.tl.sclm(adata)
    members = jx.get.programs(adata).probability >= 0.95
    assert members.to_numpy().sum() >= 28
    assert members[adata.var["true_module"] < 0].to_numpy().sum() <= 2
