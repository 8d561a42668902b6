"""``jx.pp.cluster``: cell types for data that have none."""

import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from jcoexp._adata.genes import choose_genes
from jcoexp._adata.logged import Logged
from jcoexp.devices import spans
from jcoexp.errors import InputError, require_extra
from jcoexp.options import ClusterOptions, DataOptions, takes
from jcoexp.pairs.squares import leading_axes

log = logging.getLogger("jcoexp")

N_GENES, N_COMPONENTS, N_NEIGHBOURS = 2000, 30, 20
MAX_EXACT = 200_000
LARGEST_SCORE = 10
"""Standardised values are cut here, so that no component describes a single cell."""
WEAKEST_LINK = 1 / 15
"""The weight of a link between neighbourhoods that barely overlap, so that no cell is cut off."""


@takes(ClusterOptions)
def cluster(adata: ad.AnnData, **options: Any) -> None:
    """Put Leiden clusters in ``obs[cell_type_key]``, numbered from 1 by falling size.

    Counts are scaled to the median depth and logged. The 2,000 most variable genes are
    standardised and reduced to 30 principal components. Cells are joined to their 20 nearest
    with the Jaccard overlap of their neighbourhoods as the weight, and Leiden maximises the
    modularity of that graph. A column that exists is never replaced.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.modular_tissue(n_cells=200, n_genes=20)
    >>> jx.pp.cluster(adata, cell_type_key="leiden")
    >>> adata.obs["leiden"].cat.categories[0]
    '1'
    """
    settings = ClusterOptions.parse(options)
    if settings.cell_type_key in adata.obs:
        raise InputError(
            f"obs[{settings.cell_type_key!r}] exists, and clusters would replace it. Pass "
            "cell_type_key='leiden' to keep both."
        )
    logged, everyone = Logged.from_adata(adata, settings.layer, None), np.zeros(adata.n_obs, int)
    genes = choose_genes(adata, logged.values, DataOptions(n_top_genes=N_GENES), everyone)
    graph = shared_neighbours(components(logged, genes))
    found = leiden(graph, settings.resolution, settings.seed)
    adata.obs[settings.cell_type_key], sizes = numbered(found), np.bincount(found)
    log.info(
        f"Made {len(sizes)} Leiden clusters of {sizes.min():,} to {sizes.max():,} cells in "
        f"obs[{settings.cell_type_key!r}]."
    )


def components(logged: Logged, genes: np.ndarray) -> np.ndarray:
    """Principal components of the standardised genes, from a block of cells at a time."""
    mean, spread = (each.astype(np.float32) for each in logged.moments(genes))
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-6 * np.abs(mean))

    def standard(rows: slice) -> np.ndarray:
        block = (logged.read(rows, genes, np.float32) - mean) * scale
        return block.clip(-LARGEST_SCORE, LARGEST_SCORE, out=block)

    scatter = sum(block.T @ block for block in map(standard, logged.spans))
    axes = leading_axes(np.asarray(scatter), N_COMPONENTS)[1]
    return np.vstack([standard(rows) @ axes for rows in logged.spans])


def shared_neighbours(points: np.ndarray) -> sparse.coo_array:
    """Each link between a cell and one of its nearest, once, weighted by their Jaccard overlap."""
    n_cells, k = len(points), min(N_NEIGHBOURS, len(points))
    nearest = _nearest(points, k)
    overlap = np.empty(nearest.shape)
    for rows in spans(n_cells, 4096):
        both = np.dstack(np.broadcast_arrays(nearest[rows, None], nearest[nearest[rows]]))
        overlap[rows] = (np.diff(np.sort(both)) == 0).sum(axis=2)
    jaccard = np.maximum(overlap / (2 * k - overlap), WEAKEST_LINK)
    starts = np.arange(0, nearest.size + 1, k)
    links = sparse.csr_array((jaccard.ravel(), nearest.ravel(), starts), (n_cells, n_cells))
    return sparse.coo_array(sparse.triu(links.maximum(links.T), 1))


def _nearest(points: np.ndarray, k: int) -> np.ndarray:
    """Exact neighbours while they are quick, and those of nearest-neighbour descent beyond."""
    if len(points) > MAX_EXACT:
        purpose = f"Clustering over {MAX_EXACT:,} cells"
        descent = require_extra("pynndescent", "large", purpose).NNDescent
        return descent(points, n_neighbors=k, random_state=0).neighbor_graph[0]
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=k).fit(points).kneighbors(points, return_distance=False)


@contextmanager
def seeded_igraph(seed: int) -> Iterator[Any]:
    """igraph, whose one random generator is put back afterwards."""
    import igraph  # slow to load

    igraph.set_random_number_generator(random.Random(seed))
    try:
        yield igraph
    finally:
        igraph.set_random_number_generator(random)


def leiden(graph: sparse.coo_array, resolution: float, seed: int) -> np.ndarray:
    """Each cell's community, numbered from 0."""
    ends = np.column_stack(graph.coords).astype(np.intp)
    with seeded_igraph(seed) as igraph:
        # igraph's own conversion of an array is deprecated.
        network = igraph.Graph(graph.shape[0], ends.data)
        found = network.community_leiden("modularity", graph.data, resolution=resolution)
    return np.array(found.membership)


def numbered(clusters: np.ndarray) -> pd.Categorical:
    """Clusters named from 1, by falling size."""
    rank = np.argsort(np.argsort(-np.bincount(clusters), kind="stable"))
    return pd.Categorical.from_codes(rank[clusters], [str(k + 1) for k in range(len(rank))])
