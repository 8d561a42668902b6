"""The tables and plots of a whole run."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

import jcoexp as jx
from jcoexp.runs.plan import Trial, as_json
from jcoexp.runs.trials import record_of, trial_folder

MOST_CURVES = 8
ROWS_SHOWN = 20


@dataclass(frozen=True, repr=False)
class Results:
    """What ``jx.run`` returns. Printing it gives the summary."""

    folder: Path
    table: pd.DataFrame
    """A row a trial, as in ``results.csv``."""
    swept: list[str]
    metrics: dict[str, bool]
    """Whether higher is better, for each metric."""

    @classmethod
    def collect(cls, trials: list[Trial], folder: Path) -> "Results":
        """The results of ``trials``, as they stand in ``folder``."""
        swept, metrics = axes_of(trials)
        rows = []
        for trial, setting in zip(trials, _labelled(trials), strict=True):
            record = record_of(folder, trial)
            row = {"trial": trial.name, "seed": trial.seed} | record | record.get("metrics", {})
            rows.append(row | setting)
        times = ["compile_seconds", "run_seconds"]
        table = pd.DataFrame(rows).reindex(
            columns=["trial", "status", "seed", *swept, *metrics, *times, "error"]
        )
        for key in swept:  # a column is all numbers or all text
            table[key] = table[key].map(str) if table[key].dtype.kind == "O" else table[key]
        return cls(folder, table.astype(dict.fromkeys([*metrics, *times], float)), swept, metrics)

    @property
    def failed(self) -> pd.DataFrame:
        """The rows of the trials that failed."""
        return self.table[self.table["status"] != "finished"]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row a setting: its finished ``trials``, and each metric's mean and sd over them.

        ``best`` marks the best by the first metric, among the settings with the most finished.
        """
        finished = self.table["status"] == "finished"
        by: Any = [self.table[key] for key in self.swept] or [0] * len(self.table)
        values = self.table[[*self.metrics, "run_seconds"]].where(finished, axis=0)
        summary = values.groupby(by, sort=False).agg(["mean", "std"])
        summary.columns = [name + ("_sd" if k == "std" else "") for name, k in summary.columns]
        summary.insert(0, "trials", finished.groupby(by, sort=False).sum())
        summary["best"] = False
        summary = summary.reset_index(drop=not self.swept)
        for name, higher in list(self.metrics.items())[:1]:
            ranked = summary.dropna(subset=name).sort_values(
                ["trials", name], ascending=[False, not higher]
            )
            summary.loc[ranked.index[:1], "best"] = True
        return summary

    @property
    def best(self) -> dict[str, Any]:
        """The best setting's row of the summary; empty if no trial has the first metric."""
        rows = self.summary[self.summary["best"]].drop(columns="best").to_dict("records")
        return rows[0] if rows else {}

    def __repr__(self) -> str:
        summary = self.summary
        if len(summary) > ROWS_SHOWN and self.metrics:
            name, higher = next(iter(self.metrics.items()))
            summary = summary.sort_values(name, ascending=not higher)
        shown = summary[[*self.swept, "trials"]].copy()
        for name in self.metrics:
            shown[name] = list(map(_with_spread, summary[name], summary[f"{name}_sd"], strict=True))
        lines = [shown.head(ROWS_SHOWN).to_string(index=False)]
        if len(shown) > ROWS_SHOWN:
            lines.append(f"… and {len(shown) - ROWS_SHOWN:,} more settings in summary.csv")
        if self.swept and self.best:
            setting = ", ".join(f"{key} = {self.best[key]}" for key in self.swept)
            lines.append(f"Best by {next(iter(self.metrics))}: {setting}")
        if len(failed := self.failed):
            first = failed.iloc[0]
            lines.append(
                f"{len(failed)} of {len(self.table)} trials failed. {first['trial']}: {first['error']}"
            )
        return "\n".join([*lines, f"Results are in {self.folder}"])

    def save(self, trials: list[Trial]) -> None:
        """Write the tables, and plot the metrics and the first seed's ROC curves."""
        jx.io.write_table(self.table, self.folder / "results.csv")
        jx.io.write_table(self.summary, self.folder / "summary.csv")
        curves = {
            ", ".join(map(str, setting.values())): file
            for trial, setting in zip(trials, _labelled(trials), strict=True)
            if trial.seed == trials[0].seed
            and (file := trial_folder(self.folder, trial) / "roc.csv").is_file()
        }
        with_curves = 0 < len(curves) <= MOST_CURVES
        if not self.metrics:
            (self.folder / "summary.png").unlink(missing_ok=True)
            return
        figure, axes = jx.pl.panels(len(self.metrics) + with_curves)
        finished = self.table[self.table["status"] == "finished"]
        varied = [key for key in self.swept if self.table[key].nunique() > 1]
        for ax, (name, higher) in zip(axes, self.metrics.items(), strict=False):
            jx.pl.sweep(finished, metric=name, by=varied, higher_is_better=higher, ax=ax)
        if with_curves:
            jx.pl.roc({label: pd.read_csv(file) for label, file in curves.items()}, ax=axes[-1])
        jx.pl.save(figure, self.folder / "summary.png")


def axes_of(trials: list[Trial]) -> tuple[list[str], dict[str, bool]]:
    """The swept keys, and each metric's direction."""
    metrics = {
        label: call.part.function.higher_is_better  # type: ignore[attr-defined]
        for trial in trials
        for label, call in trial.metrics.items()
    }
    return list(trials[0].setting), metrics


def _labelled(trials: list[Trial]) -> list[dict[str, Any]]:
    """Each trial's setting as cells of a table. Different functions of one name are numbered."""
    namesakes: dict[tuple[str, Any], list[Any]] = {}

    def label(key: str, value: Any) -> Any:
        known = namesakes.setdefault((key, text := _label(value)), [])
        if (objects := _objects(value)) not in known:
            known.append(objects)
        return f"{text} #{number + 1}" if (number := known.index(objects)) else text

    return [{key: label(key, value) for key, value in t.setting.items()} for t in trials]


def _objects(value: Any) -> list[int]:
    """The ids of whatever in a swept value its label does not spell out."""
    if isinstance(value, dict | list):
        entries = value.values() if isinstance(value, dict) else value
        return [found for each in entries for found in _objects(each)]
    spelt = isinstance(value, str | int | float | Path | None) or hasattr(value, "tolist")
    return [] if spelt else [id(value)]


def _label(value: Any) -> Any:
    """A swept value as one cell of a table: ``{name = "csn", box = 0.2}`` is ``csn(box=0.2)``."""
    if isinstance(value, dict):
        options = ", ".join(f"{k}={_label(v)}" for k, v in value.items() if k != "name")
        return f"{_label(value.get('name', ''))}({options})".removesuffix("()")
    return value if isinstance(value, str | int | float) else as_json(value).strip('"')


def _with_spread(mean: float, sd: float) -> str:
    return "" if pd.isna(mean) else f"{mean:.4g}" + ("" if pd.isna(sd) else f" ± {sd:.2g}")
