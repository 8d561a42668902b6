import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jcoexp as jx


@pytest.fixture(params=[np.array, sparse.csr_matrix, sparse.csc_array])
def small(request):
    counts = [[1, 0, 2, 9], [3, 0, 0, 9], [1, 5, 1, 9], [2, 1, 0, 9], [0, 0, 0, 1], [4, 0, 1, 9]]
    obs = {"cell_type": ["T", "T", "B", "B", "Ambiguous", None], "batch": list("aaaabb")}
    return ad.AnnData(
        request.param(np.array(counts, np.float32)),
        pd.DataFrame(obs, list("uvwxyz")),
        pd.DataFrame(index=["A", "B", "C", "Blank-1"]),
    )


@pytest.mark.parametrize(
    ("options", "cells", "genes"),
    [
        ({"drop_controls": True}, "uvwxyz", "ABC"),
        ({"drop_genes": "Blank-1", "drop_types": "Ambiguous"}, "uvwxz", "ABC"),
        ({"drop_unlabelled": True, "min_cells_per_type": 2}, "uvwx", "ABCB"),
        ({"drop_controls": True, "min_counts_per_cell": 4}, "wz", "ABC"),
        ({"min_cells_per_sample": 3, "min_cells_per_gene": 3}, "uvwx", "AB"),
        ({"min_cells_per_sample": 3, "detected_in_every_type": True}, "uvwx", "ACB"),
    ],
)
def test_each_filter(small, options, cells, genes):
    result = jx.pp.prepare(small, **options)
    assert "".join(result.obs_names) == cells
    assert "".join(name[0] for name in result.var_names) == genes
    assert sum(result.uns["prepared"].values()) == 10 - len(cells) - len(genes)
    assert small.shape == (6, 4)
    assert not small.uns


def test_nothing_is_done_unasked(tissue):
    assert jx.pp.prepare(tissue) is tissue


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop_types": ["ambiguous"]}, "Did you mean 'Ambiguous'"),
        ({"drop_genes": ["Fos"]}, "Not among the 4 genes"),
        ({"min_cells_per_gene": 7}, "min_cells_per_gene=7 would drop all 4 genes"),
        ({"min_cells_per_type": 2}, "no label in 1 cells"),
        ({"min_cells_per_sample": 2, "sample_key": "donor"}, "sample_key='donor' not found"),
        ({"cluster": True}, "cell_type_key='leiden'"),
    ],
)
def test_a_filter_that_cannot_run_says_why(small, options, message):
    with pytest.raises(jx.InputError, match=message):
        jx.pp.prepare(small, **options)


def test_variable_genes_are_the_overdispersed_ones(caplog):
    random = np.random.default_rng(0)
    rates = np.tile(np.geomspace(1, 30, 40), (400, 1))
    rates[:, [3, 11, 17]] *= random.gamma(0.5, 2, (400, 3))
    result = jx.pp.prepare(ad.AnnData(random.poisson(rates)), n_variable_genes=3)
    assert list(result.var_names) == ["3", "11", "17"]
    assert "Dropped 37 of 40 genes" in caplog.text


def test_dropping_genes_changes_no_depth(counted_tissue, tmp_path):
    adata = counted_tissue
    adata.layers["counts"], adata.X = adata.X, adata.X / 3
    once = jx.pp.prepare(adata, drop_genes=adata.var_names[:9])
    jx.write(jx.pp.prepare(once, drop_genes=once.var_names[:8]), tmp_path / "twice.h5ad")
    twice = jx.read(tmp_path / "twice.h5ad")
    twice.X = twice.layers.pop("counts")
    jx.tl.cssn(twice, method="paper")
    jx.tl.cssn(adata, method="paper", layer="counts", genes=twice.var_names)
    found, expected = (jx.get.networks(each).correlation() for each in (twice, adata))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_gene_that_was_not_measured_can_be_dropped():
    adata = ad.AnnData(np.array([[1, 2, np.nan], [3, 4, 5]]))
    assert jx.pp.prepare(adata, drop_genes=["2"]).obsm["jcoexp_depth"].tolist() == [[3, 3], [7, 12]]
