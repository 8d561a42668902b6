"""Write jcoexp/tl/__init__.pyi, so that editors and type checkers know every tool's options."""

import annotationlib
import inspect
import re
import typing
from pathlib import Path

import jcoexp as jx

HEADER = """\
# Made from the option models by python docs/make_stubs.py.
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp import get
from jcoexp.get import Programs
from jcoexp.get.module_table import ModuleSource

"""


def spelt(annotation: object) -> str:
    """A field's type, widened to what its validator takes."""
    text = re.sub(
        r"\b(typing|collections\.abc|pathlib)\.", "", inspect.formatannotation(annotation)
    )
    text = text.replace("list[", "Iterable[").replace("dict[", "Mapping[")
    text = re.sub(r"\bPath\b", "Path | str", text)
    return "Any" if re.search(r"\w\.\w|Annotated", text) else text


def stub(name: str) -> str:
    function = getattr(jx.tl, name)
    own = annotationlib.get_annotations(function, format=annotationlib.Format.STRING)
    model = getattr(function, "options", None)
    options = {k: spelt(v) for k, v in typing.get_type_hints(model).items()} if model else {}
    words = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        default = "" if each.default is each.empty else " = ..."
        stars = "**" * (each.kind is each.VAR_KEYWORD)
        words.append(f"{stars}{each.name}: {own.get(each.name) or options[each.name]}{default}")
    if model and model.alias():
        words.append(f"{model.alias()}: str | None = ...")
    summary = inspect.getdoc(function).split("\n\n")[0]
    lines = "".join(f"    {word},\n" for word in words)
    return f'def {name}(\n{lines}) -> {own["return"]}:\n    """{summary}"""\n'


def page() -> str:
    return HEADER + "\n".join(map(stub, jx.tl.__all__))


if __name__ == "__main__":
    Path(jx.tl.__file__).with_suffix(".pyi").write_text(page(), encoding="utf-8")
