"""Running trials. Each folder appears whole or not at all, so a kill loses only the one under way."""

import json
import logging
import traceback
from collections.abc import Callable
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

import jcoexp as jx
from jcoexp._adata.record import versions
from jcoexp.devices import Backend, processes
from jcoexp.errors import InputError
from jcoexp.io.backed import on_disk
from jcoexp.runs.clock import timed
from jcoexp.runs.outcome import Outcome
from jcoexp.runs.plan import Trial, as_json
from jcoexp.runs.steps import run_steps

log = logging.getLogger("jcoexp")

CURVE_POINTS = 500


def trial_folder(output: Path, trial: Trial) -> Path:
    return output / "trials" / trial.name


def record_of(output: Path, trial: Trial) -> dict[str, Any]:
    """What was saved of a trial."""
    file = trial_folder(output, trial) / "trial.json"
    if not file.is_file():
        return {"status": "failed", "error": "The trial's process ended before it did."}
    return json.loads(file.read_text(encoding="utf-8"))


def unfinished(output: Path, trials: list[Trial]) -> list[Trial]:
    """The trials still to run, each once, with those of the same data together."""
    pending = {t.name: t for t in trials if record_of(output, t)["status"] != "finished"}
    order = {name: k for k, name in enumerate(dict.fromkeys(t.data_name for t in trials))}
    return sorted(pending.values(), key=lambda trial: order[trial.data_name])


def run_trials(trials: list[Trial], output: Path) -> None:
    """Run trials one after another. One that fails is recorded, and the rest go on."""
    number = 0
    for _, sharing in groupby(trials, lambda trial: trial.data_name):
        group = list(sharing)
        data = _supply(group[0], shared=len(group) > 1)
        for trial in group:
            record, number = _run(trial, data, trial_folder(output, trial)), number + 1
            found = ", ".join(f"{k} {v:.4g}" for k, v in record["metrics"].items() if v is not None)
            if trial.config.progress:
                log.info(f"[{number}/{len(trials)}] {trial.name} {record.get('error') or found}")


def _supply(trial: Trial, shared: bool) -> Callable[[], ad.AnnData]:
    """Data that is loaded once. Each trial gets a copy, since a method may change it."""

    def load() -> ad.AnnData:
        adata = trial.data()
        if not isinstance(adata, ad.AnnData):
            raise InputError(
                f"{trial.data.part.name} returned {type(adata).__name__}, not AnnData."
            )
        return jx.pp.prepare(adata, **trial.config.prepare) if trial.config.prepare else adata

    once = cache(load)
    return lambda: once().copy() if shared and not on_disk(once()) else load()


def _run(trial: Trial, data: Callable[[], ad.AnnData], folder: Path) -> dict[str, Any]:
    device = Backend.of(trial.config).devices
    record: dict[str, Any] = {
        "format_version": 1,
        "status": "finished",
        "seed": trial.seed,
        "metrics": {},
        "device": f"{len(device)} × {device[0].device_kind}",
        "versions": versions(),
        "config": trial.resolved,
    }
    with jx.io.replacing(folder, discard=not processes.is_writer()) as draft:
        draft.mkdir()
        try:
            adata = data()
            with timed() as seconds:
                outcome = Outcome.of(trial.method, adata)
                for label, metric in trial.metrics.items():
                    value = float(metric(outcome))
                    record["metrics"][label] = value if np.isfinite(value) else None
            record |= seconds
            run_steps(trial.steps, outcome, draft)
            _save(outcome, draft, trial.config.keep_result)
        except Exception as error:  # a user's code may raise anything
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            record |= {"status": "failed", "error": f"{kind}{error}"}
            (draft / "traceback.txt").write_text(traceback.format_exc(), encoding="utf-8")
        (draft / "trial.json").write_text(as_json(record, indent=2), encoding="utf-8")
    return record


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
