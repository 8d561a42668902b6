"""What a report says about a run's folder."""

import json
from pathlib import Path

import pandas as pd

from jcoexp import pl
from jcoexp.runs.reports.parts import Section


def sweep_section(folder: Path) -> Section:
    """Each metric against the swept keys, the summary, the trials and the config."""
    run = json.loads((folder / "run.json").read_text("utf-8"))
    results = pd.read_csv(folder / "results.csv", dtype={"trial": str})
    section = Section("Sweep", {"trials": f"{len(results):,}"})
    for metric, higher in run["metrics"].items():
        section.draw(
            metric, pl.sweep, results, metric=metric, by=run["swept"], higher_is_better=higher
        )
    section.tabulate("Summary", pd.read_csv(folder / "summary.csv"))
    section.tabulate("Trials", results, folded=True)
    section.record("Config", run["config"])
    return section
