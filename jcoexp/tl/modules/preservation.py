"""``jx.tl.module_preservation``."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import linalg

from jcoexp._adata.columns import name_fractions
from jcoexp._adata.logged import Logged
from jcoexp._adata.samples import read_samples
from jcoexp.get.module_table import ModuleSource
from jcoexp.options import takes
from jcoexp.options.new_data import PreservationOptions
from jcoexp.tl.inputs import lists_of, some_cells
from jcoexp.tl.modules.scores import coverage_of, membership
from jcoexp.tl.significance import fdr_bh

MAX_OTHERS = 2000
"""The genes in no module that random sets are drawn from, beside those in one."""
STRATUM = 50
"""A gene is replaced by one of about this many that are nearest to it in mean expression."""
MIN_GENES = 3


@takes(PreservationOptions)
def module_preservation(adata: ad.AnnData, modules: ModuleSource, **options: Any) -> pd.DataFrame:
    """Test whether the genes of each module still vary together in other data.

    A module's coherence is the mean correlation of its pairs of genes, on a log scale, within
    datasets and apart from depth. Its null distribution comes from permuting the genes' names
    among genes of like mean expression. Test data that the modules were not found in.

    Genes that stand still while strong modules move the total count correlate a little too, so
    read the coherence beside q, or give size factors.

    Parameters
    ----------
    adata
        The new cells, or bulk samples: counts or logged values, of any of the modules' genes.
    modules
        A fitted AnnData, or a mapping from names to genes.
    **options
        The fields of `jcoexp.options.new_data.PreservationOptions`.

    Returns
    -------
    A row a module: its ``genes``, those ``found`` here and their share; its ``coherence`` and that
    ``expected``; ``z``; and the one-sided ``p`` and its Benjamini-Hochberg ``q``. A module with
    fewer than three genes here is not tested, nor is one that leaves none to compare it with.
    The least p comes first, and z orders the modules that no permutation reached.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.planted_modules(n_cells=100, n_genes=100, n_modules=2, strength=0.6)
    >>> truth = adata.var["true_module"]
    >>> sets = {"real": truth.index[truth == 0], "chance": truth.index[:20]}
    >>> (jx.tl.module_preservation(adata, sets)["q"] < 0.05).tolist()
    [True, False]
    """
    settings = PreservationOptions.parse(options)
    lists, batch = (
        lists_of(modules, settings.key, settings.use),
        read_samples(adata, settings.batch_key, "batch_key").codes,
    )
    expression = Logged.from_adata(adata, settings.layer, settings.size_factor_key)
    listed, member = membership(adata, lists)
    priority = name_fractions(adata.var_names, settings.seed)
    others = np.setdiff1d(np.arange(adata.n_vars), listed)
    genes = np.union1d(listed, others[np.argsort(priority[others])[:MAX_OTHERS]])
    cells = np.sort(some_cells(adata, settings.max_cells, settings.seed))

    values = expression.read(cells, genes)
    varying = np.flatnonzero(np.ptp(values, axis=0) > 0)
    order = varying[np.lexsort((priority[genes[varying]], values.mean(axis=0)[varying].round(9)))]
    depth = None if expression.depth is None else expression.depth[cells]
    correlation = pooled_correlation(values[:, order], batch[cells], depth)
    inside = np.zeros((len(genes), len(lists)), bool)
    inside[np.searchsorted(genes, listed)] = member

    table, shuffles = coverage_of(lists, inside[order]), _shuffles(len(order), settings)
    rows = [_test(correlation, np.flatnonzero(column), shuffles) for column in inside[order].T]
    table[["coherence", "expected", "z", "p"]] = np.reshape(rows, (len(lists), 4))
    table = table.assign(q=fdr_bh(table["p"])).rename_axis("module")
    return table.sort_values(["p", "z"], ascending=[True, False])


def pooled_correlation(
    values: np.ndarray, batch: np.ndarray, depth: np.ndarray | None
) -> np.ndarray:
    """Pooled over datasets, after each one's mean and trend with depth are removed."""
    for each in np.unique(batch):
        rows = batch == each
        level = np.zeros(rows.sum()) if depth is None else np.log(depth[rows])
        basis = linalg.orth(np.vander(level - level.mean(), 3))
        values[rows] -= basis @ (basis.T @ values[rows])
    values /= np.maximum(np.linalg.norm(values, axis=0), 1e-6)
    correlation = values.T @ values
    np.fill_diagonal(correlation, 0)
    return correlation


def _shuffles(n_genes: int, settings: PreservationOptions) -> np.ndarray:
    """Permutations × genes, each of which keeps every gene in its stratum of neighbours."""
    strata = np.arange(n_genes) * max(n_genes // STRATUM, 1) // max(n_genes, 1)
    noise = np.random.default_rng(settings.seed).random((settings.n_permutations, n_genes))
    return np.argsort(strata + noise, axis=1)


def _test(correlation: np.ndarray, genes: np.ndarray, shuffles: np.ndarray) -> list[float]:
    """The coherence, its mean under the null, z and p."""
    if not MIN_GENES <= len(genes) < len(correlation):
        return [np.nan] * 4
    sets = np.vstack([genes, np.sort(shuffles[:, genes], axis=1)])
    totals = np.array([correlation[np.ix_(each, each)].sum() for each in sets])
    observed, null = np.split(totals / (len(genes) * (len(genes) - 1)), [1])
    z = (observed[0] - null.mean()) / null.std() if np.ptp(null) else np.nan
    return [observed[0], null.mean(), z, (1 + (null >= observed).sum()) / len(sets)]
