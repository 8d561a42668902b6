"""Cells described by their module scores: clusters, their markers, and groups compared."""

import logging
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from jcoexp.devices import spans
from jcoexp.errors import InputError
from jcoexp.io.columns import labels, require_key
from jcoexp.io.record import store
from jcoexp.options import takes
from jcoexp.options.analyses import (
    MarkerOptions,
    ScoreComparisonOptions,
    StateOptions,
)
from jcoexp.pp.clusters import leiden, seeded_graph, shared_neighbours
from jcoexp.tl.inputs import batch_column, expression_of, scores_of, some_cells

log = logging.getLogger("jcoexp")

UMAP_NEIGHBOURS, UMAP_EPOCHS = 15, 120
UMAP_START = 10
"""The half-width of the first layout, which is that of the leading principal components."""


@takes(StateOptions)
def module_clusters(adata: ad.AnnData, **options: Any) -> pd.DataFrame:
    """Cluster the cells by their module scores, and lay them out with UMAP (Song et al., 2021).

    Each module's score is standardised. Leiden works on the graph of shared nearest neighbours,
    and UMAP on the 15 nearest. Beyond ``max_cells``, both work on a sample: any other cell joins
    the cluster of its nearest sampled cell, and lies between the nearest two.

    Returns
    -------
    A row a cell: ``cluster``, numbered from 1 by falling size, ``umap1``, ``umap2``, and
    its score for each module.

    ``obs["sclm_cluster"]``, ``obsm["sclm_umap"]``
        The clusters and the layout.
    """
    from sklearn.neighbors import NearestNeighbors

    settings = StateOptions.parse(options)
    scores = scores_of(adata, settings.key)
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
    cluster, places = np.empty(len(points), int), np.empty((len(points), 2))
    cluster[sample] = leiden(shared_neighbours(points[sample]), settings.resolution, settings.seed)
    distance, nearest = index.kneighbors()
    places[sample] = _umap(points[sample], distance, nearest, settings)
    if len(rest := np.delete(np.arange(len(points)), sample)):
        distance, nearest = index.kneighbors(points[rest], 2)
        first, second = sample[nearest].T
        pull = distance[:, 0] / (distance.sum(axis=1) + 1e-12) * (cluster[first] == cluster[second])
        cluster[rest] = cluster[first]
        places[rest] = places[first] + pull[:, None] * (places[second] - places[first])

    rank = np.argsort(np.argsort(-np.bincount(cluster), kind="stable"))
    named = pd.Categorical.from_codes(rank[cluster], [str(k + 1) for k in range(len(rank))])
    slots = {"obs": {f"{settings.key}_cluster": named}, "obsm": {f"{settings.key}_umap": places}}
    store(adata, slots, copy=False)
    columns = {"cluster": named, "umap1": places[:, 0], "umap2": places[:, 1]}
    table = pd.DataFrame(columns | {name: scores[name].to_numpy() for name in scores})
    return table.set_axis(adata.obs_names.rename("cell"))


def cluster_column(adata: ad.AnnData, key: str) -> str:
    """The obs column of module clusters, which are made with the defaults if there are none."""
    if f"{key}_cluster" not in adata.obs or f"{key}_umap" not in adata.obsm:
        log.info("Clustering the cells by their module scores.")
        module_clusters(adata, key=key)
    return f"{key}_cluster"


def _umap(
    points: np.ndarray, distance: np.ndarray, nearest: np.ndarray, settings: StateOptions
) -> np.ndarray:
    """igraph's UMAP, which unlike umap-learn's has nothing to compile first."""
    links = np.arange(len(points)).repeat(nearest.shape[1]), nearest.ravel()
    start = np.random.default_rng(settings.seed).normal(0, 0.01, (len(points), 2))
    leading = points @ np.linalg.eigh(points.T @ points)[1][:, ::-1][:, :2]
    start[:, : leading.shape[1]] += UMAP_START * leading / (np.abs(leading).max() + 1e-12)
    with seeded_graph(len(points), links, settings.seed, directed=True) as graph:
        layout = graph.layout_umap(
            distance.ravel(), seed=start.tolist(), min_dist=settings.min_dist, epochs=UMAP_EPOCHS
        )
    return np.array(layout.coords)


