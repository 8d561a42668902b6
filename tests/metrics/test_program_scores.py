import numpy as np
import pytest

import jcoexp as jx


def test_the_truth_scores_one_in_any_order_and_sign_and_a_missing_program_zero():
    adata = jx.simulate.overlapping_programs(n_cells=100, n_genes=200, n_programs=4)
    loadings, usage = adata.varm["true_loadings"], adata.obsm["true_usage"]
    score = jx.metrics.program_recovery
    assert score(loadings, usage, -loadings[:, ::-1], -usage[:, ::-1]) == pytest.approx((1, 1))
    assert score(loadings, usage, loadings[:, :3], usage[:, :3]) == pytest.approx((0.75, 0.75))
    assert score(loadings, usage, -loadings, usage).average_precision < 0.1


def test_a_repeated_program_replicates_once():
    axes = np.random.default_rng(0).normal(size=(200, 4))
    assert jx.metrics.replicating_programs(axes[:, [0, 0, 1, 2]], -axes[:, [3, 1, 0, 0]]) == 2


def test_varimax_alone_finds_planted_programs():
    adata = jx.simulate.overlapping_programs(n_cells=300, n_genes=150, n_programs=3, means=(1, 9))
    found = jx.tl.pca_programs(adata)
    truth = adata.varm["true_loadings"], adata.obsm["true_usage"]
    assert min(jx.metrics.program_recovery(*truth, found.loadings, found.usage)) > 0.85
