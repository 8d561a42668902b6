import anndata as ad
import numpy as np
import pandas as pd
import pytest

import jcoexp as jx
from tests import oracles


@pytest.fixture
def fitted(tissue):
    jx.tl.cssn(tissue, method="paper")
    return tissue, jx.get.networks(tissue), oracles.cssn(tissue)


def test_every_query_matches_the_plain_loop(fitted):
    adata, nets, expected = fitted
    edges = oracles.edges(expected)
    np.testing.assert_allclose(nets.correlation(), expected, atol=2e-6)
    np.testing.assert_array_equal(nets.adjacency(), edges)
    degree = pd.DataFrame(edges.sum(axis=2, dtype=np.int16), adata.obs_names, adata.var_names)
    pd.testing.assert_frame_equal(nets.degree(), degree)
    np.testing.assert_allclose(nets.edge("gene18", "gene2"), expected[:, 17, 1], atol=2e-6)
    first, second = np.triu_indices(20, 1)
    shares = pd.DataFrame(edges[:, first, second]).groupby(adata.obs["cell_type"].to_numpy()).mean()
    frequency = nets.edge_frequency("cell_type")
    np.testing.assert_allclose(frequency[shares.index], shares.T)
    assert frequency.index[1] == ("gene1", "gene3")


def test_prediction_is_the_vote_of_at_least_half(fitted):
    adata, nets, expected = fitted
    places = np.vstack([np.random.default_rng(0).uniform(-90, 450, (80, 2)), [[1e6, 1e6]]])
    cells = adata.obsm["spatial"]
    near = (np.abs(places[:, None] - cells) < oracles.radius(cells)).all(axis=2).astype(int)
    votes, voters = np.tensordot(near, oracles.edges(expected), 1), near.sum(axis=1)[:, None, None]
    assert ((2 * votes == voters) & (votes > 0)).any()
    np.testing.assert_array_equal(nets.predict(places), (2 * votes >= voters) & (voters > 0))


def test_cells_and_genes_are_names_positions_or_masks(fitted):
    adata, nets, expected = fitted
    wanted = expected[np.ix_([7, 2], [19, 3], [19, 3])]
    np.testing.assert_allclose(nets.correlation(["cell8", "cell3"], [-1, 3]), wanted, atol=2e-6)
    mask = adata.obs["cell_type"] == "type2"
    pd.testing.assert_frame_equal(
        nets.degree(mask[::-1], "gene4"), nets.degree().loc[mask, ["gene4"]]
    )
    assert nets.adjacency([]).shape == (0, 20, 20)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda nets: nets.edge("Gene1", "gene2"), "Did you mean 'gene1'"),
        (lambda nets: nets.degree([300]), "outside the 300 cells"),
        (lambda nets: nets.degree([True, False]), "2 values for 300 cells"),
        (lambda nets: nets.predict([[1, 2, 3]]), "3 coordinates"),
        (lambda nets: nets.predict([[1, np.nan]]), "NaN"),
        (lambda nets: nets.edge_frequency("celltype"), "Did you mean 'cell_type'"),
        (lambda nets: nets.correlation([0] * 10**5, [0] * 10**4), r"40,000.0 GB.*degree\(\)"),
    ],
)
def test_a_bad_query_says_why(fitted, query, message):
    with pytest.raises(jx.InputError, match=message):
        query(fitted[1])


def test_results_follow_subsets_and_reordering(fitted):
    adata, _, expected = fitted
    cells, genes = [250, 3, 17], [9, 2, 15, 0]
    nets = jx.get.networks(adata[cells, genes])
    wanted = expected[np.ix_(cells, genes, genes)]
    np.testing.assert_allclose(nets.correlation(), wanted, atol=2e-6)
    np.testing.assert_array_equal(nets.degree(), oracles.edges(wanted).sum(axis=2))
    with pytest.raises(jx.InputError, match="recompute"):
        nets.predict([[0, 0]])
    places = adata.obsm["spatial"][:5]
    np.testing.assert_array_equal(
        jx.get.networks(adata[::-1]).predict(places), fitted[1].predict(places)
    )


def test_later_changes_to_the_data_leave_results_alone(tissue):
    tissue.X = tissue.X.astype(np.float32)
    jx.tl.cssn(tissue, method="paper")
    before = jx.get.networks(tissue).correlation()
    tissue.X *= -2
    tissue.X[:, 0] = 0
    tissue.obsm["spatial"] += 100
    tissue.var_names = tissue.var_names.str.upper()
    np.testing.assert_array_equal(jx.get.networks(tissue).correlation(), before)


def test_cells_of_another_fit_are_detected(tissue):
    halves = [jx.tl.cssn(half, method="paper", copy=True) for half in (tissue[:150], tissue[150:])]
    with pytest.raises(jx.InputError, match="another fit in 150 cells"):
        jx.get.networks(ad.concat(halves, merge="same", uns_merge="first"))


def test_a_missing_or_newer_result_is_named(tissue):
    with pytest.raises(jx.InputError, match=r"Run jx.tl.cssn"):
        jx.get.networks(tissue)
    jx.tl.cssn(tissue, method="paper", key_added="mine")
    with pytest.raises(jx.InputError, match="one of 'mine'"):
        jx.get.networks(tissue)
    tissue.uns["mine"]["format_version"] += 1
    with pytest.raises(jx.InputError, match="upgrade"):
        jx.get.networks(tissue, "mine")


@pytest.mark.parametrize("genes", [[49], [40, 3, 40], list(range(45, 25, -1)), list(range(50))])
def test_the_degrees_of_some_genes_count_all_their_partners(genes):
    adata = jx.simulate.paper_tissue(n_cells=100, n_genes=55)
    jx.tl.cssn(adata, method="paper")
    nets = jx.get.networks(adata[:, :4:-1])
    assert nets.degree(genes=genes).equals(nets.degree().iloc[:, genes])
