"""The default method: what it recovers, what it does not invent, and the input rules."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jcoexp as jx
from tests import oracles

CELLS = slice(None, None, 7)


def fitted(adata, **options):
    return jx.get.networks(jx.tl.cssn(adata, copy=True, **options))


def edges_a_cell(networks):
    return networks.degree().to_numpy().sum() / 2 / len(networks.cells)


def modular(**options):
    return jx.simulate.modular_tissue(n_genes=20, module_size=5, **{"n_cells": 1500} | options)


@pytest.fixture(scope="module")
def counts():
    """Two slices of counts, with a covariate, and their correlations."""
    adata = modular(change="type", mean_count=5, n_cells=900, n_types=3)
    adata.obs["batch"] = np.where(np.arange(900) % 3, "a", "b")
    adata.obs["area"] = np.random.default_rng(0).random(900)
    options = {"sample_key": "batch", "covariates": ["area"]}
    expected = fitted(adata, **options).correlation()
    assert np.ptp(expected, axis=0).max() > 0.2
    return adata, options, expected


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ({"change": "type"}, {}),
        ({"change": "type", "mean_count": 5}, {}),
        ({"change": "smooth", "n_types": 1}, {"cell_type_key": None}),
    ],
)
def test_it_makes_fewer_errors_than_the_paper_with_valid_matrices(kind, options):
    adata = modular(**kind)
    ours, theirs = fitted(adata, **options), fitted(adata, method="paper")
    errors = [jx.metrics.edge_error(each, adata.obsm["true_edges"]) for each in (ours, theirs)]
    assert errors[0] < 0.6 * errors[1]
    assert np.linalg.eigvalsh(ours.correlation(CELLS)).min() > 0


def test_a_single_edge_can_change_within_one_type():
    adata = jx.simulate.null_tissue(n_genes=20, n_types=1, n_planted=1, correlation=0.7)
    edge = fitted(adata, cell_type_key=None).edge(0, 1).groupby(adata.obs["region"]).median()
    assert edge["left"] > 0.5
    assert edge["right"] < 0.2


@pytest.mark.parametrize(
    ("values", "n_cells"),
    [("poisson", 500), ("overdispersed", 500), ("heavy", 500), ("poisson", 8000)],
)
def test_independent_genes_on_a_small_panel_have_no_edges(values, n_cells):
    adata = jx.simulate.null_tissue(n_cells=n_cells, n_genes=20, values=values, mean_count=5)
    assert edges_a_cell(fitted(adata)) < 0.1
    assert edges_a_cell(fitted(adata, method="paper")) > 5


@pytest.mark.slow
def test_cells_that_are_mostly_empty_have_no_edges_and_no_findings():
    adata = jx.simulate.null_tissue(n_cells=4000, n_genes=20, values="poisson", mean_count=0.02)
    assert edges_a_cell(fitted(adata)) < 0.05
    assert (jx.tl.differential_edges(adata, "region")["p"] < 0.05).mean() < 0.06


def test_a_covariate_and_a_slice_make_no_edges():
    adata = jx.simulate.null_tissue(n_cells=900, n_genes=20, n_samples=3)
    adata.obs["run"] = np.where(np.arange(900) % 2, "x", "y")
    adata.X += (adata.obs["run"] == "x").to_numpy()[:, None] * 2.0
    assert edges_a_cell(fitted(adata, sample_key="sample")) > 150
    assert edges_a_cell(fitted(adata, sample_key="sample", covariates=["run"])) == 0


def test_the_learned_prior_predicts_unseen_cells_best():
    adata = modular(change="type")
    scores = [
        jx.tl.cssn_held_out(adata, prior=name) for name in ("learned", "pooled", "neighbourhood")
    ]
    assert scores[0] > max(scores[1:]) + 0.3


def test_order_and_units_change_nothing(counts):
    adata, options, expected = counts
    cells, genes = (np.random.default_rng(1).permutation(size) for size in adata.shape)
    moved = adata[cells, genes].copy()
    moved.obsm["spatial"] = moved.obsm["spatial"] * 1e-3 + 77
    found = fitted(moved, **options).correlation()
    np.testing.assert_allclose(found, expected[np.ix_(cells, genes, genes)], atol=1e-4)


def test_any_form_and_a_saved_result_give_the_same(counts, tmp_path):
    adata, options, expected = counts
    dense = adata.copy()
    dense.X = adata.X.toarray().astype(np.float64)
    jx.write(jx.tl.cssn(dense, copy=True, **options), tmp_path / "a.h5ad")
    saved = jx.get.networks(jx.read(tmp_path / "a.h5ad")[CELLS, [7, 2, 3]]).correlation()
    np.testing.assert_allclose(saved, expected[CELLS][:, [7, 2, 3]][:, :, [7, 2, 3]], atol=1e-4)
    jx.write(adata, tmp_path / "b.h5ad")
    backed = ad.read_h5ad(tmp_path / "b.h5ad", backed="r")
    jx.tl.cssn(backed, **options)
    np.testing.assert_allclose(jx.get.networks(backed).correlation(), expected, atol=1e-4)
    backed.file.close()


def test_cells_beyond_the_sample_are_used(monkeypatch):
    adata = jx.simulate.modular_tissue(n_cells=3000, n_genes=20, change="none", correlation=0.3)
    expected, half = (fitted(each, prior="pooled").correlation([0]) for each in (adata, adata[::2]))
    monkeypatch.setattr("jcoexp.cssn.sampling.MAX_CELLS", 1500)
    found = fitted(adata, prior="pooled").correlation([0])
    assert np.abs(found - expected).max() < np.abs(half - expected).max() / 4


def test_degenerate_cells_and_genes_give_valid_results(counts):
    adata = counts[0].copy()
    values, types = adata.X.toarray(), adata.obs["cell_type"].astype(str).to_numpy()
    types[:6] = ["one", "two", "two", "three", "three", "three"]
    values[types == "type1", 0] = values[:, 1] = values[10] = 0
    values[11, 5], values[12] = 10**6, 1000 * values[12]
    adata.X, adata.obs["cell_type"] = values, types
    adata.obsm["spatial"][20:30], adata.obsm["spatial"][30] = (
        adata.obsm["spatial"][20],
        [2000, 2000],
    )
    found = fitted(adata, one_slice=True).correlation()
    assert np.linalg.eigvalsh(found).min() > 0
    assert not found[:, 1, 2:].any()
    assert not found[types == "type1", 0, 1:].any()


@pytest.mark.parametrize(("n_cells", "n_genes"), [(2, 2), (13, 20), (200, 2), (200, 3)])
@pytest.mark.slow
def test_tiny_data_give_valid_results(n_cells, n_genes):
    adata = jx.simulate.null_tissue(
        n_cells=n_cells, n_genes=n_genes, values="poisson", mean_count=9
    )
    assert np.linalg.eigvalsh(fitted(adata, m_info="auto").correlation()).min() > 0


def test_a_lower_false_discovery_rate_raises_the_threshold():
    adata = modular(change="type", n_cells=300)
    thresholds = [fitted(adata, fdr=fdr).threshold for fdr in (0.3, 0.05, 0.005)]
    assert 0.05 <= thresholds[0] < thresholds[1] < thresholds[2] < 0.5
    assert fitted(adata, threshold=0.02).threshold == 0.02


@pytest.mark.parametrize(("size", "least", "most"), [(12, 15, 35), (250, 140, 280)])
@pytest.mark.slow
def test_m_info_follows_the_range_over_which_neighbours_act(size, least, most):
    rng = np.random.default_rng(0)
    adata = jx.simulate.null_tissue(n_cells=4000, n_genes=20, n_types=1)
    types = rng.integers(2, size=4000)
    around = jx.cssn.Neighbourhoods.from_coordinates(adata.obsm["spatial"], size)
    share = around.composition(types, jx.devices.Backend.from_options())[:, :1]
    adata.X += (share > np.median(share)) * rng.normal(size=(4000, 1))
    adata.obs["cell_type"] = types
    jx.tl.cssn(adata, m_info="auto")
    assert least <= adata.uns["cssn"]["m_info"] <= most


def test_every_kind_of_neighbourhood_gives_its_proportions(tissue):
    places, types = tissue.obsm["spatial"], pd.get_dummies(tissue.obs["cell_type"]).to_numpy(float)
    distance = np.linalg.norm(places[:, None] - places, axis=2) + np.diag(np.full(300, np.inf))
    nearest = distance <= np.sort(distance, axis=1)[:, [8]]
    tissue.obsp["spatial_connectivities"] = sparse.csr_matrix(nearest.astype(float))
    for near, options in [
        (distance < 60, {"radius": 60}),
        (
            distance < oracles.radius(places, 30) * 2 / np.sqrt(np.pi),
            {"neighbourhood": "radius", "m_info": 30},
        ),
        (nearest, {"neighbourhood": "nearest", "m_info": 9}),
        (nearest, {"neighbourhood": "graph"}),
    ]:
        jx.tl.cssn(tissue, method="paper", **options)
        expected = near @ types / near.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(tissue.obsm["cssn_weights"], expected, atol=1e-6)


def test_a_dense_clump_gets_nearest_neighbours():
    adata = modular()
    adata.obsm["spatial"][:-4] /= 1000
    assert jx.tl.cssn(adata, copy=True).uns["cssn"]["neighbourhood"] == "nearest"
    assert jx.tl.cssn(adata, copy=True, method="paper").uns["cssn"]["neighbourhood"] == "square"


def test_intervals_cover_the_truth_and_widen_with_the_level():
    adata = modular(change="type")
    networks, covered = fitted(adata), []
    for module, truth in enumerate(0.6 * adata.obsm["true_activity"].T):
        for gene in range(5 * module + 1, 5 * module + 5):
            wide, narrow = (networks.edge_interval(gene - 1, gene, level=x) for x in (0.95, 0.5))
            assert (wide["lower"] < narrow["lower"]).all()
            assert (wide["upper"] - wide["lower"]).max() < 0.4
            covered.append((wide["lower"] < truth) & (truth < wide["upper"]))
    assert np.mean(covered) > 0.85


def test_the_predicted_correlation_is_the_mean_of_the_cells_around(tissue):
    places, cells = np.array([[100, 100], [200, 50], [1e6, 0]]), tissue.obsm["spatial"]
    near = (np.abs(places[:2, None] - cells) < oracles.radius(cells)).all(axis=2)
    found = fitted(tissue, method="paper").predict_correlation(places)
    expected = np.tensordot(near / near.sum(axis=1, keepdims=True), oracles.cssn(tissue), 1)
    np.testing.assert_allclose(found[:2], expected, atol=1e-5)
    assert np.isnan(found[2]).all()


def test_networks_that_are_only_scores_say_what_they_cannot_do(tissue):
    networks = jx.get.scored(tissue, np.zeros((300, 20, 20)), 0.1)
    with pytest.raises(jx.InputError, match="only scores"):
        networks.predict([[0, 0]])


def test_connectivity_is_the_mean_over_a_modules_pairs(tissue):
    jx.tl.cssn(tissue, method="paper")
    sets = {"a": [0, 5, 18, 19], "b": [*range(1, 19)], "lone": [3]}
    modules = {name: [*tissue.var_names[genes], "absent"] for name, genes in sets.items()}
    truth = oracles.cssn(tissue)
    for measure, values in (("strength", np.abs(truth)), ("density", oracles.edges(truth))):
        found = jx.tl.module_connectivity(tissue, modules, measure=measure)
        for name in "ab":
            first, second = np.take(sets[name], np.triu_indices(len(sets[name]), 1))
            np.testing.assert_allclose(
                found[name], values[:, first, second].mean(axis=1), atol=1e-5
            )
    assert tissue.obsm["cssn_connectivity"]["lone"].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell_type_key": "kind"}, "cell_type_key=None"),
        ({"neighbourhood": "graph"}, "squidpy"),
        ({"neighbourhood": "nearest", "radius": 3}, "radius=3 has no effect"),
        ({"m_info": "auto", "radius": 3}, "m_info='auto' has no effect"),
        ({"covariates": ["age"]}, "covariates='age' not found"),
        ({"normalize": "residuals"}, "negative values"),
    ],
)
def test_bad_options_are_explained(tissue, options, message):
    with pytest.raises(jx.InputError, match=message):
        jx.tl.cssn(tissue, **options)


@pytest.mark.slow
def test_more_genes_than_cells_give_no_false_edges():
    assert edges_a_cell(fitted(jx.simulate.null_tissue(n_cells=100, n_genes=950))) <= 5


@pytest.mark.slow
def test_chance_correlation_with_a_module_makes_few_false_edges():
    adata, rates = jx.simulate.null_tissue(n_cells=600, n_genes=40), []
    for seed in range(50):
        generator = np.random.default_rng(seed)
        adata.X = generator.normal(size=adata.shape)
        adata.X[:, :10] += generator.normal(size=(adata.n_obs, 1))
        edges = fitted(adata).adjacency(CELLS)
        assert edges[:, :10, :10].sum() == 90 * len(edges)
        rates.append(1 - 90 * len(edges) / edges.sum())
    assert np.mean(rates) <= 0.05


def test_a_gene_that_one_slice_lacks_has_no_edges_there():
    adata = modular(change="none", mean_count=5)
    adata.obs["slice"], adata.X = np.resize(["a", "b"], adata.n_obs), adata.X.toarray()
    adata.X[::2, 0] = 0
    degree = fitted(adata, sample_key="slice").degree()["gene1"]
    assert degree.iloc[::2].max() == 0 < degree.iloc[1::2].min()


def test_no_values_are_refused():
    adata = modular(mean_count=5)
    adata.X = 0 * adata.X
    with pytest.raises(jx.InputError, match="all zeros"):
        fitted(adata)
