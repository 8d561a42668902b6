import numpy as np
import pytest

from jcoexp.cssn import Neighbourhoods
from jcoexp.cssn.neighbours import half_sides
from jcoexp.devices import Backend


def test_the_square_is_open_and_a_lone_cell_gets_its_own_type():
    places = np.array([[0, 0], [1, 0], [0.5, 0.999], [9, 9]]) + 1e9  # float32 would merge these
    around = Neighbourhoods(places, np.zeros(4, int), np.ones((1, 2)))
    shares = around.composition(np.array([0, 1, 2, 1]), Backend.from_options())
    np.testing.assert_array_equal(shares, [[0, 0, 1], [0, 0, 1], [0.5, 0.5, 0], [0, 1, 0]])


@pytest.mark.parametrize("depth", [0, 0.01, 1])
def test_a_neighbourhood_holds_m_info_cells_however_thick_the_tissue(depth):
    places = np.random.default_rng(0).random((20_000, 3)) * [1, 1, depth]
    inner = np.array([0.5, 0.5, depth / 2]) + np.linspace(-0.3, 0.3, 40)[:, None] * [1, -1, 0]
    assert Neighbourhoods.from_coordinates(places, 70.0).around(inner).sum(
        axis=1
    ).mean() == pytest.approx(70, 0.1)


def test_cells_on_a_line_or_at_one_position_have_neighbours():
    line = np.column_stack([np.arange(101.0), np.zeros(101)])
    np.testing.assert_allclose(half_sides(line, 10.1), [5, np.inf])
    shares = Neighbourhoods.from_coordinates(np.ones((3, 2)), 70.0).composition(
        np.array([0, 0, 1]), Backend.from_options()
    )
    np.testing.assert_array_equal(shares, [[0.5, 0.5], [0.5, 0.5], [1, 0]])