@takes(MarkerOptions)
def cluster_markers(adata: ad.AnnData, **options: Any) -> pd.DataFrame:
    """The genes that are higher in each cluster than in the other cells, by Wilcoxon's rank sum.

    Counts are scaled to the median depth and logged. Clusters that were made from these very
    values differ by construction, so their p-values rank the genes and prove nothing.

    Returns
    -------
    A row for each group and gene, by falling ``auc``: the chance that a cell of the group has more
    of the gene than another cell. Also ``difference`` of mean log values, the shares ``detected``
    and ``detected_elsewhere``, the one-sided ``p`` corrected for ties, and ``q`` over all genes.
    """
    from scipy import stats

    settings = MarkerOptions.parse(options)
    key, cells = settings.key, some_cells(adata, settings.max_cells, settings.seed)
    column = settings.groupby or cluster_column(adata, key)
    codes, names = labels(adata.obs.iloc[cells], column, "groupby")
    if len(names) < 2:
        raise InputError(f"obs[{column!r}] has one group, and markers need at least two.")
    expression = expression_of(adata, key, settings.layer)

    member = sparse.csr_array((np.ones(len(cells)), (codes, np.arange(len(cells)))))
    blocks = spans(adata.n_vars, max(2**24 // len(cells), 1))
    genes = np.arange(adata.n_vars)
    parts = [_rank_sums(expression.read(cells, genes[block]), member) for block in blocks]
    columns = {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
    columns["q"] = stats.false_discovery_control(columns["p"], axis=1)
    tables = {}
    for row, name in enumerate(names):
        table = pd.DataFrame({"gene": adata.var_names} | {k: v[row] for k, v in columns.items()})
        table = table[table["auc"] > 0.5].nlargest(settings.n_genes, "auc")
        tables[name] = table.set_axis(np.arange(len(table)) + 1)
    markers = pd.concat(tables, names=["group", "rank"]).reset_index()
    markers.attrs["background"] = "measured"  # tells `enrich` that any gene could have been listed
    return markers


def _rank_sums(values: np.ndarray, member: sparse.csr_array) -> dict[str, np.ndarray]:
    """Groups × genes statistics of each group against the rest, from one ranking of each gene.

    With ties, the sum of n of N ranks has variance n (N − n) s² / N, where s² is theirs.
    """
    from scipy import stats

    total, inside = len(values), member.sum(axis=1)[:, None]
    outside, ranks = total - inside, stats.rankdata(values.T.copy(), axis=1).T
    excess = member @ ranks - inside * (total + 1) / 2
    spread = np.sqrt(inside * outside * ranks.var(axis=0, ddof=1) / total)
    z = np.divide(excess, spread, out=np.full_like(excess, -np.inf), where=spread > 0)
    sums, detected = member @ values, member @ (values > 0)
    return {
        "auc": 0.5 + excess / (inside * outside),
        "difference": sums / inside - (sums.sum(axis=0) - sums) / outside,
        "detected": detected / inside,
        "detected_elsewhere": (detected.sum(axis=0) - detected) / outside,
        "p": stats.norm.sf(z),
    }


@takes(ScoreComparisonOptions)
def compare_scores(adata: ad.AnnData, **options: Any) -> pd.DataFrame:
    """Compare each module's score between groups of cells.

    Cells of one sample are not independent, so where there are several samples, the test is on
    their mean scores: a paired t-test if two or more hold both groups, and else Welch's. With
    fewer than two samples on a side there are effects and no p-values. In a single sample, or
    with ``per_cell``, the test is Mann and Whitney's on the cells.

    Returns
    -------
    A row for each group and module: ``group``, ``reference``, ``module``, the cells' ``mean`` and
    ``reference_mean``, their ``difference``, the ``auc`` that tells the cells apart, the ``test``,
    its replicates ``n`` and ``n_reference``, the two-sided ``p``, and ``q`` over the modules.
    """
    from scipy import stats

    settings = ScoreComparisonOptions.parse(options)
    scores, reference = scores_of(adata, settings.key), settings.reference
    codes, names = labels(adata.obs, settings.groupby, "groupby")
    if len(names) < 2:
        raise InputError(
            f"obs[{settings.groupby!r}] has one group, so there is nothing to compare."
        )
    if reference is not None:
        require_key(names, reference, "reference", f"obs[{settings.groupby!r}]")
    column = None if settings.per_cell else settings.sample_key or batch_column(adata, settings.key)
    samples = None if column is None else labels(adata.obs, column, "sample_key").codes

    tables = []
    for number, name in enumerate(names):
        if name == reference:
            continue
        sides = codes == number, codes == names.index(reference) if reference else codes != number
        here, there = (scores[side] for side in sides)
        ranks = stats.mannwhitneyu(here.to_numpy(), there.to_numpy(), method="asymptotic")
        test = "Mann-Whitney on cells", len(here), len(there), ranks.pvalue
        if samples is not None:
            test = _on_samples(*(scores[side].groupby(samples[side]).mean() for side in sides))
        table = {"group": name, "reference": reference or "rest", "module": scores.columns}
        table |= {"mean": here.mean().to_numpy(), "reference_mean": there.mean().to_numpy()}
        table["difference"] = table["mean"] - table["reference_mean"]
        table["auc"] = ranks.statistic / (len(here) * len(there))
        table |= dict(zip(["test", "n", "n_reference", "p"], test, strict=True))
        tables.append(pd.DataFrame(table).assign(q=adjusted(test[-1])))
    result = pd.concat(tables, ignore_index=True)
    if (result["test"] == "none").any():
        log.warning(
            f"A group lies in one sample of obs[{column!r}], so it has effects and no p-values: "
            "its cells cannot tell the group from the sample."
        )
    return result


def _on_samples(here: pd.DataFrame, there: pd.DataFrame) -> tuple[str, int, int, np.ndarray]:
    """A test of the samples' means, with its name and the samples on each side."""
    from scipy import stats

    both = here.index.intersection(there.index)
    if len(both) >= 2:
        paired = stats.ttest_rel(here.loc[both].to_numpy(), there.loc[both].to_numpy())
        return "paired t on samples", len(both), len(both), paired.pvalue
    here, there = here.drop(both), there.drop(both)
    if min(len(here), len(there)) < 2:
        return "none", len(here), len(there), np.full(here.shape[1], np.nan)
    welch = stats.ttest_ind(here.to_numpy(), there.to_numpy(), equal_var=False)
    return "Welch t on samples", len(here), len(there), welch.pvalue


def adjusted(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's q of the p-values that there are."""
    from scipy import stats

    q, known = np.full(len(p), np.nan), ~np.isnan(p)
    q[known] = stats.false_discovery_control(p[known])
    return q
