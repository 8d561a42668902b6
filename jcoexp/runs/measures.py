"""The metrics that a config can name. Each takes an `Outcome` and returns a number."""

import zlib
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from jcoexp import get, metrics, tl
from jcoexp._adata.columns import name_fractions
from jcoexp._adata.normalization import NAMES
from jcoexp._adata.samples import read_samples
from jcoexp._adata.values import find_counts
from jcoexp.cssn.normalize import residuals
from jcoexp.errors import InputError, listing
from jcoexp.metrics import metric
from jcoexp.options import CssnOptions
from jcoexp.options.common import Seed
from jcoexp.runs.outcome import NoTruth, Outcome, Scaled

PLACES = ("spatial_key", "sample_key", "one_slice", "layer")
"""The options of a method that say where its data are."""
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
    if truth not in outcome.adata.var:
        raise NoTruth(
            f"truth={truth!r} is not in adata.var, which has {listing(outcome.adata.var)}."
        )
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
def held_out(outcome: Outcome, *, fraction: Share = 0.2, seed: Seed = 0) -> Scaled:
    """The log-likelihood of held-out data, after a new fit to the rest."""
    if outcome.method not in {"cssn", "sclm"}:
        raise InputError(f"held_out is a metric of cssn and sclm, not of {outcome.method!r}.")
    validate = getattr(tl, f"{outcome.method}_held_out")
    value = validate(outcome.adata, fraction=fraction, **outcome.options | {"seed": seed})
    return Scaled(value, _scored_values(outcome))


def _scored_values(outcome: Outcome) -> str:
    """What a likelihood is of. Two of different values say nothing about which model is better."""
    adata, key, is_cssn = outcome.adata, outcome.key(outcome.method), outcome.method == "cssn"
    record = adata.uns[key]
    genes = outcome.networks.genes if is_cssn else get.modules(adata, key).index
    settings, values = record["settings"], record.get("normalization", "counts")
    decisive = [sorted(genes), adata.n_obs, record.get("source")]
    if is_cssn:
        several_slices = np.unique(adata.obsm[f"{key}_cells"]["slice"]).size > 1
        adjusted = values == NAMES[residuals] and settings["method"] == "adaptive"
        has_options = str(settings["normalize"]).startswith("{")
        decisive += [
            *map(settings.get, ("cell_type_key", "covariates", "size_factor_key")),
            several_slices and settings["method"],
            adjusted and settings["adjust"],
            has_options and settings["normalize"],
        ]
    return f"{values} {zlib.crc32(repr(decisive).encode()):08x}"


@metric(higher_is_better=True)
def recovered_difference(
    outcome: Outcome,
    *,
    groupby: str | None = None,
    cell_type_key: str = "cell_type",
    adjust: Literal["auto", "none"] = "auto",
    min_cells: PositiveInt = 100,
    seed: Seed = 0,
) -> float:
    """The share of the difference between types, or types in regions, that held-out cells confirm.

    Any method of networks is fitted to half of the cells. The others are always normalised alike,
    with this ``adjust``, so scores compare across methods and their options.
    """
    from jcoexp.tl.networks.validation import recovered_in

    draw = name_fractions(outcome.adata.obs_names, seed)
    networks = outcome.refitted(draw < 0.5).networks
    places = {k: v for k, v in outcome.options.items() if k in PLACES}
    judging = CssnOptions.parse(places | {"cell_type_key": cell_type_key, "adjust": adjust})
    position = np.cumsum(draw < 0.5) - 1

    def correlations(cells: np.ndarray) -> np.ndarray:
        return networks.correlation(position[cells])

    judging = judging.replace(genes=networks.genes.tolist(), progress=False)
    return recovered_in(outcome.adata, judging, correlations, draw, groupby, min_cells)


@metric(higher_is_better=True)
def agreement(outcome: Outcome, *, batch_key: str | None = "auto", seed: Seed = 0) -> float:
    """How well the modules of half of the cells match the correlations in the other half."""
    first = name_fractions(outcome.adata.obs_names, seed) < 0.5
    modules = outcome.refitted(first).modules.reindex(outcome.adata.var_names)
    batches = read_samples(outcome.adata, batch_key, "batch_key").codes
    counts = find_counts(outcome.adata, outcome.options.get("layer"))
    return metrics.module_agreement(modules, counts[np.flatnonzero(~first)], batches[~first])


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
