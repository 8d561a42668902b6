"""Survival in a bulk cohort, by a module's score or a program's usage."""

import logging
import warnings
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp._adata.columns import require_key, require_none
from jcoexp._adata.logged import Logged
from jcoexp.errors import InputError, listing, require_extra
from jcoexp.get.program_table import some_programs
from jcoexp.options import takes
from jcoexp.options.analyses import SurvivalOptions
from jcoexp.options.new_data import UsageOptions
from jcoexp.tl.inputs import expression_of, lists_of, named_lists, opened, require_module, use_of
from jcoexp.tl.modules.scores import module_scores
from jcoexp.tl.significance import fdr_bh

log = logging.getLogger("jcoexp")

MIN_GENES = 3


@takes(SurvivalOptions)
def survival(adata: ad.AnnData, **options: Any) -> pd.DataFrame:
    """Kaplan-Meier curves and the log-rank test, for samples with a high and a low module score.

    The samples with an outcome get the mean of their standardised log values, and the top 30% are compared
    with the bottom 30% (Song et al., 2021). This needs lifelines: install ``jcoexp[survival]``.

    A program is scored by its usage if the cohort holds counts, fitted as by `score_programs` but
    with no penalty, which would tie samples at zero. In other values its score is the mean of its
    members, standardised and weighted by their signed loadings.

    Parameters
    ----------
    adata
        Holds the modules.
    **options
        The fields of `jcoexp.options.analyses.SurvivalOptions`. ``bulk`` is an AnnData or a path.

    Returns
    -------
    For each module, the least p first: its ``genes``, those ``found``, the samples with
    ``no_outcome``, ``n_high``, ``n_low``, the median survival ``median_high`` and ``median_low``,
    the log-rank ``statistic``, ``p``, and ``q`` over the modules. With ``curves``, these are
    repeated for each ``group`` and ``time``, beside ``at_risk``, ``events``, ``censored``,
    ``survival``, and the 95% limits ``lower`` and ``upper``.
    """
    settings = SurvivalOptions.parse(options)
    logrank_test = require_extra("lifelines.statistics", "survival", "Survival").logrank_test
    key, programs = settings.key, None
    if settings.lists is not None or settings.list_file is not None:
        lists = lists_of(named_lists(settings.lists, settings.list_file), key, settings.use)
    elif "programs" in {settings.use, use_of(adata, key, settings.module)}:
        programs = some_programs(adata, key)
        lists = programs.members()
    else:
        lists = lists_of(adata, key, "modules")
    if settings.module is not None:
        require_module(lists, settings.module)
        lists = {settings.module: lists[settings.module]}
    bulk = _cohort(adata if settings.bulk is None else opened(settings.bulk), settings)
    time, event, known = _outcomes(bulk.obs, settings)
    cohort = bulk[known]
    expression = expression_of(cohort, key)
    lists = _covered(cohort, lists, expression, settings)
    if programs is None:
        scores, coverage = module_scores(cohort, lists, expression)
    elif settings.bulk is None:
        scores = programs.usage[known]
        coverage = module_scores(cohort, lists, expression)[1]
    elif expression.values.flaw or not expression.values.linear:
        log.info("The cohort holds no counts, so programs are scored by their loadings.")
        scores, coverage = module_scores(cohort, lists, expression, programs.loadings)
    else:
        from jcoexp.tl.modules.usages import program_usages  # loads the samplers

        pooled = UsageOptions(fitted=adata, key=key, batch_key=None, layer=expression.values.layer)
        scores, coverage = program_usages(cohort, adata, pooled, shrink=False)
    scores, coverage = scores[list(lists)], coverage[["genes", "found"]]

    rows, curves = [], {}
    for module, score in scores.items():
        low, high = _extremes(score.to_numpy(), settings.fraction, str(module))
        with warnings.catch_warnings():  # lifelines 0.30.0, the last that pandas 3 can install
            warnings.filterwarnings("ignore", "Starting with pandas version 4")
            test = logrank_test(time[high], time[low], event[high], event[low])
        row = {"module": module, **coverage.loc[module], "no_outcome": (~known).sum()}
        for group, chosen in {"high": high, "low": low}.items():
            curves[module, group], median = _kaplan_meier(time[chosen], event[chosen])
            row |= {f"n_{group}": chosen.sum(), f"median_{group}": median}
        rows.append(row | {"statistic": test.test_statistic, "p": test.p_value})
    table = pd.DataFrame(rows).sort_values("p", kind="stable", ignore_index=True)
    table["q"] = fdr_bh(table["p"])
    if not settings.curves:
        return table
    return table.merge(pd.concat(curves, names=["module", "group", "time"]).reset_index())


