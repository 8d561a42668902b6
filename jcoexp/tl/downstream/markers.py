"""``jx.tl.cluster_markers``."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from jcoexp._adata.columns import labels
from jcoexp.devices import spans
from jcoexp.errors import InputError
from jcoexp.options import takes
from jcoexp.options.analyses import MarkerOptions
from jcoexp.tl.downstream.cell_states import cell_states, clustered_by, module_clusters
from jcoexp.tl.inputs import expression_of, some_cells
from jcoexp.tl.significance import fdr_bh


@takes(MarkerOptions)
def cluster_markers(adata: ad.AnnData, **options: Any) -> pd.DataFrame:
    """The genes that are higher in each cluster than in the other cells, by Wilcoxon's rank sum.

    Counts are scaled to the median depth and logged. Clusters that were made from these very
    values differ by construction, so their p-values rank the genes and prove nothing. The stored
    clusters are taken, unless ``use`` is passed and they were made with the other.

    Returns
    -------
    A row for each group and gene, by falling ``auc``: the chance that a cell of the group has more
    of the gene than another cell. Also ``difference`` of mean log values, the shares ``detected``
    and ``detected_elsewhere``, the one-sided ``p`` corrected for ties, and ``q`` over all genes.
    """
    settings = MarkerOptions.parse(options)
    column = settings.groupby or f"{settings.key}_cluster"
    if settings.groupby is None:
        stored = clustered_by(adata, settings.key)
        if stored is None:
            module_clusters(adata, key=settings.key, use=settings.use, layout=False)
        elif "use" in options and stored != settings.use:
            obs = cell_states(adata, settings.key, settings.use, layout=False)[0]
            return markers_of(adata, obs, column, settings)
    return markers_of(adata, adata.obs, column, settings)


def markers_of(
    adata: ad.AnnData, obs: pd.DataFrame, column: str, settings: MarkerOptions
) -> pd.DataFrame:
    """The markers of the groups in a column of ``obs``, which need not be that of ``adata``."""
    key, cells = settings.key, some_cells(adata, settings.max_cells, settings.seed)
    codes, names = labels(obs.iloc[cells], column, "groupby")
    if len(names) < 2:
        raise InputError(f"obs[{column!r}] has one group, and markers need at least two.")
    expression = expression_of(adata, key, settings.layer)

    member = sparse.csr_array((np.ones(len(cells)), (codes, np.arange(len(cells)))))
    blocks = spans(adata.n_vars, max(2**24 // len(cells), 1))
    genes = np.arange(adata.n_vars)
    parts = [_rank_sums(expression.read(cells, genes[block]), member) for block in blocks]
    columns = {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
    columns["q"] = np.array([fdr_bh(p) for p in columns["p"]])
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
