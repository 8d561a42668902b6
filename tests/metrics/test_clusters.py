import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

import jcoexp as jx

POINTS = np.array([[0.0], [1], [5], [7], [100]])
LABELS = ["a", "a", "b", "b", None]


def test_indices_of_a_case_worked_on_paper():
    assert jx.metrics.dunn(POINTS, LABELS) == 4 / 2
    assert jx.metrics.davies_bouldin(POINTS, LABELS) == pytest.approx((0.5 + 1) / 5.5)
    assert jx.metrics.calinski_harabasz(POINTS, LABELS) == pytest.approx(4 * 2.75**2 / (2.5 / 2))
    with pytest.raises(jx.InputError, match="two modules or more"):
        jx.metrics.dunn(POINTS, [1, 1, 1, -1, -1])


def test_no_module_is_one_class():
    assert jx.metrics.ari([3, 3, 0, -1, -1], ["x", "x", "y", None, np.nan]) == 1
    assert jx.metrics.ari([0, 0, 1, 1], [0, 1, 0, 1]) == pytest.approx(-0.5)


def test_gene_points_keep_the_distances_of_standardised_values():
    values = np.random.default_rng(0).normal(size=(40, 6))
    points = jx.metrics.gene_points(np.corrcoef(values.T))
    assert pdist(points) == pytest.approx(pdist(stats.zscore(values).T) / np.sqrt(40))
