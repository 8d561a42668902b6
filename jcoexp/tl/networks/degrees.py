"""Genes ranked by their degree in the cells' networks."""

import logging
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp import get
from jcoexp._adata.columns import Labels, labels
from jcoexp.devices import spans
from jcoexp.errors import InputError
from jcoexp.options import takes
from jcoexp.options.analyses import DegreeOptions

log = logging.getLogger("jcoexp")

VALUES_A_BLOCK = 2**22
VARIABLE, HUBS = ["variance"], ["median", "mean"]
"""The columns by which each kind of gene is ranked."""


@takes(DegreeOptions)
def variable_degree(adata: ad.AnnData, **options: Any) -> pd.DataFrame:
    """The genes whose number of edges varies most among the cells of each group.

    Yu and Luo (2021, section 4.1) take these for rewired, and ``groupby="cell_type"`` gives their
    lists. Noise and trends of the means make degrees vary too, so the networks are fitted again
    to a control: cells shuffled within types, with each gene's means kept in their places.

    Returns
    -------
    A row for each group and gene: ``group``, ``rank``, ``gene``, and the ``variance``, ``mean``
    and ``median`` of the degree. A gene whose degree is constant in a group is not listed there.
    ``shuffled`` is the gene's variance in the control, and ``shuffled_max`` the largest of any
    gene in the group. ``control`` says what was shuffled, or why nothing could be.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.paper_tissue(n_cells=200, n_genes=20)
    >>> jx.tl.cssn(adata, method="paper")
    >>> jx.tl.variable_degree(adata, n_genes=3)["rank"].tolist()
    [1, 2, 3]
    """
    return _ranked(adata, DegreeOptions.parse(options), VARIABLE, "cells")


@takes(DegreeOptions)
def hubs(adata: ad.AnnData, **options: Any) -> pd.DataFrame:
    """The genes with the largest median number of edges in each group; the mean breaks ties.

    In the control each gene is shuffled on its own within small patches of one type, which keeps
    its means in space and leaves no co-expression. ``shuffled`` is the mean degree there.

    Returns
    -------
    The columns of `variable_degree`. A gene with no edge in a group is not listed there.
    """
    return _ranked(adata, DegreeOptions.parse(options), HUBS, "genes")


def groups_of(obs: pd.DataFrame, groupby: str | None) -> Labels:
    """The labels in a column of ``obs``, or one group of all cells."""
    if groupby is None:
        return Labels(np.zeros(len(obs), np.int32), ["all"])
    return labels(obs, groupby, "groupby")


def _ranked(adata: ad.AnnData, settings: DegreeOptions, by: list[str], usual: str) -> pd.DataFrame:
    """The ranking, beside the values of the control, which by default is the ``usual`` one."""
    networks = get.networks(adata, settings.key, threshold=settings.threshold)
    groups = groups_of(adata.obs, settings.groupby)
    tables = summaries(networks.degree(), groups)
    if settings.control == "none":
        return ranking(tables, by, settings)
    from jcoexp.tl.networks.shuffled import CONTROLS, shuffled_degree  # loads the estimator

    control = usual if settings.control == "auto" else settings.control
    try:
        degree = shuffled_degree(adata, control, networks.threshold, settings)
    except InputError as error:
        log.warning(f"The ranking has no shuffled control. {error}")
        for table in tables.values():
            table[["shuffled", "shuffled_max", "control"]] = np.nan, np.nan, f"none: {error}"
    else:
        for name, null in summaries(degree, groups).items():
            tables[name] = tables[name].assign(
                shuffled=null[by[-1]], shuffled_max=null[by[-1]].max(), control=CONTROLS[control]
            )
    return ranking(tables, by, settings)


def summaries(degree: pd.DataFrame, groups: Labels) -> dict[str, pd.DataFrame]:
    """Each group's table of the genes' ``variance``, ``mean`` and ``median`` of degree."""
    return {
        name: _summary(degree.to_numpy(), np.flatnonzero(groups.codes == number), degree.columns)
        for number, name in enumerate(groups.names)
    }


def ranking(
    tables: dict[str, pd.DataFrame], by: list[str], settings: DegreeOptions
) -> pd.DataFrame:
    """The first genes of each of the `summaries`, in falling order of some columns."""
    first = {}
    for name, table in tables.items():
        table = table[table[by[-1]] > 0].sort_values(by, ascending=False, kind="stable")
        first[name] = table.set_axis(np.arange(len(table)) + 1).head(settings.n_genes)
    ranked = pd.concat(first, names=["group", "rank"]).reset_index()
    ranked.attrs["key"] = settings.key  # tells `enrich` which genes are its background
    return ranked


def _summary(degree: np.ndarray, cells: np.ndarray, genes: pd.Index) -> pd.DataFrame:
    """Moments over some cells, a few genes at a time: they are taken in four times the bytes."""
    moments = np.empty((3, len(genes)))
    for span in spans(len(genes), max(VALUES_A_BLOCK // len(cells), 1)):
        block = np.ascontiguousarray(degree[cells, span].T)
        variance = block.var(axis=1, ddof=min(len(cells) - 1, 1))
        moments[:, span] = variance, block.mean(axis=1), np.median(block, axis=1)
    return pd.DataFrame(
        {"gene": genes, **dict(zip(["variance", "mean", "median"], moments, strict=True))}
    )
