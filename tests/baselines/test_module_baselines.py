import numpy as np
import pytest

import jcoexp as jx

CLEAR = {"n_cells": 150, "n_genes": 60, "n_modules": 3, "assigned": 1, "means": (5, 20)}


@pytest.mark.parametrize("name", ["wgcna_modules", "csn_modules"])
def test_clear_modules_are_found(name):
    adata = jx.simulate.planted_modules(**CLEAR, strength=1.2, batch_effect=0, depth_spread=0)
    adata.obs["depth"] = 1  # dividing by the total would make the modules depend on each other
    found = getattr(jx.tl, name)(adata, n_modules=3, least_size=5, size_factor_key="depth")
    assert jx.metrics.ari(adata.var["true_module"], found) > 0.9


def test_mutual_neighbours_undo_a_batch_effect():
    adata = jx.simulate.planted_modules(**CLEAR, n_datasets=2, strength=0.7, batch_effect=1.2)
    plain, corrected = (
        jx.metrics.ari(
            adata.var["true_module"], jx.tl.wgcna_modules(adata, n_modules=3, correction=kind)
        )
        for kind in ("none", "mnn")
    )
    assert corrected > max(plain + 0.3, 0.8)


def test_the_tree_leaves_small_branches_out():
    truth = np.repeat([0, 1, -1, -2], [6, 4, 2, 1])
    similarity = np.where(truth[:, None] == truth, 0.9, 0.01 * (truth[:, None] + truth + 5))
    assert jx.baselines.tree_modules(similarity, None, 3).tolist() == [0] * 6 + [1] * 4 + [-1] * 3
    assert jx.baselines.tree_modules(similarity, 1, 3).tolist() == [0] * 13
    assert jx.baselines.tree_modules(similarity, 2, 20).tolist() == [-1] * 13


@pytest.mark.parametrize("sizes", [[200], [200, 1]])
def test_mnn_survives_one_batch_and_a_batch_of_one_cell(sizes):
    adata = jx.simulate.splatter_cohort(n_datasets=len(sizes), n_cells=sizes, fold_change=6)
    modules = jx.tl.wgcna_modules(adata, correction="mnn", n_modules=4)
    assert jx.metrics.ari(adata.var["true_module"], modules) > 0.5
