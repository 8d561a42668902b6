import numpy as np
import pytest
from scipy import stats

import jcoexp as jx
from jcoexp._adata.columns import name_fractions


def test_the_score_is_the_density_under_the_training_correlation(tissue):
    tissue.obs["cell_type"] = "one"
    hidden = name_fractions(tissue.obs_names, 3) < 0.3
    train = tissue.X[~hidden]
    x = (tissue.X[hidden] - train.mean(axis=0)) / train.std(axis=0, ddof=1)
    covariance = 0.999 * np.corrcoef(train.T) + 0.001 * np.eye(20)
    expected = stats.multivariate_t(shape=covariance * 19 / 21, df=21)
    found = jx.tl.cssn_held_out(tissue[::-1], method="paper", fraction=0.3, seed=3)
    assert found == pytest.approx(expected.logpdf(x).mean(), abs=1e-4)
    assert "cssn" not in tissue.uns


def test_a_prior_does_not_see_held_out_values(tissue):
    def prior(seen):
        empty = ~seen.standardized(np.arange(300)).any(axis=1)
        np.testing.assert_array_equal(empty, name_fractions(tissue.obs_names, 0) < 0.2)
        return np.ones((300, 1)), np.eye(20)[None]

    assert -31 < jx.tl.cssn_held_out(tissue, prior=prior) < -27


def test_a_fraction_must_leave_cells_on_both_sides(tissue):
    with pytest.raises(jx.InputError, match="holds out 300 of 300"):
        jx.tl.cssn_held_out(tissue, fraction=1)
