"""``jx.tl.compare_scores``."""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import Labels, labels, numbers, require_key
from jcoexp._adata.covariates import Covariates
from jcoexp._adata.samples import AUTO, Samples, divides, read_replicates, read_samples
from jcoexp.errors import InputError, listing
from jcoexp.options import takes
from jcoexp.options.analyses import ScoreComparisonOptions
from jcoexp.tl.downstream.linear_model import Coefficient, fit_coefficient
from jcoexp.tl.inputs import batch_column, scores_of
from jcoexp.tl.significance import fdr_bh

log = logging.getLogger("jcoexp")

MAX_COVARIATES = 100


class Rows(NamedTuple):
    """The cells of one comparison, or their means in each replicate."""

    scores: np.ndarray
    x: np.ndarray
    """1 in the group and 0 in its reference, or the trait."""
    covariates: np.ndarray
    owner: np.ndarray
    """The donor if there are pairs, and otherwise the sample."""

    def at(self, chosen: np.ndarray) -> "Rows":
        return Rows(*(column[chosen] for column in self))

    def means(self, min_cells: int) -> "Rows":
        """A row for each owner and value of x."""
        by = [self.owner, self.x]
        scores, covariates = (pd.DataFrame(v).groupby(by) for v in (self.scores, self.covariates))
        sizes = scores.size()
        owner, x = (sizes.index.get_level_values(level).to_numpy() for level in (0, 1))
        rows = Rows(scores.mean().to_numpy(), x, covariates.mean().to_numpy(), owner)
        return rows.at(sizes.to_numpy() >= min_cells)


@takes(ScoreComparisonOptions)
def compare_scores(adata: ad.AnnData, **options: Any) -> pd.DataFrame:
    """Compare each module's score, or each program's usage, between groups or along a trait.

    Cells of one sample are not independent, so where there are several samples, the test is of b
    in a linear model of their mean scores: mean = b · (group or trait) + covariates + donor + error.
    With no covariates that is the paired t-test if two or more samples or donors hold both groups,
    and else Welch's. With fewer than two samples on a side there are differences and no p-values.
    In a single sample, or with ``per_cell``, the cells are the replicates.

    Returns
    -------
    A row for each label of ``within``, group and module, the least q first: ``within``, ``group``,
    ``reference``, ``module``, the cells' ``mean`` and ``reference_mean``, their ``difference``, the
    ``auc`` that tells the cells apart, the ``test``, its replicates ``n`` and ``n_reference``, the
    ``effect`` b with its 95% interval from ``lower`` to ``upper``, the two-sided ``p``, and ``q``
    over all rows of the group. The table of a trait has ``trait`` for the columns about groups.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.planted_modules(n_datasets=4, n_cells=60, n_genes=30, n_modules=1)
    >>> adata.obs["type"], adata.obs["arm"] = [*"TTBB"] * 60, ["ctrl", "stim"] * 120
    >>> coverage = jx.tl.score_modules(adata, {"some": adata.var_names[:9]})
    >>> design = {"within": "type", "pair_key": "batch", "reference": "ctrl"}
    >>> jx.tl.compare_scores(adata, groupby="arm", **design)["n"].tolist()
    [4, 4]
    """
    settings = ScoreComparisonOptions.parse(options)
    scores, obs = scores_of(adata, settings.key, settings.use), adata.obs
    covariates = Covariates.from_obs(
        obs, settings.covariates, MAX_COVARIATES, "pair_key"
    ).standardised
    contrasts, owners = list(_contrasts(obs, settings)), _owners(adata, settings)
    strata = Labels(np.zeros(adata.n_obs, int), [""])
    if settings.within is not None:
        strata = labels(obs, settings.within, "within")

    tables, values = [], scores.to_numpy(float)
    problems: dict[str, list[str]] = {}
    for names, x in contrasts:
        parts = []
        for number, stratum in enumerate(strata.names):
            chosen = (strata.codes == number) & ~np.isnan(x)
            cells = Rows(values, x, covariates, owners.codes).at(chosen)
            test, problem = _test(cells, owners.key, settings)
            if problem:
                label = f"{stratum} {names.get('group', settings.trait)}"
                problems.setdefault(problem, []).append(label.strip())
            row = {"within": stratum} if settings.within else {}
            row |= {**names, "module": scores.columns}
            parts.append(pd.DataFrame(row | ({} if settings.trait else _describe(cells)) | test))
        table = pd.concat(parts)
        tables.append(table.assign(q=fdr_bh(table["p"])))
    result = pd.concat(tables, ignore_index=True)
    modelled = settings.pair_key or settings.covariates or settings.trait
    if modelled and (result["test"] == "none").all():
        raise InputError(max(problems, key=lambda problem: len(problems[problem])))
    for problem, where in problems.items():
        log.warning(f"There are no p-values for {listing(where)}. {problem}")
    size = -result["effect" if settings.trait else "difference"].abs()
    return result.iloc[np.lexsort((size, result["p"], result["q"]))].reset_index(drop=True)


