import numpy as np
import pytest
from scipy import optimize, stats

import jcoexp as jx


def censored(logs, cut=0.0):
    return np.where(logs > cut, np.exp(logs), 0)


def test_the_mixtures_are_those_of_greatest_likelihood_and_bic_finds_their_size():
    rng = np.random.default_rng(0)
    high = rng.random(4000) < 0.3
    logs = np.column_stack(
        [rng.normal(0.5, 1, 4000), np.where(high, 4, 0.4) + rng.normal(0, 0.6, 4000)]
    )
    mixtures, states = jx.baselines.expression_states(censored(logs))
    assert (mixtures.weights > 0).sum(axis=1).tolist() == [1, 2]

    seen = logs[:, 0][logs[:, 0] > 0]
    mean, deviation = stats.norm.fit(
        stats.CensoredData(seen, left=np.full(4000 - len(seen), seen.min()))
    )
    np.testing.assert_allclose(
        [mixtures.means[0, 0], mixtures.deviations[0, 0]], [mean, deviation], atol=0.01
    )

    def cost(p, seen=logs[:, 1][logs[:, 1] > 0]):
        weights, parts = np.array([1 - p[0], p[0]]), stats.norm(p[1:3], p[3:])
        below = (4000 - len(seen)) * np.log(parts.cdf(seen.min()) @ weights)
        return -np.log(parts.pdf(seen[:, None]) @ weights).sum() - below

    best = optimize.minimize(cost, [0.3, 0.4, 4, 0.6, 0.6], method="Nelder-Mead")
    found = [mixtures.weights[1, 1], *mixtures.means[1, :2], *mixtures.deviations[1, :2]]
    np.testing.assert_allclose(found, best.x, atol=0.01)
    assert mixtures.bic[1] == pytest.approx(2 * best.fun + 5 * np.log(4000), abs=10)
    assert ((states[:, 1] == 2) == high).mean() > 0.99


def test_modules_are_genes_that_share_their_states():
    adata = jx.simulate.planted_modules(
        n_cells=200, n_genes=62, n_modules=3, assigned=1.0, strength=1.5, means=(0.5, 3)
    )
    adata.X = adata.X.toarray() * (np.arange(62) > 0)
    modules = jx.tl.ltmg_modules(adata, n_modules=3, least_size=4)
    assert jx.metrics.ari(adata.var["true_module"], modules) > 0.85
