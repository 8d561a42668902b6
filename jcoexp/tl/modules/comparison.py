"""Modules compared between fits: those specific to one, and the programs common to all."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import labels
from jcoexp.errors import InputError, listing
from jcoexp.options import takes
from jcoexp.options.analyses import ModuleComparisonOptions, Use
from jcoexp.tl.inputs import batch_column, expression_of, lists_of, opened, setting, some_cells
from jcoexp.tl.modules.preservation import module_preservation

log = logging.getLogger("jcoexp")

ALPHA = 0.05
MAX_CELLS = 10_000
"""A correlation over this many cells has a standard error of at most 0.01."""


@takes(ModuleComparisonOptions)
def compare_modules(adata: ad.AnnData, **options: Any) -> pd.DataFrame:
    """Compare the modules of several fits, on the genes that all have (Song et al., 2021).

    The correlation of two modules is that of their scores within datasets, taken in the cells of
    each one's fit; the smaller counts. A module is *specific* if its genes do not vary together in
    any other fit's cells, whether or not a module was cut there. They do if `module_preservation`
    gives q < 0.05 and at least ``min_coherence`` of the coherence at home, or if a module there
    correlates with it by more than ``min_correlation``. One that cannot be tested is not specific.

    A gene's weight w in a module is its correlation with the module's score, or 0 if that is
    negative. The weighted Jaccard similarity of two modules is Σ min(w, w′) / Σ max(w, w′). A
    *program* is a branch of the average-linkage dendrogram, cut at ``min_jaccard``, that has
    modules of two or more fits. It is *common* if it has some of every fit.

    With ``use="programs"``, the lists of genes of each fit's programs take the place of its
    modules, and the branches are named B1, B2, … to tell them from those.

    Returns
    -------
    A row for each fit and module: ``fit``, ``module``, ``n_genes``, ``specific``, the ``nearest``
    module of another fit with its ``correlation`` and ``jaccard``; its ``coherence`` above that
    of random genes, with ``coherence_elsewhere`` and ``q_elsewhere`` in the other data that show it
    most; the ``program``, ``common``,
    and ``program_genes``, which all fits in the program share. Then come both square matrices,
    in columns named like ``correlation: ctrl M1`` and ``jaccard: ctrl M1``.
    """
    settings = ModuleComparisonOptions.parse(options)
    fits = _fits(adata, settings)
    genes, member = _membership(fits, settings.key, settings.use)
    table = member.columns.to_frame(index=False).assign(n_genes=member.sum().to_numpy())
    home = table["fit"].to_numpy()

    weights, seen = np.zeros(member.shape), np.zeros((len(table), len(table)))
    for name in dict.fromkeys(home):
        with_genes, between = _correlations(fits[name], genes, member.to_numpy(), settings.key)
        own = home == name
        weights[:, own] = (with_genes.clip(0) * member.to_numpy())[:, own]
        seen[own] = between[own]
    correlation, jaccard = np.minimum(seen, seen.T), weighted_jaccard(weights.T)

    names = (table["fit"] + " " + table["module"]).to_numpy()
    abroad = np.where(home[:, None] != home, correlation, -np.inf)
    pair, alone = (np.arange(len(table)), abroad.argmax(axis=1)), len(set(home)) == 1
    coherence = _coherence(fits, member, settings)
    shown = (coherence["q_elsewhere"] < ALPHA) & (
        coherence["coherence_elsewhere"] >= settings.min_coherence * coherence["coherence"]
    )
    table["specific"] = (abroad[pair] <= settings.min_correlation) & ~shown
    table["specific"] &= coherence["q_elsewhere"].notna()
    nearest = {
        "nearest": names[pair[1]],
        "correlation": correlation[pair],
        "jaccard": jaccard[pair],
    }
    table = table.assign(**(dict.fromkeys(nearest, np.nan) if alone else nearest))
    squares = [
        pd.DataFrame(values, columns=f"{measure}: " + names)
        for measure, values in {"correlation": correlation, "jaccard": jaccard}.items()
    ]
    programs = _programs(member, jaccard, settings, len(fits))
    return pd.concat([table, coherence, programs, *squares], axis=1)


def weighted_jaccard(weights: np.ndarray) -> np.ndarray:
    """Σ min / Σ max for each two rows of non-negative weights."""
    shared = np.array([np.minimum(row, weights).sum(axis=1) for row in weights])
    totals = weights.sum(axis=1)
    return shared / np.maximum(totals[:, None] + totals - shared, 1e-12)


def dendrogram(jaccard: np.ndarray) -> np.ndarray:
    """SciPy's average linkage on 1 − similarity."""
    from scipy.cluster import hierarchy

    return hierarchy.linkage((1 - jaccard[np.triu_indices(len(jaccard), 1)]).clip(0), "average")


