"""``jx.tl.score_modules``."""

import logging
from dataclasses import replace
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import labels
from jcoexp._adata.logged import Logged
from jcoexp._adata.record import store
from jcoexp.errors import InputError, listing
from jcoexp.get.module_table import ModuleSource, gene_lists
from jcoexp.options import takes
from jcoexp.options.new_data import ScoreOptions

log = logging.getLogger("jcoexp")

LOW_COVERAGE = 0.5


@takes(ScoreOptions)
def score_modules(
    adata: ad.AnnData, modules: ModuleSource | None = None, **options: Any
) -> pd.DataFrame:
    """Score every cell, or bulk sample, for every module.

    A score is the mean of the module's genes, each standardised over all cells, so differences
    between datasets stay in it. Counts are first divided by depth, and are not logged: the mean
    of a logarithm falls with depth, so shallow samples would seem to differ. Logged or scaled
    values from which no counts can be had are used as they are.

    Parameters
    ----------
    adata
        The data to score. It may hold only some of the modules' genes.
    modules
        Another fitted AnnData, or a mapping from names to genes. By default the fit in ``adata``.
    **options
        The fields of `jcoexp.options.new_data.ScoreOptions`.

    Returns
    -------
    The coverage, a row a module: its ``genes``, those ``found`` here and varying, and their share.

    ``obsm["sclm_scores"]``
        A DataFrame, cells × modules. A module with no gene here is NaN.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.planted_modules(n_cells=50, n_genes=40)
    >>> jx.tl.score_modules(adata, {"mine": ["gene1", "gene2", "gene3", "absent"]})
          genes  found  coverage
    mine      4      3      0.75
    >>> adata.obsm["sclm_scores"].shape
    (150, 1)
    """
    settings = ScoreOptions.parse(options)
    key, center_by = settings.key, settings.center_by
    lists = gene_lists(adata if modules is None else modules, key)
    fit = adata.uns[key]["settings"] if modules is None else {}
    factors = settings.size_factor_key or fit.get("size_factor_key")
    groups = None if center_by is None else labels(adata.obs, center_by, "center_by").codes
    expression = Logged.from_adata(adata, settings.layer or fit.get("layer"), factors)
    scores, coverage = module_scores(adata, lists, replace(expression, logarithm=False))
    if groups is not None:
        scores -= scores.groupby(groups).transform("mean").to_numpy()
    store(adata, {"obsm": {f"{key}_scores": scores}}, copy=False)
    return coverage


def module_scores(
    adata: ad.AnnData,
    lists: dict[str, list[str]],
    expression: Logged,
    loadings: pd.DataFrame | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Cells × modules, and the modules' coverage. ``loadings``, genes × modules, weight the mean."""
    genes, member = membership(adata, lists)

    mean, spread = expression.moments(genes)
    member = member * (spread > 0)[:, None]
    coverage = coverage_of(lists, member)
    if loadings is not None:
        member = member * loadings.loc[adata.var_names[genes], list(lists)].to_numpy()
    totals = np.abs(member).sum(axis=0)
    weights = member / np.where(spread > 0, spread, 1)[:, None] / np.where(totals > 0, totals, 1)
    blocks = [expression.read(cells, genes) @ weights for cells in expression.spans]
    scores = pd.DataFrame(np.vstack(blocks) - mean @ weights, adata.obs_names, list(lists))
    scores.loc[:, coverage["found"] == 0] = np.nan
    return scores, coverage


def membership(adata: ad.AnnData, lists: dict[str, list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the listed genes that ``adata`` has, and a mask of those × modules."""
    member = np.zeros((adata.n_vars, len(lists)), bool)
    for column, genes in zip(member.T, lists.values(), strict=True):
        column[:] = adata.var_names.isin(genes)
    if lists and not member.any():
        wanted = [gene for genes in lists.values() for gene in genes]
        raise InputError(
            f"adata has none of the modules' genes. They are named like {listing(wanted[:3])}, and "
            f"its own like {listing(adata.var_names[:3])}. Set adata.var_names to the same kind."
        )
    present = np.flatnonzero(member.any(axis=1))
    return present, member[present]


def coverage_of(lists: dict[str, list[str]], member: np.ndarray) -> pd.DataFrame:
    """How many of each module's genes are usable, with a warning if that is few."""
    sizes = np.array([len(genes) for genes in lists.values()], int)
    table = pd.DataFrame({"genes": sizes, "found": member.sum(axis=0)}, list(lists))
    table["coverage"] = table["found"] / np.maximum(sizes, 1)
    if len(thin := table.index[table["coverage"] < LOW_COVERAGE]):
        log.warning(f"Fewer than half of the genes of {listing(thin)} are in these data.")
    return table
