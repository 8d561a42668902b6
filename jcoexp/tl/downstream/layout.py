"""UMAP (McInnes, Healy and Melville, 2018), with all cells stepping at once.

Unlike umap-learn it has nothing to compile, and it takes a tenth of the time of igraph's.
Places are complex numbers, so that a difference of two is one subtraction.
"""

import numpy as np
from scipy import optimize, sparse

from jcoexp.pairs.squares import leading_axes

STEPS, REPELLED = 1500, 5
"""In each step a cell is drawn to two of its neighbours, and pushed from a few random cells."""
START, LONGEST_PULL = 10, 4
"""The half-width of the first layout, and the most that one other cell moves a cell."""
CHOICES = 64


def umap(
    points: np.ndarray, distance: np.ndarray, nearest: np.ndarray, min_dist: float, seed: int
) -> np.ndarray:
    """Cells × 2 places. ``points`` are centred and in random order, and start at their main axes.

    ``distance`` and ``nearest`` describe each one's nearest others, the nearest first.
    """
    generator, (a, b) = np.random.default_rng(seed), _curve(min_dist)
    choices = _neighbour_choices(_fuzzy_graph(distance, nearest), generator)
    start = generator.normal(0, 0.01, (len(points), 2))
    leading = points @ leading_axes(points.T @ points, 2)[1]
    start[:, : leading.shape[1]] += START * leading / (np.abs(leading).max() + 1e-12)
    places = start.astype(np.float32).view(np.complex64)[:, 0]

    def pulls(apart: np.ndarray, attracted: bool) -> np.ndarray:
        """The slope of log q for a neighbour and of log(1 − q) for others: q = 1 / (1 + a d²ᵇ)."""
        length = np.abs(apart) + np.float32(1e-3)
        power = a * np.exp(2 * b * np.log(length))
        size = np.minimum(
            2 * b * (power if attracted else 1) / (length * (1 + power)), LONGEST_PULL
        )
        return apart * (size / length)

    for rate in np.linspace(1, 0, STEPS, endpoint=False, dtype=np.float32):
        for _ in range(2):  # a link pulls on both of its ends
            places -= rate * pulls(places - places[choices[generator.integers(CHOICES)]], True)
        others = [np.roll(places, shift) for shift in generator.integers(1, len(places), REPELLED)]
        places += rate * pulls(places - np.array(others), False).sum(axis=0)
    return np.column_stack([places.real, places.imag]).astype(np.float64)


def _curve(min_dist: float) -> list[float]:
    """The a and b that make q flat up to ``min_dist``, and then fall exponentially."""
    x = np.linspace(0.01, 3 + min_dist, 300)
    target = np.exp(-np.maximum(x - min_dist, 0))
    return optimize.curve_fit(lambda x, a, b: 1 / (1 + a * x ** (2 * b)), x, target)[0].tolist()


def _fuzzy_graph(distance: np.ndarray, nearest: np.ndarray) -> sparse.csr_array:
    """Weights that fall from 1 beyond a cell's nearest and sum to log₂ k, joined by a fuzzy or."""
    n_cells, k = distance.shape
    beyond = (distance - distance[:, :1]) / (distance[:, -1:] + 1e-12)
    log_rate = np.zeros((n_cells, 1))
    for step in 8 * 0.5 ** np.arange(16):  # bisection
        total = np.exp(-np.exp(log_rate) * beyond).sum(axis=1, keepdims=True)
        log_rate += step * np.sign(total - np.log2(k))
    weights, starts = np.exp(-np.exp(log_rate) * beyond), np.arange(0, nearest.size + 1, k)
    links = sparse.csr_array((weights.ravel(), nearest.ravel(), starts), (n_cells, n_cells))
    return links + links.T - links * links.T


def _neighbour_choices(graph: sparse.csr_array, generator: np.random.Generator) -> np.ndarray:
    """Choices × cells: each cell's neighbours, as often as their weights say, in random order."""
    totals = graph.sum(axis=1)
    marks = np.cumsum(totals) - totals * (np.arange(CHOICES)[:, None] + 0.5) / CHOICES
    return generator.permuted(graph.indices[np.searchsorted(np.cumsum(graph.data), marks)], axis=0)