def _fits(adata: ad.AnnData, settings: ModuleComparisonOptions) -> dict[str, ad.AnnData]:
    others = settings.others
    if isinstance(others, Mapping):
        named = [(str(name), fit) for name, fit in others.items()]
    else:
        listed = others if isinstance(others, list | tuple) else [others]
        named = [
            (Path(fit).stem if isinstance(fit, str | os.PathLike) else f"other{number}", fit)
            for number, fit in enumerate(listed, 1)
        ]
    names = [settings.label, *(name for name, _ in named)]
    if len(set(names)) < max(len(names), 2):
        raise InputError(
            f"The results are called {listing(names)}, and need two or more distinct names. Pass "
            "others= as a mapping from a name to each."
        )
    return {settings.label: adata} | {name: opened(fit) for name, fit in named}


def _membership(fits: dict[str, ad.AnnData], key: str, use: Use) -> tuple[pd.Index, pd.DataFrame]:
    """The genes of any module that all fits measured, and a mask of those × modules."""
    lists = {
        (name, module): genes
        for name, fit in fits.items()
        for module, genes in lists_of(fit, key, use).items()
    }
    if len(lists) < 2:
        raise InputError(f"The results have {len(lists)} modules in all; a comparison needs two.")
    genes = pd.Index(sorted({gene for each in lists.values() for gene in each}))
    genes = genes[np.all([genes.isin(fit.var_names) for fit in fits.values()], axis=0)]
    member = pd.DataFrame({name: genes.isin(each) for name, each in lists.items()}, genes)
    absent = member.columns[~member.any()]
    problem = f"No gene of {listing(map(' '.join, absent))} is in every result"
    if len(lists) - len(absent) < 2:
        examples = "; ".join(f"{k!r} has {listing(v.var_names[:3])}" for k, v in fits.items())
        raise InputError(f"{problem} ({examples}). Use one kind of gene name in all of them.")
    if len(absent):
        log.warning(f"{problem}, so they are not compared.")
    member = member.drop(columns=absent)
    return genes, member.rename_axis(columns=["fit", "module"])


def _coherence(
    fits: dict[str, ad.AnnData], member: pd.DataFrame, settings: ModuleComparisonOptions
) -> pd.DataFrame:
    """Each module's mean correlation above that of random genes: at home, and at most elsewhere."""
    lists = {str(k): list(member.index[column]) for k, column in enumerate(member.to_numpy().T)}
    excess, q = np.empty((2, len(lists), len(fits)))
    for number, fit in enumerate(fits.values()):
        reading = {name: setting(fit, settings.key, name) for name in ("layer", "size_factor_key")}
        batch_key = batch_column(fit, settings.key)
        test = module_preservation(fit, lists, batch_key=batch_key, max_cells=MAX_CELLS, **reading)
        test = test.loc[list(lists)]
        excess[:, number], q[:, number] = test["coherence"] - test["expected"], test["q"]
    home = member.columns.get_level_values("fit").to_numpy()[:, None] == np.array(list(fits))
    best = np.arange(len(lists)), np.where(home, -np.inf, np.nan_to_num(excess, nan=-1)).argmax(1)
    return pd.DataFrame(
        {"coherence": excess[home], "coherence_elsewhere": excess[best], "q_elsewhere": q[best]}
    )


def _correlations(
    adata: ad.AnnData, genes: pd.Index, member: np.ndarray, key: str
) -> tuple[np.ndarray, np.ndarray]:
    """In one fit's cells, within its datasets: genes × modules, and modules × modules."""
    cells = some_cells(adata, MAX_CELLS)
    values = expression_of(adata, key).read(cells, adata.var_names.get_indexer(genes))
    column = batch_column(adata, key)
    batches = labels(adata.obs, column, "batch_key").codes[cells] if column else 0 * cells
    values = _unit(values - pd.DataFrame(values).groupby(batches).transform("mean").to_numpy())
    scores = _unit(values @ member)
    return values.T @ scores, scores.T @ scores


def _unit(columns: np.ndarray) -> np.ndarray:
    """Columns of length 1. One that is rounding error alone becomes 0."""
    lengths = np.linalg.norm(columns, axis=0)
    return columns / np.where(lengths > 1e-9, lengths, np.inf)


def _programs(
    member: pd.DataFrame, jaccard: np.ndarray, settings: ModuleComparisonOptions, n_fits: int
) -> pd.DataFrame:
    from scipy.cluster import hierarchy

    branch = hierarchy.fcluster(dendrogram(jaccard), 1 - settings.min_jaccard, "distance")
    letter = "B" if settings.use == "programs" else "P"
    blank = {"program": None, "common": False, "program_genes": None}
    table = pd.DataFrame(blank, range(len(branch)))
    for number in pd.unique(branch):
        by_fit = member.loc[:, branch == number].T.groupby("fit").any()
        if len(by_fit) > 1:
            name, shared = f"{letter}{table['program'].nunique() + 1}", member.index[by_fit.all()]
            table.loc[branch == number] = name, len(by_fit) == n_fits, ", ".join(shared)
    return table
