import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

import jcoexp as jx
from jcoexp.tl.downstream.layout import umap


def scores(adata):
    jx.tl.score_modules(adata)
    return adata.obsm["sclm_scores"]


@pytest.mark.parametrize("max_cells", [150, 300])
def test_clusters_and_layout_separate_distinct_states(fitted, max_cells):
    state = np.random.default_rng(0).choice(3, fitted.n_obs, p=[0.5, 0.3, 0.2])
    fitted.obsm["sclm_scores"] = scores(fitted) + 12 * np.eye(3)[state]
    table = jx.tl.module_clusters(fitted, max_cells=max_cells)
    assert table["cluster"].cat.codes.tolist() == state.tolist()
    places = fitted.obsm["sclm_umap"]
    centres = pd.DataFrame(places).groupby(state).mean().to_numpy()
    nearest = np.linalg.norm(places[:, None] - centres[None], axis=2).argmin(axis=1)
    assert adjusted_rand_score(state, nearest) == 1
    assert jx.tl.module_clusters(fitted, max_cells=max_cells).equals(table)


def test_the_layout_unrolls_a_sheet():
    """Its principal components would lay the turns of the roll on top of each other."""
    points = make_swiss_roll(1000, random_state=0)[0]
    points = (points - points.mean(axis=0)) * [1, 2, 1]
    places = umap(points, *NearestNeighbors(n_neighbors=15).fit(points).kneighbors(), 0.1, 0)
    assert trustworthiness(points, PCA(2).fit_transform(points)) < 0.95
    assert trustworthiness(points, places) > 0.99


def test_a_new_fit_drops_the_old_clusters(fitted):
    jx.tl.module_clusters(fitted)
    jx.tl.sclm(fitted)
    assert not {"sclm_cluster", "sclm_umap"} & {*fitted.obs, *fitted.obsm}


def test_markers_match_mann_and_whitney(fitted):
    table = jx.tl.cluster_markers(fitted, groupby="batch", n_genes=4)
    counts = fitted.to_df().astype(float)
    depth = counts.sum(axis=1)
    values = np.log1p(counts.div(depth, axis=0) * depth.median())
    assert len(table) == 16
    for row in table.itertuples():
        inside = fitted.obs["batch"] == row.group
        here, there = values.loc[inside, row.gene], values.loc[~inside, row.gene]
        test = stats.mannwhitneyu(here, there, False, "greater", method="asymptotic")
        assert row.auc == pytest.approx(test.statistic / len(here) / len(there))
        assert row.p == pytest.approx(test.pvalue)
        assert row.difference == pytest.approx(here.mean() - there.mean())


def test_samples_are_the_replicates(fitted):
    means = scores(fitted).groupby(fitted.obs["batch"], observed=True).mean()
    fitted.obs["arm"] = np.where(fitted.obs["batch"].cat.codes < 2, "control", "treated")
    table = jx.tl.compare_scores(fitted, groupby="arm", reference="control").sort_values("module")
    np.testing.assert_allclose(
        table["p"], stats.ttest_ind(means[2:], means[:2], equal_var=False)[1]
    )
    assert table["n"].tolist() == [2, 2, 2]


def test_groups_within_samples_are_paired(fitted):
    fitted.obs["side"] = np.resize(["left", "right"], fitted.n_obs)
    means = scores(fitted).groupby([fitted.obs["side"], fitted.obs["batch"]], observed=True).mean()
    table = jx.tl.compare_scores(fitted, groupby="side", reference="left").sort_values("module")
    np.testing.assert_allclose(table["p"], stats.ttest_rel(means[4:], means[:4]).pvalue)


def test_a_group_of_one_sample_gets_no_p_value(fitted, caplog):
    table = jx.tl.compare_scores(fitted, groupby="batch")
    assert table["p"].isna().all()
    assert table["difference"].notna().all()
    assert "no p-values" in caplog.text
    assert jx.tl.compare_scores(fitted, groupby="batch", per_cell=True)["p"].notna().all()


def test_a_fit_with_no_module_says_so(fitted):
    fitted.var["module"] = pd.Categorical([None] * fitted.n_vars)
    with pytest.raises(jx.InputError, match="has no modules"):
        jx.tl.module_clusters(fitted)
