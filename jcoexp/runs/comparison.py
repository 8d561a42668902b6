"""``jx.compare``: a run's settings against a reference, within datasets and seeds."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jcoexp.errors import InputError, listing, suggestion
from jcoexp.options.text import from_text
from jcoexp.runs.results import Results

ALL = "all datasets"
COLUMNS = [
    "dataset",
    "setting",
    "metric",
    "n",
    "mean",
    "margin",
    "difference",
    "lower",
    "upper",
    "rank",
]


def compare(
    run: Results | str | os.PathLike[str],
    reference: Mapping[str, Any] | Iterable[str] = (),
    *,
    metrics: Iterable[str] | None = None,
) -> pd.DataFrame:
    """Means, paired differences with intervals, and ranks, from a run or its folder.

    Parameters
    ----------
    reference
        Swept keys with their values, or ``key=value`` texts. Each trial is paired with the one
        that has those values and is otherwise the same, in dataset, seed and other keys.
    metrics
        By default all, and ``run_seconds``.

    Returns
    -------
    A row for each ``dataset``, ``setting`` and ``metric``: the ``n`` seeds, their ``mean`` and the
    ``margin`` of its 95% t interval; the mean ``difference`` from the reference, with its interval
    from ``lower`` to ``upper``; and the ``rank`` within the dataset, where 1 is best. The rows of
    ``"all datasets"`` take each dataset's mean as one replicate, and have the mean rank. There is no
    interval without replicates, and no difference or rank where settings were scored on different
    values. ``attrs`` has the ``"reference"`` and the ``"notes"``.
    """
    results = run if isinstance(run, Results) else Results.open(run)
    directions = results.metrics | {"run_seconds": False}
    chosen = [metrics] if isinstance(metrics, str) else list(metrics or directions)
    for name in set(chosen) - set(directions):
        raise InputError(f"The run has no metric {name!r}; it has {listing(directions, 20)}.")
    if (trials := results.finished).empty:
        raise InputError(f"No trial has finished in {results.folder}.")
    fixed = dict(_matched(results, key, value) for key, value in _pairs(reference))
    named = pd.DataFrame(
        {
            "dataset": _names(trials, results.dataset_keys, "data"),
            "setting": _names(trials, results.setting_keys, "default"),
        }
    )
    blocks = [trials[key] for key in ["seed", *results.swept] if key not in fixed]
    is_reference = (trials[list(fixed)] == pd.Series(fixed, dtype=object)).all(axis=1) & bool(fixed)
    if fixed and not is_reference.any():
        raise InputError(f"No finished trial has {fixed}.")

    tables = []
    for name in chosen:
        values, comparable = trials[name], results.is_comparable(name)
        baseline = values.where(is_reference & comparable).groupby(blocks).transform("mean")
        frame = named.assign(value=values, change=(values - baseline).mask(is_reference))
        own = results.replicated(name)
        frame = frame.assign(
            varies=own, either=own | own.where(is_reference, False).groupby(blocks).transform("any")
        )
        table = _summarised(frame.dropna(subset="value"))
        rank = table.groupby("dataset")["mean"].rank(ascending=not directions[name])
        table["rank"] = rank if comparable else np.nan
        tables += [each.assign(metric=name) for each in (table, *_over_datasets(table))]
    table = pd.concat(tables, ignore_index=True).reindex(columns=COLUMNS)
    order = {key: {v: k for k, v in enumerate([*named[key].unique(), ALL])} for key in named}
    table = table.sort_values(
        list(order), key=lambda c: c.map(order[str(c.name)]), kind="stable", ignore_index=True
    )
    table.attrs = {
        "reference": ", ".join(f"{k} = {v}" for k, v in fixed.items()),
        "notes": results.notes,
    }
    return table


def _pairs(reference: Mapping[str, Any] | Iterable[str]) -> Iterator[tuple[str, Any]]:
    if isinstance(reference, Mapping):
        yield from reference.items()
        return
    for text in [reference] if isinstance(reference, str) else reference:
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(
                f"The reference {text!r} must be key=value, as in method.method=paper."
            )
        yield key.strip(), value.strip()


def _matched(results: Results, key: str, value: Any) -> tuple[str, Any]:
    """The swept key and the label that a reference means. It may name an option of a swept table."""
    table, _, option = key.rpartition(".")
    column = key if key in results.setting_keys else table
    if column not in results.setting_keys:
        raise InputError(
            f"The reference {key!r} is not among the swept settings, {listing(results.setting_keys, 20)}."
            + suggestion(key, results.setting_keys)
        )
    labels, text = results.finished[column].unique().tolist(), re.escape(str(value))
    if column == key:
        found = [
            each for each in labels if str(each) == str(value) or each == from_text(str(value))
        ]
    else:
        pattern = rf"^{text}(\(|$)" if option == "name" else rf"[( ]{re.escape(option)}={text}[,)]"
        found = [each for each in labels if re.search(pattern, str(each))]
    if len(found) != 1:
        raise InputError(
            f"The reference {key}={value} matches {len(found)} settings. Pass {column}= one of "
            f"{listing(found or labels, 20)}."
        )
    return column, found[0]


def _names(trials: pd.DataFrame, keys: list[str], otherwise: str) -> pd.Series:
    """A name for each trial from those keys that differ. One key's text needs no key beside it."""
    keys = [key for key in keys if trials[key].nunique() > 1] or keys
    if len(keys) == 1 and trials[keys[0]].dtype.kind == "O":
        return trials[keys[0]].astype(str)
    short = [key.partition(".")[2] or key for key in keys]
    names = [
        ", ".join(f"{k}={v}" for k, v in zip(short, row, strict=True))
        for row in trials[keys].itertuples(index=False)
    ]
    return pd.Series(names if keys else otherwise, trials.index)


def _summarised(frame: pd.DataFrame) -> pd.DataFrame:
    """A row for each dataset and setting, from its replicates' ``value`` and ``change``."""
    groups = frame.groupby(["dataset", "setting"], sort=False)

    def margin(name: str, replicated: str) -> pd.Series:
        half = groups[name].sem() * special.stdtrit(groups[name].count() - 1, 0.975)
        return half.where(groups[replicated].any())

    change, reach = groups["change"].mean(), margin("change", "either")
    columns = {
        "n": groups.size(),
        "mean": groups["value"].mean(),
        "margin": margin("value", "varies"),
    }
    columns |= {"difference": change, "lower": change - reach, "upper": change + reach}
    return pd.DataFrame(columns).reset_index()


def _over_datasets(table: pd.DataFrame) -> list[pd.DataFrame]:
    """The same with datasets for replicates, if there are several, of the settings that ran on all."""
    n_datasets = table["dataset"].nunique()
    table = table[table.groupby("setting")["dataset"].transform("size") == n_datasets]
    if n_datasets < 2 or table.empty:
        return []
    frame = table.assign(
        dataset=ALL, value=table["mean"], change=table["difference"], varies=False, either=True
    )
    overall = _summarised(frame)
    ranks = table.groupby("dataset")["rank"].rank().groupby(table["setting"]).mean()
    return [overall.assign(rank=overall["setting"].map(ranks))]
