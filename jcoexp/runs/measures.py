"""The metrics that a config can name. Each takes an `Outcome` and returns a number."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from jcoexp import metrics, tl
from jcoexp._adata.columns import name_fractions, require_key
from jcoexp.errors import InputError
from jcoexp.metrics import metric
from jcoexp.options.common import Seed
from jcoexp.runs.outcome import Outcome

Share = Annotated[float, Field(gt=0, lt=1)]


@metric(higher_is_better=False)
def edge_error(outcome: Outcome) -> float:
    """E: a cell's wrongly present and wrongly absent edges."""
    return outcome.confusion.error


@metric(higher_is_better=True)
def auc(outcome: Outcome) -> float:
    """The area under the ROC curve."""
    return outcome.curve.auc


@metric(higher_is_better=True)
def average_precision(outcome: Outcome) -> float:
    """The area under the precision-recall curve."""
    return outcome.curve.average_precision


@metric(higher_is_better=False)
def prediction_error(outcome: Outcome) -> float:
    """E at the places with no cell that ``uns["new_places"]`` holds."""
    if "new_places" not in outcome.adata.uns:
        raise InputError("prediction_error needs uns['new_places']. Set data.n_new_places.")
    places, (_, kept) = outcome.adata.uns["new_places"], outcome.truth
    first, second = np.triu_indices(len(kept), 1)
    true = np.unpackbits(places["true_edges"], axis=1, count=len(first))
    predicted = outcome.networks.predict(places["coordinates"])[:, *np.triu_indices(kept.sum(), 1)]
    return (predicted != true[:, kept[first] & kept[second]]).sum(axis=1).mean()


@metric(higher_is_better=False)
def edges(outcome: Outcome) -> float:
    """A cell's edges; on data with no co-expression, all are false."""
    return float(outcome.networks.degree().to_numpy().sum(axis=1, dtype=np.int64).mean() / 2)


@metric(higher_is_better=True)
def ari(outcome: Outcome, *, truth: str = "true_module") -> float:
    """The adjusted Rand index against a column of ``var``."""
    require_key(outcome.adata.var, truth, "truth", "adata.var")
    return metrics.ari(outcome.adata.var[truth], outcome.modules)


@metric(higher_is_better=True)
def calinski_harabasz(outcome: Outcome) -> float:
    """The variance between modules over that within them."""
    return metrics.calinski_harabasz(outcome.gene_points, outcome.modules.dropna())


@metric(higher_is_better=False)
def davies_bouldin(outcome: Outcome) -> float:
    """The mean similarity of each module to its nearest."""
    return metrics.davies_bouldin(outcome.gene_points, outcome.modules.dropna())


@metric(higher_is_better=True)
def dunn(outcome: Outcome) -> float:
    """The least distance between modules over the greatest within one."""
    return metrics.dunn(outcome.gene_points, outcome.modules.dropna())


@metric(higher_is_better=False)
def n_modules(outcome: Outcome) -> float:
    """The number of modules."""
    return outcome.modules.nunique()


@metric(higher_is_better=False)
def bic(outcome: Outcome) -> float:
    """scLM's Bayesian information criterion."""
    return outcome.adata.uns[outcome.key("sclm")]["bic"]


@metric(higher_is_better=True)
def enriched_terms(outcome: Outcome, *, gene_sets: Path, q: Share = 0.05) -> float:
    """The terms of a GMT file that a module is enriched for, on average."""
    lists = {
        name: list(genes)
        for name, genes in outcome.modules.groupby(outcome.modules, observed=True).groups.items()
    }
    found = tl.enrich(
        outcome.adata, gene_sets=gene_sets, lists=lists, background="measured", max_q=q
    )
    return len(found) / max(len(lists), 1)


@metric(higher_is_better=True)
def held_out(outcome: Outcome, *, fraction: Share = 0.2, seed: Seed = 0) -> float:
    """The log-likelihood of held-out data, after a new fit to the rest."""
    if outcome.method not in {"cssn", "sclm"}:
        raise InputError(f"held_out is a metric of cssn and sclm, not of {outcome.method!r}.")
    validate = getattr(tl, f"{outcome.method}_held_out")
    return validate(outcome.adata, fraction=fraction, **outcome.options | {"seed": seed})


@metric(higher_is_better=True)
def recovered_difference(outcome: Outcome, *, groupby: str | None = None, seed: Seed = 0) -> float:
    """The share of the difference between types, or types in regions, that held-out cells confirm."""
    if outcome.method != "cssn":
        raise InputError(f"recovered_difference is a metric of cssn, not of {outcome.method!r}.")
    return tl.cssn_recovered_difference(
        outcome.adata, groupby=groupby, seed=seed, **outcome.options
    )


@metric(higher_is_better=True)
def program_precision(outcome: Outcome) -> float:
    """The average precision of the planted programs' signed members."""
    return outcome.program_recovery.average_precision


@metric(higher_is_better=True)
def usage_correlation(outcome: Outcome) -> float:
    """The correlation of the planted programs' usages with the found ones."""
    return outcome.program_recovery.usage


@metric(higher_is_better=True)
def replicating_programs(outcome: Outcome, *, seed: Seed = 0) -> float:
    """The programs that new fits to two halves of the cells share."""
    if outcome.method not in {"sclm", "pca_programs"}:
        raise InputError(
            f"replicating_programs is a metric of sclm and pca_programs, not of {outcome.method!r}."
        )
    first, evidence = name_fractions(outcome.adata.obs_names, seed) < 0.5, []
    options = outcome.options | {"genes": outcome.programs.loadings.index.tolist()}
    for half in (outcome.adata[first].copy(), outcome.adata[~first].copy()):
        returned = getattr(tl, outcome.method)(half, **options)
        found = replace(outcome, adata=half, returned=returned).programs
        evidence.append(found.loadings / found.sd)
    return metrics.replicating_programs(evidence[0], evidence[1])


@metric(higher_is_better=True)
def ess_per_second(outcome: Outcome) -> float:
    """The effective draws of z that several chains make in a second."""
    return outcome.diagnostics["ess_per_second"]


@metric(higher_is_better=False)
def r_hat(outcome: Outcome) -> float:
    """How far those chains disagree; 1 is not at all."""
    return outcome.diagnostics["r_hat"]


@metric(higher_is_better=False)
def divergences(outcome: Outcome) -> float:
    """Their divergent transitions."""
    return outcome.diagnostics["divergences"]


METRICS = {
    name: each for name, each in dict(globals()).items() if hasattr(each, "higher_is_better")
}
