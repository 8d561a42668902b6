import numpy as np
import pytest
from scipy import stats

import jcoexp as jx


def type_correlation(adata, cell):
    return np.corrcoef(adata.X[adata.obs["cell_type"] == adata.obs["cell_type"].iloc[cell]].T)


def test_cts_is_the_own_types_correlation(tissue):
    jx.tl.cts(tissue)
    for cell, found in enumerate(jx.get.networks(tissue, "cts").correlation(range(9))):
        assert found == pytest.approx(type_correlation(tissue, cell), abs=1e-5)


def test_wgcna_is_the_own_types_topological_overlap(tissue):
    jx.tl.wgcna(tissue, power=[1, 2, 3])
    power = 1 + tissue.obs["cell_type"].cat.codes.iloc[0]
    a = np.abs(type_correlation(tissue, 0)) ** power - np.eye(20)
    expected = (a[2] @ a[5] + a[2, 5]) / (min(a[2].sum(), a[5].sum()) + 1 - a[2, 5])
    assert jx.get.networks(tissue, "wgcna").edge(2, 5).iloc[0] == pytest.approx(expected, rel=1e-4)
    with pytest.raises(jx.InputError, match="each of the 3 types"):
        jx.tl.wgcna(tissue, power=[1, 2])


def test_replicate_one_matches_r(shared):
    adata = jx.read(shared / "cssn/simulation/replicate01.h5ad")
    jx.tl.wgcna(adata, power=4)
    found = jx.get.networks(adata, "wgcna").correlation(0)[0]
    assert np.abs(found - adata.uns["reference"]["wgcna_tom_type1"]).max() < 1e-5
    jx.tl.cts(adata)
    error = jx.metrics.edge_error(jx.get.networks(adata, "cts"), adata.obsm["true_edges"])
    assert error == pytest.approx(462.05, abs=0.05)


@pytest.mark.parametrize("groupby", [None, "cell_type"])
def test_csn_matches_its_definition(tissue, groupby):
    tissue.X[:, :5] = np.round(tissue.X[:, :5])  # ties
    tissue.X[:, 5] = 1  # a box of all cells
    nets = jx.tl.csn(tissue, groupby=groupby)
    for cell in (0, 150, 299):
        types = tissue.obs["cell_type"]
        others = tissue.X[types == types.iloc[cell]] if groupby else tissue.X
        n, distance = len(others), np.abs(others - tissue.X[cell])
        boxes = (distance <= np.sort(distance, axis=0)[round(n / 10) - 1]).astype(float)
        size = boxes.sum(axis=0)
        spread = np.sqrt(np.outer(size * (n - size), size * (n - size))) + 1e-300
        statistic = np.sqrt(n - 1) * (n * boxes.T @ boxes - np.outer(size, size)) / spread
        pairs = np.triu_indices(20, 1)
        found = nets.correlation(cell)[0]
        assert found[pairs] == pytest.approx(stats.norm.cdf(statistic[pairs]), abs=1e-5)
        assert (nets.adjacency(cell)[0] == (statistic > stats.norm.isf(0.01)))[pairs].all()
