"""The ``[[analysis]]`` and ``[[figure]]`` tables: what is made of a trial's result."""

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import jcoexp as jx
from jcoexp.errors import InputError, listing
from jcoexp.options import Options
from jcoexp.options.common import Key
from jcoexp.runs.calls import Call
from jcoexp.runs.methods import Functions
from jcoexp.runs.outcome import Outcome


class Wiring(Options):
    """The keys of a step that are not its function's options."""

    save_as: Key | None = None
    """The name of its file, without the suffix; by default the function's."""
    of: str | None = None
    """Give it the table of this earlier analysis: as its lists of genes if it takes any, and else
    in place of the AnnData."""


@dataclass(frozen=True)
class Step:
    """One analysis or figure."""

    call: Call
    name: str
    of: str | None
    draws: bool


def plan_steps(analyses: list[Any], figures: list[Any], offered: dict[str, Any]) -> list[Step]:
    """Validate the steps. Analyses come first, in their order."""
    steps: list[Step] = []
    for kind, specs in (("analysis", analyses), ("figure", figures)):
        for number, spec in enumerate(specs):
            path, table = f"{kind}.{number}", spec if isinstance(spec, dict) else {"name": spec}
            wiring = Wiring.parse(
                {k: table[k] for k in table.keys() & Wiring.model_fields}, f"{path}."
            )
            module = jx.pl if kind == "figure" else jx.tl
            own = {key: value for key, value in table.items() if key not in Wiring.model_fields}
            call = Call.from_config(
                own, Functions(module, module.__all__), path, offered, n_arguments=1
            )
            tables = [step.name for step in steps if not step.draws]
            if wiring.of is not None and wiring.of not in tables:
                raise InputError(
                    f"{path}.of={wiring.of!r} is no earlier analysis; there are {listing(tables)}."
                )
            _check_source(call, wiring.of, path)
            step = Step(call, wiring.save_as or call.part.short_name, wiring.of, kind == "figure")
            if any((step.name, step.draws) == (other.name, other.draws) for other in steps):
                raise InputError(f"{path} would replace the file {step.name!r}. Give it a save_as.")
            steps.append(step)
    return steps


def _check_source(call: Call, of: str | None, path: str) -> None:
    """Refuse a built-in step that would be given a table for an AnnData, or the reverse."""
    if call.part.name != call.part.short_name:  # an import path
        return
    takes_table = "adata" not in inspect.signature(call.part.function).parameters
    if takes_table and of is None:
        raise InputError(f"{path} draws a table. Name the analysis that makes it as {path}.of.")
    if of is not None and not takes_table and call.part.options.get("lists", ...) is not None:
        raise InputError(f"{path} has no use for the table of {of!r}. Leave out {path}.of.")


def run_steps(steps: list[Step], outcome: Outcome, folder: Path) -> None:
    """Save each analysis's table as CSV, and each figure as PNG."""
    tables: dict[str | None, Any] = {None: outcome.adata}
    for step in steps:
        if step.draws:
            figure, (ax,) = jx.pl.panels(1)
            step.call(tables[step.of], ax=ax)
            jx.pl.save(figure, folder / f"{step.name}.png")
            continue
        if step.of is not None and "lists" in step.call.part.options:
            table = step.call(outcome.adata, lists=tables[step.of])
        else:
            table = step.call(tables[step.of])
        tables[step.name] = table
        if isinstance(table, pd.DataFrame | pd.Series):
            jx.io.write_table(table, folder / f"{step.name}.csv")
