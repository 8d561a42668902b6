"""Write api.md from the package's own signatures, docstrings and option models."""

import inspect
from pathlib import Path

import jcoexp as jx

SECTIONS = {
    "tl": "Tools",
    "get": "Results",
    "pp": "Preparing",
    "pl": "Plots",
    "io": "Files",
    "simulate": "Simulators",
    "metrics": "Metrics",
    "cssn": "CSSN on arrays",
    "sclm": "scLM on arrays",
}
INTRODUCTION = """\
# Reference

Made from the code by `python docs/make_api.py`; `help(function)` has each whole docstring.
An option has one name and default in Python, in [configs](configs.md) and on the command line, where
`m_info` is `--m-info`. `jx.read`, `jx.write` and `jx.run` are at the top level.
Bad input raises `jx.InputError`, a `ValueError`.
"""


def summary(thing: object) -> str:
    return " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split()).replace("``", "`")


def call(name: str, thing: object) -> str:
    """The call without annotations, and without the options, which have a table."""
    if not inspect.isroutine(inspect.unwrap(thing)):
        return name
    options, words = getattr(getattr(thing, "options", None), "model_fields", {}), []
    for each in inspect.signature(thing).parameters.values():
        if each.name not in {"self", *options}:
            default = getattr(each.default, "__name__", repr(each.default))
            stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
            words.append(stars + each.name + ("" if each.default is each.empty else f"={default}"))
    return f"{name}({', '.join(words + ['**options'] * bool(options))})"


def row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def functions(prefix: str, things: dict[str, object]) -> list[str]:
    rows = [row(f"`{call(prefix + name, each)}`", summary(each)) for name, each in things.items()]
    return ["", "| Call | What it gives |", "|---|---|", *rows]


def option_tables(things: dict[str, object]) -> list[str]:
    """A table for each model. The options of hardware are described once, on their own page."""
    lines, users = [], {}
    for name, thing in things.items():
        users.setdefault(getattr(thing, "options", None), []).append(f"`{name}`")
    for model, names in users.items():
        fields = dict(getattr(model, "model_fields", {}))
        hardware = [fields.pop(k) for k in jx.options.DeviceOptions.model_fields if k in fields]
        if fields:
            lines += ["", f"### Options of {', '.join(names)}", ""]
            lines += ["With those of [hardware](hardware.md#options).", ""] * bool(hardware)
            lines += ["| Option | Default | Meaning |", "|---|---|---|"]
        for name, field in fields.items():
            default = "required" if field.is_required() else f"`{field.default!r}`"
            lines.append(row(f"`{name}`", default, field.description or ""))
    return lines


def page() -> str:
    lines = []
    for name, title in SECTIONS.items():
        module = getattr(jx, name)
        things = {k: v for k in module.__all__ if callable(v := getattr(module, k))}
        lines += ["", f"## {title}: `jx.{name}`", *functions("", things), *option_tables(things)]
        if name == "get":
            queries = inspect.getmembers(jx.get.Networks, inspect.isfunction)
            lines += functions("networks.", {k: v for k, v in queries if k[0] != "_"})
    return INTRODUCTION + "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
