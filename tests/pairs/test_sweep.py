import numpy as np
import pytest

import jcoexp as jx
from jcoexp.pairs import sweep


def test_triangles_follow_numpy_and_come_back():
    square = np.random.default_rng(0).random((2, 7, 7))
    square += square.mT
    triangle = jx.pairs.to_triangle(square)
    np.testing.assert_array_equal(triangle, square[:, *np.triu_indices(7)])
    np.testing.assert_array_equal(jx.pairs.from_triangle(triangle), square)


@pytest.mark.parametrize("tile", [(3, 9), (7, 49 * 16), (64, 2**20)])
def test_block_size_changes_no_answer(tissue, monkeypatch, tile):
    def answers():
        nets = jx.get.networks(tissue)
        return nets.correlation(), nets.degree(), nets.edge_frequency("cell_type")

    jx.tl.cssn(tissue, method="paper")
    expected = answers()
    monkeypatch.setattr(sweep, "CPU_TILE", tile)
    jx.tl.cssn(tissue, method="paper", memory_gb=2e-5)
    for found, wanted in zip(answers(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_new_settings_do_not_recompile(tissue, compilations):
    jx.tl.cssn(tissue, method="paper")
    before = jx.get.networks(tissue).degree()
    compilations.clear()
    jx.tl.cssn(tissue, method="paper", threshold=0.3, m_info=20, nu=100)
    assert not jx.get.networks(tissue).degree().equals(before)
    assert not compilations
    jx.get.networks(tissue).degree(cells=[0])  # a new shape, to show that the listener hears
    assert compilations