def _contrasts(
    obs: pd.DataFrame, settings: ScoreComparisonOptions
) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    """The names of each comparison, and each cell's x in it; NaN for a cell that has no part."""
    if settings.groupby is None:
        yield {"trait": settings.trait}, numbers(obs, str(settings.trait), "trait")
        return
    (codes, names), reference = labels(obs, settings.groupby, "groupby"), settings.reference
    if len(names) < 2:
        raise InputError(
            f"obs[{settings.groupby!r}] has one group, so there is nothing to compare."
        )
    others: Any = 0.0
    if reference is not None:
        require_key(names, reference, "reference", f"obs[{settings.groupby!r}]")
        others = np.where(codes == names.index(reference), 0, np.nan)
    for number, name in enumerate(names):
        if name != reference:
            x = np.where(codes == number, 1.0, others)
            yield {"group": name, "reference": reference or "rest"}, x


def _owners(adata: ad.AnnData, settings: ScoreComparisonOptions) -> Samples:
    """The donors of ``pair_key``, or else the samples."""
    donors = read_samples(adata, settings.pair_key, "pair_key")
    if settings.sample_key not in {None, AUTO}:
        require_key(adata.obs, str(settings.sample_key), "sample_key", "adata.obs")
    if settings.per_cell or (donors.key and settings.groupby):
        return donors
    fitted, key = batch_column(adata, settings.key), settings.sample_key
    samples = read_samples(adata, key or AUTO, "sample_key", ignore=settings.columns, prefer=fitted)
    if settings.groupby is not None:
        groups = labels(adata.obs, settings.groupby, "groupby")
        return read_replicates(adata, samples.key, groups, settings.groupby, fitted)
    if samples.key is None and not donors.key:  # the only sample column may have another role
        samples = read_samples(adata, AUTO, "sample_key", ignore=[settings.trait], prefer=fitted)
    # A library may hold several donors, so a sample is one donor's part of it.
    units = pd.factorize(samples.codes.astype(int) * len(donors.names) + donors.codes)[0]
    trait = numbers(adata.obs, str(settings.trait), "trait")
    column = samples.key or donors.key
    if column and not divides(units, pd.factorize(trait)[0]):
        raise InputError(
            f"trait={settings.trait!r} varies within the samples of obs[{column!r}], and needs one "
            "value a sample. Pass the column that has one as sample_key, or per_cell=True if the "
            "rows are independent."
        )
    return donors if donors.key else samples


def _describe(cells: Rows) -> dict[str, Any]:
    """How the cells of a group and of its reference differ, whatever their samples."""
    from scipy import stats

    here, there = cells.scores[cells.x == 1], cells.scores[cells.x == 0]
    means = [side.mean(axis=0) if len(side) else np.nan for side in (here, there)]
    auc = np.nan
    if len(here) and len(there):
        ranks = stats.mannwhitneyu(here, there, method="asymptotic")
        auc = ranks.statistic / (len(here) * len(there))
    difference = means[0] - means[1]
    return {"mean": means[0], "reference_mean": means[1], "difference": difference, "auc": auc}


def _test(
    cells: Rows, column: str | None, settings: ScoreComparisonOptions
) -> tuple[dict[str, Any], str | None]:
    """The columns of the test that the design allows, and the reason if it allows none.

    It is a test of means alone: one of ranks would also see that shallow cells are noisier.
    """
    on_cells = settings.per_cell or column is None
    rows = cells if on_cells else cells.means(settings.min_cells)
    shared = pd.Series(rows.x).groupby(rows.owner).transform("nunique").to_numpy() > 1
    n_pairs = len(np.unique(rows.owner[shared]))
    paired = settings.pair_key is not None or (not on_cells and n_pairs >= 2)
    if paired or not on_cells:
        rows = rows.at(shared == paired)
    counts = {"n": len(rows.x)}
    if settings.trait is None:
        counts = {"n": int((rows.x == 1).sum()), "n_reference": int((rows.x == 0).sum())}

    plain = not (settings.covariates or settings.trait)
    welch, noun = plain and not paired, "cells" if on_cells else "samples"
    name = "Welch t" if welch else "paired t" if plain and not on_cells else "linear model"
    blocks = rows.owner if paired else np.zeros(len(rows.x), int)
    try:
        if paired and n_pairs < (1 if on_cells else 2):
            raise InputError(
                f"Too few donors of obs[{column!r}] have two values of {settings.tested!r} to be "
                "paired. If each donor has one, pass the column as sample_key in place of pair_key."
            )
        if min(counts.values()) < 2 or np.ptp(rows.x) == 0:
            source = "" if on_cells else f" of obs[{column!r}]"
            raise InputError(
                f"A test needs two or more {noun}{source} in each group, or {noun} that differ in "
                f"the trait. With fewer, {settings.tested!r} cannot be told from their own variation."
            )
        found = fit_coefficient(rows.scores, rows.x, rows.covariates, blocks, welch=welch)
    except InputError as error:
        return {"test": "none", **counts, **dict.fromkeys(Coefficient._fields, np.nan)}, str(error)
    return {"test": f"{name} on {noun}", **counts, **found._asdict()}, None
