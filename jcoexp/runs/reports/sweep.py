"""What a report says about a run's folder."""

import json
from pathlib import Path

from jcoexp import io, pl
from jcoexp.errors import InputError
from jcoexp.runs.reports.parts import Section, text
from jcoexp.runs.results import Results


def sweep_section(folder: Path) -> Section:
    """The best setting, each metric against the swept keys, the trials and the config."""
    if not (folder / "results.csv").is_file():
        raise InputError(f"The run in {folder} has not finished. Run its config again.")
    run = json.loads((folder / "run.json").read_text("utf-8"))
    swept, metrics = run["swept"], run["metrics"]
    results = Results(folder, io.read_table(folder / "results.csv"), swept, metrics)
    trials, failed = results.table, results.failed

    section = Section("Sweep", {"trials": f"{len(trials):,}"})
    section.facts["settings"] = f"{len(results.summary):,}"
    for name in [*swept, *list(metrics)[:1]] if results.best else []:
        section.facts[f"best {name}"] = text(results.best[name])
    if len(failed):
        section.notes.append(f"{len(failed)} of {len(trials)} trials failed.")
    finished = trials.drop(failed.index)
    for metric, higher in metrics.items():
        caption = f"{metric}: mean ± sd over seeds. {'Higher' if higher else 'Lower'} is better."
        section.draw(caption, pl.sweep, finished, metric=metric, by=swept, higher_is_better=higher)
    section.tabulate("Summary", results.summary)
    section.tabulate("Failed trials", failed[["trial", "seed", *swept, "error"]])
    section.tabulate("Trials", trials.drop(columns="error"), folded=True)
    section.record("Config", run["config"])
    return section
