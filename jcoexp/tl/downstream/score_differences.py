"""``jx.tl.compare_scores``."""

import logging
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import labels, require_key
from jcoexp._adata.samples import Samples, read_replicates
from jcoexp.errors import InputError
from jcoexp.options import takes
from jcoexp.options.analyses import ScoreComparisonOptions
from jcoexp.tl.inputs import batch_column, scores_of
from jcoexp.tl.significance import adjusted

log = logging.getLogger("jcoexp")


@takes(ScoreComparisonOptions)
def compare_scores(adata: ad.AnnData, **options: Any) -> pd.DataFrame:
    """Compare each module's score, or each program's usage, between groups of cells.

    Cells of one sample are not independent, so where there are several samples, the test is on
    their mean scores: a paired t-test if two or more hold both groups, and else Welch's. With
    fewer than two samples on a side there are effects and no p-values. In a single sample, or
    with ``per_cell``, the test is Welch's on the cells.

    Returns
    -------
    A row for each group and module: ``group``, ``reference``, ``module``, the cells' ``mean`` and
    ``reference_mean``, their ``difference``, the ``auc`` that tells the cells apart, the ``test``,
    its replicates ``n`` and ``n_reference``, the two-sided ``p``, and ``q`` over the modules.
    """
    from scipy import stats

    settings = ScoreComparisonOptions.parse(options)
    scores, reference = scores_of(adata, settings.key, settings.use), settings.reference
    codes, names = groups = labels(adata.obs, settings.groupby, "groupby")
    if len(names) < 2:
        raise InputError(
            f"obs[{settings.groupby!r}] has one group, so there is nothing to compare."
        )
    if reference is not None:
        require_key(names, reference, "reference", f"obs[{settings.groupby!r}]")
    replicates = Samples.single(adata.n_obs)
    if not settings.per_cell:
        fitted = batch_column(adata, settings.key)
        replicates = read_replicates(adata, settings.sample_key, groups, settings.groupby, fitted)
    column, samples = replicates.key, replicates.codes

    tables = []
    for number, name in enumerate(names):
        if name == reference:
            continue
        sides = codes == number, codes == names.index(reference) if reference else codes != number
        here, there = (scores[side] for side in sides)
        ranks = stats.mannwhitneyu(here.to_numpy(), there.to_numpy(), method="asymptotic")
        if column is None:
            test = _welch(here, there, "cells")
        else:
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
    return _welch(here.drop(both), there.drop(both), "samples")


def _welch(here: pd.DataFrame, there: pd.DataFrame, rows: str) -> tuple[str, int, int, np.ndarray]:
    """A test of means alone: one of ranks would also see that shallow cells are noisier."""
    from scipy import stats

    if min(len(here), len(there)) < 2:
        return "none", len(here), len(there), np.full(here.shape[1], np.nan)
    welch = stats.ttest_ind(here.to_numpy(), there.to_numpy(), equal_var=False)
    return f"Welch t on {rows}", len(here), len(there), welch.pvalue
