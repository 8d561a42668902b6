"""A comparison as a table for a paper, in LaTeX or Markdown, or as a figure."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

import jcoexp as jx
from jcoexp.errors import InputError
from jcoexp.io.table_writer import SUFFIXES

LATEX = {each: f"\\{each}" for each in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end it would start an option
    "*": "{*}",
    "±": r"$\pm$",
    "−": "$-$",
    "\n": " ",
}
FIGURES = (".png", ".pdf", ".svg")


def write_comparison(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write what `jcoexp.compare` returns as .tex or .md, as a figure, or whole as any table."""
    name = Path(path).name.lower()
    check_comparison_path(path)
    if name.endswith(SUFFIXES):
        jx.io.write_table(table, path)
    elif name.endswith(FIGURES):
        metrics = table["metric"].unique()
        figure, axes = jx.pl.panels(len(metrics), 1)
        letters = sum(table[key].str.len().max() for key in ("setting", "dataset"))
        height = 1 + 0.35 * table["setting"].nunique()
        figure.set_size_inches(5 + 0.08 * letters, height * len(metrics))
        for metric, ax in zip(metrics, axes, strict=True):
            jx.pl.comparison(table, metric=metric, ax=ax)
        jx.pl.save(figure, path)
    else:
        with jx.io.replacing(path) as draft:
            draft.write_text((latex if name.endswith(".tex") else markdown)(table), "utf-8")


def check_comparison_path(path: str | os.PathLike[str]) -> None:
    """Refuse a suffix that names no format."""
    if not Path(path).name.lower().endswith((".tex", ".md", *SUFFIXES, *FIGURES)):
        raise InputError(f"{path} must end in .tex, .md, .csv, .xlsx, .png, .pdf or .svg.")


def laid_out(table: pd.DataFrame) -> pd.DataFrame:
    """Text, with a row for each dataset and setting. Columns with nothing to show are left out."""

    def number(value: float, sign: str = "") -> str:
        whole = abs(value) >= 999.5
        return (
            ""
            if pd.isna(value)
            else format(value, f"{sign}.0f" if whole else f"{sign}.3g").replace("-", "−")
        )

    rows: dict[tuple[str, str], dict[str, str]] = {}
    for each in table.to_dict("records"):
        row, name = rows.setdefault((each["dataset"], each["setting"]), {}), each["metric"]
        spread = "" if pd.isna(each["margin"]) else f" ± {number(float(f'{each["margin"]:.2g}'))}"
        interval = (
            "" if pd.isna(each["lower"]) else f" ({number(each['lower'])}, {number(each['upper'])})"
        )
        row[name] = number(each["mean"]) + spread
        if name != "run_seconds":
            row[f"{name}: difference"] = number(each["difference"], "+") + interval
            row[f"{name}: rank"] = number(each["rank"])
    order = [
        f"{k}{part}" for k in table["metric"].unique() for part in ("", ": difference", ": rank")
    ]
    text = pd.DataFrame(list(rows.values())).fillna("").reindex(columns=order, fill_value="")
    text = pd.concat([pd.DataFrame(list(rows), columns=["dataset", "setting"]), text], axis=1)
    shown = (text != "").any() & ((text.columns != "dataset") | (text["dataset"].nunique() > 1))
    return text.loc[:, shown]


def caption(table: pd.DataFrame) -> str:
    """What the numbers are."""
    reference = table.attrs.get("reference")
    paired = [f"Differences are from {reference}, paired within datasets and seeds."] * bool(
        reference
    )
    return " ".join(["Means, with 95% t intervals.", *paired, *table.attrs.get("notes", [])])


def markdown(table: pd.DataFrame) -> str:
    """A pipe table, and its caption."""

    def escaped(text: str) -> str:
        return re.sub(
            r"([\\`*\[\]<>|~&$]|(?<!\w)_+|_+(?!\w))",
            lambda m: "".join(f"\\{c}" for c in m[0]),
            text,
        ).replace("\n", " ")

    heading, *rows = _lines(text := laid_out(table), escaped, " | ")
    rule = " | ".join("---" if name in {"dataset", "setting"} else "--:" for name in text)
    return (
        "".join(f"| {row} |\n" for row in (heading, rule, *rows)) + f"\n{escaped(caption(table))}\n"
    )


def latex(table: pd.DataFrame) -> str:
    """A ``tabular`` that needs no package, with its caption as a comment."""
    text = laid_out(table)
    heading, *rows = (
        f"{row} \\\\"
        for row in _lines(text, lambda each: each.translate(str.maketrans(LATEX)), " & ")
    )
    columns = "".join("l" if name in {"dataset", "setting"} else "r" for name in text)
    comment = "% " + " ".join(caption(table).splitlines())
    lines = [comment, rf"\begin{{tabular}}{{{columns}}}", r"\hline", heading, r"\hline", *rows]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])


def _lines(text: pd.DataFrame, escaped: Callable[[str], str], separator: str) -> list[str]:
    return [separator.join(map(escaped, row)) for row in (text.columns, *text.to_numpy())]
