"""Clusters and a layout of the cells, from their module scores or their usages."""

import logging
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import labels
from jcoexp._adata.record import store
from jcoexp.errors import InputError
from jcoexp.options import takes
from jcoexp.options.analyses import StateOptions, Use
from jcoexp.pp.clusters import leiden, numbered, shared_neighbours
from jcoexp.tl.downstream.layout import umap
from jcoexp.tl.inputs import NOUNS, scores_of, some_cells

log = logging.getLogger("jcoexp")

UMAP_NEIGHBOURS = 15


@takes(StateOptions)
def module_clusters(adata: ad.AnnData, **options: Any) -> pd.DataFrame:
    """Cluster the cells by their module scores, and lay them out with UMAP (Song et al., 2021).

    Each module's score, or with ``use="programs"`` each program's usage, is standardised. Leiden
    works on the graph of shared nearest neighbours, and UMAP on the 15 nearest. Beyond
    ``max_cells``, both work on a sample: any other cell joins the cluster of its nearest sampled
    cell, and lies between the nearest two.

    Returns
    -------
    A row a cell: ``cluster``, numbered from 1 by falling size, ``umap1``, ``umap2``, and
    its score for each module.

    ``obs["sclm_cluster"]``, ``obsm["sclm_umap"]``
        The clusters and the layout.
    ``uns["sclm_cluster"]``
        The ``use`` that they were made with.
    """
    settings = StateOptions.parse(options)
    table = _states(adata, settings)
    clusters, places = table["cluster"].array, _places(table)
    name = f"{settings.key}_cluster"
    slots: dict[str, dict[str, Any]] = {
        "obs": {name: clusters},
        "obsm": {f"{settings.key}_umap": places},
        "uns": {name: {"use": settings.use}},
    }
    store(adata, slots, copy=False)
    return table


def _states(adata: ad.AnnData, settings: StateOptions) -> pd.DataFrame:
    from sklearn.neighbors import NearestNeighbors

    scores = scores_of(adata, settings.key, settings.use)
    if adata.n_obs <= UMAP_NEIGHBOURS:
        raise InputError(
            f"Clusters need more than {UMAP_NEIGHBOURS} cells; there are {adata.n_obs}."
        )
    if settings.center_by is not None:
        groups = labels(adata.obs, settings.center_by, "center_by").codes
        scores = scores - scores.groupby(groups).transform("mean").to_numpy()
    points = ((scores - scores.mean()) / scores.std()).fillna(0).to_numpy()

    sample = some_cells(adata, settings.max_cells, settings.seed)
    index = NearestNeighbors(n_neighbors=UMAP_NEIGHBOURS).fit(points[sample])
    cluster, places = np.empty(len(points), int), np.zeros((len(points), 2))
    cluster[sample] = leiden(shared_neighbours(points[sample]), settings.resolution, settings.seed)
    if settings.layout:
        distance, nearest = index.kneighbors()
        places[sample] = umap(points[sample], distance, nearest, settings.min_dist, settings.seed)
    if len(rest := np.delete(np.arange(len(points)), sample)):
        distance, nearest = index.kneighbors(points[rest], 2)
        first, second = sample[nearest].T
        pull = distance[:, 0] / (distance.sum(axis=1) + 1e-12) * (cluster[first] == cluster[second])
        cluster[rest] = cluster[first]
        places[rest] = places[first] + pull[:, None] * (places[second] - places[first])

    columns: dict[str, Any] = {"cluster": numbered(cluster)}
    columns |= {"umap1": places[:, 0], "umap2": places[:, 1]} if settings.layout else {}
    table = pd.DataFrame(columns | {name: scores[name].to_numpy() for name in scores})
    return table.set_axis(adata.obs_names.rename("cell"))


def _places(table: pd.DataFrame) -> np.ndarray | None:
    return table[["umap1", "umap2"]].to_numpy() if "umap1" in table else None


def clustered_by(adata: ad.AnnData, key: str) -> Use | None:
    """What the stored clusters were made from, if there are any."""
    if f"{key}_cluster" not in adata.obs:
        return None
    return adata.uns.get(f"{key}_cluster", {}).get("use", "modules")


def cell_states(adata: ad.AnnData, key: str, use: Use, *, layout: bool) -> tuple[pd.DataFrame, Any]:
    """``obs`` with the clusters, and if asked the layout: those stored, or else new ones, not stored."""
    stored = clustered_by(adata, key) == use
    if stored and (f"{key}_umap" in adata.obsm or not layout):
        return adata.obs, np.asarray(adata.obsm.get(f"{key}_umap"))
    settings = StateOptions.parse({"key": key, "use": use, "layout": layout})
    values = " ".join(NOUNS[use])
    log.info(f"Clustering the cells by their {values}s. jx.tl.module_clusters would keep them.")
    table = _states(adata, settings)
    obs = adata.obs if stored else adata.obs.assign(**{f"{key}_cluster": table["cluster"].array})
    return obs, _places(table)
