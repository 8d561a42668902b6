"""Running trials. Each folder appears whole or not at all, so a kill loses only the one under way."""

import json
import logging
import traceback
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

import anndata as ad
import numpy as np
import pandas as pd

import jcoexp as jx
from jcoexp._adata.record import versions
from jcoexp.devices import Backend, processes
from jcoexp.errors import InputError
from jcoexp.io.backed import on_disk
from jcoexp.runs.calls import Call
from jcoexp.runs.clock import timed
from jcoexp.runs.identity import changed
from jcoexp.runs.locks import Claim, alone, exclusive
from jcoexp.runs.outcome import NoTruth, Outcome, Scaled
from jcoexp.runs.plan import Trial, as_json
from jcoexp.runs.steps import run_steps
from jcoexp.runs.time_limit import is_time_limit, stopping_at_time_limit

log = logging.getLogger("jcoexp")

CURVE_POINTS = 500


class _FinishedElsewhere(Exception):
    """Another worker on the same config saved this trial first."""


class Named(Protocol):
    """A trial, or the row of one."""

    @property
    def name(self) -> str: ...
    @property
    def seed(self) -> int: ...
    @property
    def metrics(self) -> Collection[str]: ...


def trial_folder(output: Path, trial: Named) -> Path:
    return output / "trials" / trial.name


def record_of(output: Path, trial: Named) -> dict[str, Any]:
    """What was saved of a trial."""
    file = trial_folder(output, trial) / "trial.json"
    if not file.is_file():
        return {"status": "unfinished", "error": "The trial has not run to its end."}
    with suppress(ValueError, KeyError, TypeError):
        record = json.loads(file.read_text(encoding="utf-8"))
        if _is_whole(record, trial):
            return record
    return {"status": "failed", "error": f"{file} is damaged."}


def _is_whole(record: dict[str, Any], trial: Named) -> bool:
    if record["status"] != "finished":
        return record["status"] == "failed" and isinstance(record["metrics"], dict)
    numbers = [record["metrics"][label] for label in trial.metrics]
    numbers += [record["compile_seconds"], record["run_seconds"]]
    usable = isinstance(record["metrics"], dict) and record["seed"] == trial.seed
    return usable and all(isinstance(each, int | float | None) for each in numbers)


def _is_reusable(output: Path, trial: Trial) -> bool:
    record = record_of(output, trial)
    return record["status"] == "finished" and record.get("reusable", True)


def unfinished(output: Path, trials: list[Trial]) -> list[Trial]:
    """The trials still to run, each once, with those of the same data together."""
    pending = {t.name: t for t in trials if not _is_reusable(output, t)}
    order = {name: k for k, name in enumerate(dict.fromkeys(t.data_name for t in trials))}
    return sorted(pending.values(), key=lambda trial: order[trial.data_name])


@stopping_at_time_limit()
def run_trials(trials: list[Trial], output: Path, claim: Claim = alone) -> None:
    """Run those trials that it can ``claim``, in turn. One that fails is recorded, and the rest go on."""
    number = 0
    for _, sharing in groupby(trials, lambda trial: trial.data_name):
        group = list(sharing)
        data = _supply(group[0], shared=len(group) > 1)
        for trial in group:
            number += 1
            with claim(trial.name) as own:
                if not own:
                    continue
                record = _run(trial, data, output)
            found = ", ".join(f"{k} {v:.4g}" for k, v in record["metrics"].items() if v is not None)
            if trial.config.progress:
                log.info(f"[{number}/{len(trials)}] {trial.name} {record.get('error') or found}")


def _supply(trial: Trial, shared: bool) -> Callable[[], ad.AnnData]:
    """Data that is loaded once. Each trial gets a copy, since a method may change it."""

    def load() -> ad.AnnData:
        trial.data_identity.require_unchanged()
        adata = trial.data()
        trial.data_identity.require_unchanged()
        if not isinstance(adata, ad.AnnData):
            raise InputError(
                f"{trial.data.part.name} returned {type(adata).__name__}, not AnnData."
            )
        return jx.pp.prepare(adata, **trial.config.prepare) if trial.config.prepare else adata

    once = cache(load)
    return lambda: once().copy() if shared and not on_disk(once()) else load()


def _run(trial: Trial, data: Callable[[], ad.AnnData], output: Path) -> dict[str, Any]:
    device = Backend.from_options(trial.config).devices
    record: dict[str, Any] = {
        "format_version": 1,
        "status": "finished",
        "seed": trial.seed,
        "metrics": {},
        "device": f"{len(device)} × {device[0].device_kind}",
        "versions": versions(),
        "config": trial.resolved,
    }
    with (
        ExitStack() as until_saved,
        suppress(_FinishedElsewhere),
        jx.io.replacing(trial_folder(output, trial), discard=not processes.is_writer()) as draft,
    ):
        draft.mkdir()
        try:
            trial.identity.require_unchanged()
            adata = data()
            backed = on_disk(adata)
            with timed() as seconds:
                outcome = Outcome.from_method(trial.method, adata)
                for label, metric in trial.metrics.items():
                    _measure(record, label, metric, outcome)
            record |= seconds
            run_steps(trial.steps, outcome, draft)
            _save(outcome, draft, trial.config.keep_result)
            trial.identity.require_unchanged()
            if backed:
                trial.data_identity.require_unchanged()
            if changed(trial.identity.mentioned | trial.data_identity.mentioned):
                record["reusable"] = False
        except Exception as error:  # a user's code may raise anything
            if is_time_limit(error):
                raise
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            record |= {"status": "failed", "error": f"{kind}{error}"}
            (draft / "traceback.txt").write_text(traceback.format_exc(), encoding="utf-8")
        (draft / "trial.json").write_text(as_json(record, indent=2), encoding="utf-8")
        if processes.is_writer():
            until_saved.enter_context(exclusive(output))
            if _is_reusable(output, trial):
                raise _FinishedElsewhere
    return record


def _measure(record: dict[str, Any], label: str, metric: Call, outcome: Outcome) -> None:
    """A metric that needs a truth is left empty for data without one, if the config allows that."""
    try:
        value = metric(outcome)
    except NoTruth:
        if record["config"]["require_truth"]:
            raise
        value = np.nan
    record["metrics"][label] = float(value) if np.isfinite(float(value)) else None
    if isinstance(value, Scaled):
        record.setdefault("scales", {})[label] = value.scale


def _save(outcome: Outcome, folder: Path, keep_result: bool) -> None:
    if "curve" in vars(outcome):
        curve = outcome.curve
        along = curve.fpr + curve.tpr  # points evenly spaced along the curve
        rows = np.unique(np.searchsorted(along, np.linspace(0, 2, CURVE_POINTS)))
        table = pd.DataFrame({"threshold": curve.threshold, "fpr": curve.fpr, "tpr": curve.tpr})
        jx.io.write_table(table.iloc[rows], folder / "roc.csv")
    if outcome.has_modules:
        jx.io.write_table(outcome.modules.rename_axis("gene"), folder / "modules.csv")
    if keep_result:
        if isinstance(outcome.returned, jx.get.Networks):  # they have no stored form
            outcome.adata.obsm["degree"] = outcome.networks.degree()
        jx.write(outcome.adata, folder / "result.h5ad")
