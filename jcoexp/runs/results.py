"""The tables and plots of a whole run."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

import jcoexp as jx
from jcoexp.errors import InputError
from jcoexp.runs.ledger import Row, metrics_of, read_record, read_rows, swept_keys, value_of
from jcoexp.runs.sweeps import is_data_key
from jcoexp.runs.trials import record_of

MAX_CURVES = 8
ROWS_SHOWN = 20
TIMES = ["compile_seconds", "run_seconds"]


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
    def open(cls, folder: str | os.PathLike[str]) -> "Results":
        """The results in a run's folder, whether it has finished or not."""
        path = Path(folder).expanduser()
        record = read_record(path)
        if "rows" in record:
            return cls.collect(read_rows(path), path)
        if not (path / "results.csv").is_file():
            raise InputError(f"The run in {path} has not finished. Run its config again.")
        return cls(path, jx.io.read_table(path / "results.csv"), record["swept"], record["metrics"])

    @classmethod
    def collect(cls, rows: list[Row], folder: Path) -> "Results":
        """The results of some trials, as they stand in ``folder``."""
        swept, metrics, lines = swept_keys(rows), metrics_of(rows), []
        for row in rows:
            record = record_of(folder, row)
            line = {"trial": row.name, "seed": row.seed, "data_hash": row.data_name} | record
            line |= {f"{name}_scale": scale for name, scale in record.get("scales", {}).items()}
            line |= record.get("metrics", {}) | {key: value_of(row, key) for key in swept}
            lines.append(line | ({"status": "stale"} if row.stale else {}))
        table = pd.DataFrame(lines)
        scales = [f"{name}_scale" for name in metrics if f"{name}_scale" in table]
        table = table.reindex(
            columns=[
                "trial",
                "status",
                "seed",
                *swept,
                *metrics,
                *TIMES,
                *scales,
                "data_hash",
                "error",
            ]
        )
        for key in swept:  # a column is all numbers or all text
            table[key] = table[key].map(str) if table[key].dtype.kind == "O" else table[key]
        return cls(folder, table.astype(dict.fromkeys([*metrics, *TIMES], float)), swept, metrics)

    @property
    def dataset_keys(self) -> list[str]:
        """The swept keys that choose the data. The others make a setting."""
        return [key for key in self.swept if is_data_key(key)]

    @property
    def setting_keys(self) -> list[str]:
        return [key for key in self.swept if not is_data_key(key)]

    @property
    def finished(self) -> pd.DataFrame:
        return self.table[self.table["status"] == "finished"]

    @property
    def failed(self) -> pd.DataFrame:
        """The rows of the trials that failed, or have not run to their end."""
        return self.table[self.table["status"].isin(["failed", "unfinished"])]

    def is_comparable(self, metric: str) -> bool:
        """Whether all settings were scored on the same values, within each dataset and seed."""
        if f"{metric}_scale" not in self.table:
            return True
        blocks = self.finished.groupby([*self.dataset_keys, "seed"])
        return bool((blocks[f"{metric}_scale"].nunique() <= 1).all())

    def replicated(self, metric: str) -> pd.Series:
        """For each finished trial, whether the seeds of its setting gave it other data or values."""
        if "data_hash" not in self.table:
            return pd.Series(True, self.finished.index)
        settings = self.finished.groupby(_grouping(self.finished, self.swept))
        return settings[[metric, "data_hash"]].transform("nunique").max(axis=1) > 1

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row a setting and dataset: its finished ``trials``, and each metric's mean and sd.

        There is no sd where the seeds are no replicates. ``best`` marks each dataset's best by the
        first metric, among the settings with the most finished.
        """
        table = self.table[self.table["status"] != "stale"]
        finished, by = table["status"] == "finished", _grouping(table, self.swept)
        values = table[[*self.metrics, "run_seconds"]].where(finished, axis=0)
        summary = pd.DataFrame({"trials": finished.groupby(by, sort=False).sum()})
        for name, column in values.items():
            varied = self.replicated(str(name)).reindex(table.index, fill_value=False)
            summary[name] = column.groupby(by, sort=False).mean()
            summary[f"{name}_sd"] = column.where(varied).groupby(by, sort=False).std()
        summary = summary.reset_index(drop=not self.swept).assign(best=False)
        for name, higher in self._first_metric():
            ranked = summary.dropna(subset=name).sort_values(
                ["trials", name], ascending=[False, not higher]
            )
            first = ranked.groupby(_grouping(ranked, self.dataset_keys)).head(1)
            summary.loc[first.index, "best"] = True
        return summary

    @cached_property
    def best(self) -> dict[str, Any]:
        """The best setting by the first metric; empty if no trial has it, or it is not comparable.

        Of several datasets it has the best mean rank, and the means over them.
        """
        summary = self.summary
        if not (self.dataset_keys and summary["best"].any()):
            rows = summary[summary["best"]].drop(columns="best").to_dict("records")
            return rows[0] if rows else {}
        ((name, higher),) = self._first_metric()
        scored = summary.dropna(subset=name)
        scored = scored.assign(
            rank=scored.groupby(self.dataset_keys)[name].rank(ascending=not higher)
        )
        means = dict.fromkeys([*self.metrics, "run_seconds", "rank"], "mean")
        overall = scored.groupby(_grouping(scored, self.setting_keys)).agg(
            {"trials": "sum"} | means
        )
        ranked = overall.sort_values(["trials", "rank", name], ascending=[False, True, not higher])
        return ranked.reset_index(drop=not self.setting_keys).to_dict("records")[0]

    @property
    def notes(self) -> list[str]:
        """What a reader of the summary must know."""
        notes, finished = [], self.finished
        several = finished.groupby(_grouping(finished, self.swept))["seed"].transform("nunique") > 1
        for name in self.metrics:
            if not self.is_comparable(name):
                notes.append(
                    f"{name} ranks nothing here: the settings were scored on different values, as "
                    f"{name}_scale shows. Give them the same genes and normalisation."
                )
        same = [
            k for k in self.metrics if (several & finished[k].notna() & ~self.replicated(k)).any()
        ]
        if same:
            notes.append(
                f"Where {', '.join(same)} has no spread, the seeds are no replicates: they changed "
                "neither the data nor the result."
            )
        if stale := (self.table["status"] == "stale").sum():
            notes.append(
                f"{stale} earlier trials are left out, since their data, code or metrics changed."
            )
        return notes

    def __repr__(self) -> str:
        summary = self.summary
        for name, higher in self._first_metric() if len(summary) > ROWS_SHOWN else ():
            ascending = [True] * len(self.dataset_keys) + [not higher]
            summary = summary.sort_values(
                ["best", *self.dataset_keys, name], ascending=[False, *ascending]
            )
        shown = summary[[*self.swept, "trials"]].copy()
        for name in self.metrics:
            shown[name] = list(map(_with_spread, summary[name], summary[f"{name}_sd"], strict=True))
        lines = [shown.head(ROWS_SHOWN).to_string(index=False)]
        if len(shown) > ROWS_SHOWN:
            lines.append(f"… and {len(shown) - ROWS_SHOWN:,} more settings in summary.csv")
        if self.setting_keys and self.best:
            setting = ", ".join(f"{key} = {self.best[key]}" for key in self.setting_keys)
            within = ", ranked within each dataset" * bool(self.dataset_keys)
            lines.append(f"Best by {next(iter(self.metrics))}{within}: {setting}")
        lines += self.notes
        if len(failed := self.failed):
            first = failed.iloc[0]
            lines.append(
                f"{len(failed)} of {len(self.table)} trials failed. {first['trial']}: {first['error']}"
            )
        return "\n".join([*lines, f"Results are in {self.folder}"])

    def save(self) -> None:
        """Write the tables, and plot the metrics and the first seed's ROC curves."""
        jx.io.write_table(self.table, self.folder / "results.csv")
        jx.io.write_table(self.summary, self.folder / "summary.csv")
        if not self.metrics:
            (self.folder / "summary.png").unlink(missing_ok=True)
            return
        curves = {
            ", ".join(str(row[key]) for key in self.swept): file
            for row in self.finished.to_dict("records")
            if row["seed"] == self.table["seed"].iloc[0]
            and (file := self.folder / "trials" / row["trial"] / "roc.csv").is_file()
        }
        with_curves = 0 < len(curves) <= MAX_CURVES
        figure, axes = jx.pl.panels(len(self.metrics) + with_curves)
        for ax, name in zip(axes, self.metrics, strict=False):
            self.plot(name, ax=ax)
        if with_curves:
            jx.pl.roc({label: pd.read_csv(file) for label, file in curves.items()}, ax=axes[-1])
        jx.pl.save(figure, self.folder / "summary.png")

    def plot(self, metric: str, *, ax: Any = None) -> Any:
        """`jcoexp.pl.sweep` of one metric, with no best setting unless all can be compared."""
        varied = [key for key in self.swept if self.finished[key].nunique() > 1]
        ranked = self.is_comparable(metric) and not set(varied) & set(self.dataset_keys)
        higher = self.metrics[metric] if ranked else None
        return jx.pl.sweep(self.finished, metric=metric, by=varied, higher_is_better=higher, ax=ax)

    def _first_metric(self) -> list[tuple[str, bool]]:
        """With its direction, unless there is none or it cannot rank."""
        return [each for each in list(self.metrics.items())[:1] if self.is_comparable(each[0])]


def _grouping(table: pd.DataFrame, keys: list[str]) -> Any:
    """What groups by some columns, and with none makes one group."""
    return [table[key] for key in keys] or pd.Series(0, table.index)


def _with_spread(mean: float, sd: float) -> str:
    return "" if pd.isna(mean) else f"{mean:.4g}" + ("" if pd.isna(sd) else f" ± {sd:.2g}")
