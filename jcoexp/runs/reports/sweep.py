"""What a report says about a run's folder."""

from pathlib import Path

from jcoexp.runs.ledger import read_record
from jcoexp.runs.reports.parts import Section, text
from jcoexp.runs.results import Results


def sweep_section(folder: Path) -> Section:
    """The best setting, each metric against the swept keys, the trials and the config."""
    results = Results.open(folder)
    trials, swept, metrics = results.table, results.swept, results.metrics
    failed, waiting = (trials[trials["status"] == each] for each in ("failed", "unfinished"))

    section = Section("Sweep", {"trials": f"{len(trials):,}"})
    section.facts["settings"] = f"{len(results.summary):,}"
    for name in [*results.setting_keys, *list(metrics)[:1]] if results.best else []:
        section.facts[f"best {name}"] = text(results.best[name])
    if len(waiting):
        section.notes.append(
            f"The run is unfinished: {len(waiting)} of {len(trials)} trials are left."
        )
    if len(failed):
        section.notes.append(f"{len(failed)} of {len(trials)} trials failed.")
    section.notes += results.notes
    for metric, higher in metrics.items():
        caption = f"{metric}: mean ± sd over seeds. {'Higher' if higher else 'Lower'} is better."
        section.draw(caption, results.plot, metric)
    section.tabulate("Summary", results.summary)
    section.tabulate("Failed trials", failed[["trial", "seed", *swept, "error"]])
    section.tabulate("Trials", trials.drop(columns="error"), folded=True)
    section.record("Config", read_record(folder)["config"])
    return section