def _cohort(bulk: ad.AnnData, settings: SurvivalOptions) -> ad.AnnData:
    """The cohort with its outcomes in obs. Those in a table of expression were read as genes."""
    misread = bulk.var_names.isin({settings.time_key, settings.event_key} - set(bulk.obs))
    if not misread.any():
        return bulk
    genes = bulk[:, ~misread].to_memory(copy=True)
    genes.obs = bulk.obs.assign(**bulk[:, misread].to_df())
    return genes


def _outcomes(
    obs: pd.DataFrame, settings: SurvivalOptions
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The times and events of the samples that have both, and a mask of those."""
    remedy = "Pass a cohort with outcomes as bulk=." if settings.bulk is None else ""
    require_key(obs, settings.time_key, "time_key", "the cohort's obs", remedy)
    require_key(obs, settings.event_key, "event_key", "the cohort's obs")
    given = obs[[settings.time_key, settings.event_key]].astype(object)
    known = (given.notna() & (given != "")).all(axis=1).to_numpy()
    time, event = (column for _, column in given[known].items())
    times = pd.to_numeric(time, errors="coerce").to_numpy(float)
    problem = f"obs[{settings.time_key!r}] is negative or no number"
    require_none(~np.isfinite(times) | (times < 0), time.index, problem, "Fix or blank them.")

    codes, value = pd.to_numeric(event, errors="coerce"), settings.event_value
    if value is not None:
        happened = (event.map(str) == str(value)) | (codes == pd.to_numeric(value, errors="coerce"))
    else:
        happened = codes == 1
    found = f"obs[{settings.event_key!r}] holds {listing(event.unique())}"
    if event.nunique() > 2:
        raise InputError(f"{found}. It needs two values, and a blank where the outcome is unknown.")
    if not happened.any() or (value is None and not codes.isin([0, 1]).all()):
        raise InputError(f"{found}. Pass the one that means an event as event_value.")
    if not known.all():
        log.warning(
            f"Left out {(~known).sum():,} samples with no outcome: {listing(obs.index[~known])}."
        )
    return times, happened.to_numpy(bool), known


def _covered(
    bulk: ad.AnnData, lists: dict[str, list[str]], expression: Logged, settings: SurvivalOptions
) -> dict[str, list[str]]:
    """The modules that the cohort has enough genes of."""
    if not lists:
        raise InputError("There is no module to test.")
    spread = expression.moments(np.arange(bulk.n_vars))[1]
    varying = bulk.var_names[spread > 0]
    found = {name: int(varying.isin(genes).sum()) for name, genes in lists.items()}
    needed = {
        name: max(settings.min_coverage * len(genes), min(MIN_GENES, len(genes)), 1)
        for name, genes in lists.items()
    }
    thin = [name for name in lists if found[name] < needed[name] - 1e-9]
    shares = ", ".join(f"{name} ({found[name]} of {len(lists[name])})" for name in thin)
    problem = f"The cohort has too few of the genes of {shares}"
    if not any(found.values()):
        raise InputError(
            f"{problem}. Its genes are named like {listing(bulk.var_names[:3])}, and the modules' "
            f"like {listing(lists[thin[0]][:3])}. Check the species and the kind of name."
        )
    if len(thin) == len(lists):
        raise InputError(
            f"{problem}. A score needs {settings.min_coverage:.0%} of them, and {MIN_GENES}, to "
            "stand for a module. Use a cohort with more genes, or lower min_coverage."
        )
    if thin:
        log.warning(f"{problem}. They are not tested.")
    return {name: genes for name, genes in lists.items() if name not in thin}


def _extremes(score: np.ndarray, fraction: float, module: str) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest samples. Those tied at a cut stay together."""
    ordered, count = np.sort(score), int(fraction * len(score) + 1e-9)
    if count < 2 or ordered[count - 1] >= ordered[-count]:
        raise InputError(
            f"The {len(score):,} samples with an outcome are too few, or too alike in {module}, for "
            f"a high and a low group at fraction={fraction}."
        )
    return score <= ordered[count - 1], score >= ordered[-count]


def _kaplan_meier(time: np.ndarray, event: np.ndarray) -> tuple[pd.DataFrame, float]:
    """One group's curve, indexed by time, and its median; NaN if it never falls to one half."""
    from lifelines import KaplanMeierFitter

    fit = KaplanMeierFitter().fit(time, event)
    counts = fit.event_table[["at_risk", "observed", "censored"]]
    curve = pd.concat([counts, fit.survival_function_, fit.confidence_interval_], axis=1)
    curve.columns = ["at_risk", "events", "censored", "survival", "lower", "upper"]
    median = float(fit.median_survival_time_)
    return curve, median if np.isfinite(median) else np.nan
