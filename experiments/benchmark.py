"""Time jcoexp: every case in a new process, cold and warm, with its peak memory.

Each suite prints a Markdown table and saves it. Simulated inputs are made once, in the output.
"""

import argparse
import re
from pathlib import Path

from benchmarks import features, headlines, rates, scale
from benchmarks.measure import line, measure

SUITES = {
    "headlines": headlines.cases,
    "rates": rates.cases,
    "shapes": scale.shapes,
    "features": features.cases,
    "scale": scale.cases,
    "residence": scale.residence,
}
HEADER = "| Case | New process, s | First call, s | Warm, s | Peak, GB | Result |\n|---|--:|--:|--:|--:|---|"


def main(
    suites: list[str], data: Path | None, output: Path, only: str, baseline: Path | None
) -> None:
    (inputs := output.resolve() / "inputs").mkdir(parents=True, exist_ok=True)
    for suite in suites or SUITES:
        if suite == "headlines" and data is None:
            print("The headlines need --data.")
            continue
        print(f"\n{suite}\n\n{HEADER}")
        rows, lines = {}, [HEADER]
        for own in filter(lambda case: re.search(only, case.name), SUITES[suite]()):
            other = own._replace(name=f"{own.name}, baseline", checkout=baseline)
            for case in (own, other) if baseline else (own,):
                rows[case.name] = measure(case, inputs, data)
                lines.append(line([case.name, *rows[case.name]]))
                print(lines[-1], flush=True)
        lines = features.table(rows) if suite == "features" else lines
        (output / f"{suite}.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--data", type=Path, help="the folder of reference data")
    parser.add_argument("--only", default="", help="run the cases that this pattern is found in")
    parser.add_argument("--baseline", type=Path, help="a checkout of jcoexp to time beside this")
    parser.add_argument("-o", "--output", type=Path, default=Path("results", "benchmarks"))
    main(**vars(parser.parse_args()))
