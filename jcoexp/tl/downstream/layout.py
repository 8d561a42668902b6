"""igraph's UMAP (McInnes, Healy and Melville, 2018), which has nothing to compile first."""

import numpy as np

from jcoexp.pairs.squares import leading_axes
from jcoexp.pp.clusters import seeded_igraph

N_EPOCHS, START = 200, 10
"""The second is the half-width of the first layout."""


def umap(
    points: np.ndarray, distance: np.ndarray, nearest: np.ndarray, min_dist: float, seed: int
) -> np.ndarray:
    """Cells × 2 places. ``points`` are centred, and start at their principal components.

    ``distance`` and ``nearest`` describe each one's nearest others.
    """
    links = np.column_stack([np.arange(len(points)).repeat(nearest.shape[1]), nearest.ravel()])
    start = np.random.default_rng(seed).normal(0, 0.01, (len(points), 2))
    leading = points @ leading_axes(points.T @ points, 2)[1]
    start[:, : leading.shape[1]] += START * leading / (np.abs(leading).max() + 1e-12)
    with seeded_igraph(seed) as igraph:
        graph = igraph.Graph(len(points), links.astype(np.intp).data, directed=True)
        layout = graph.layout_umap(
            distance.ravel(), seed=start.tolist(), min_dist=min_dist, epochs=N_EPOCHS
        )
    return np.array(layout.coords)
