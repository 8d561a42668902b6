import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import jcoexp as jx
from tests import oracles


@pytest.mark.parametrize("genes", [None, [1, 2, 3, 7, 8, 11, 19]])
def test_streamed_figures_match_dense_ones(tissue, genes):
    jx.tl.cssn(tissue, method="paper", genes=genes)
    nets = jx.get.networks(tissue)
    kept = tissue.var_names.isin(nets.genes)
    first, second = np.triu_indices(20, 1)
    true = oracles.true_edges(tissue.obsm["true_edges"], 20)[:, kept[first] & kept[second]]
    scores = np.abs(nets.correlation()[:, *np.triu_indices(kept.sum(), 1)])
    called = scores > 0.1

    truth = tissue.obsm["true_edges"], None if genes is None else kept
    expected = [(a & b).sum() / 300 for a, b in [(called, true), (called, ~true), (~called, true)]]
    assert jx.metrics.confusion(nets, *truth) == pytest.approx(expected)
    assert jx.metrics.edge_error(nets, *truth) == pytest.approx((called != true).sum() / 300)
    curve = jx.metrics.roc(nets, *truth)
    assert curve.auc == pytest.approx(roc_auc_score(true.ravel(), scores.ravel()), abs=1e-4)
    precision = average_precision_score(true.ravel(), scores.ravel())
    assert curve.average_precision == pytest.approx(precision, abs=2e-3)
    middle = len(curve.threshold) // 2
    above = scores >= curve.threshold[middle]
    assert curve.true_positives[middle] == pytest.approx((above & true).sum(), abs=2)


def test_the_truth_itself_is_perfect(tissue):
    scores = np.zeros((300, 20, 20), bool)
    scores[:, *np.triu_indices(20, 1)] = oracles.true_edges(tissue.obsm["true_edges"], 20)
    nets = jx.get.scored(tissue, scores | scores.mT, 0.5)
    assert (nets.adjacency() == scores | scores.mT).all()
    assert jx.metrics.edge_error(nets, tissue.obsm["true_edges"]) == 0
    assert jx.metrics.roc(nets, tissue.obsm["true_edges"]).auc == 1
    with pytest.raises(jx.InputError, match=r"must be uint8 of shape \(300, 24\)"):
        jx.metrics.edge_error(nets, tissue.obsm["true_edges"][:, 1:])
    with pytest.raises(jx.InputError, match="from −1 to 1"):
        jx.get.scored(tissue, 2.0 * scores, 0.5)
