import anndata as ad
import numpy as np
from scipy import sparse

import jcoexp as jx
from jcoexp.pp.clusters import shared_neighbours


def test_types_are_found_whatever_the_depth():
    random, types = np.random.default_rng(0), np.repeat([0, 1, 2], [60, 120, 90])
    rates = random.gamma(1, 4, (3, 60))[types] * random.lognormal(0, 0.5, (270, 1))
    counts = np.pad(random.poisson(rates), ((0, 0), (0, 1)))  # and a gene that is never seen
    adata = jx.pp.prepare(ad.AnnData(sparse.csr_matrix(counts)), cluster=True)
    assert list(adata.obs["cell_type"]) == list(np.array(["3", "1", "2"])[types])


def test_a_seed_fixes_the_clusters_and_resolution_adds_more(tissue):
    for key, resolution in {"a": 1, "b": 1, "c": 4}.items():
        jx.pp.cluster(tissue, cell_type_key=key, resolution=resolution, seed=3)
    assert list(tissue.obs["a"]) == list(tissue.obs["b"])
    assert tissue.obs["c"].nunique() > tissue.obs["a"].nunique()


def test_links_are_weighted_by_jaccard_overlap():
    points = np.random.default_rng(0).normal(size=(80, 3))
    near = [set(np.argsort(((points - point) ** 2).sum(axis=1))[:20]) for point in points]
    expected = np.zeros((80, 80))
    for i, j in zip(*np.triu_indices(80, 1), strict=True):
        if j in near[i] or i in near[j]:
            expected[i, j] = max(len(near[i] & near[j]) / len(near[i] | near[j]), 1 / 15)
    np.testing.assert_allclose(shared_neighbours(points).toarray(), expected)
