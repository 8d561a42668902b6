"""The examples of the manual run, and its links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from matplotlib import pyplot

from jcoexp.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page):
    return [(kind, text) for skip, kind, text in BLOCK.findall(page.read_text("utf-8")) if not skip]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(p, marks=[pytest.mark.slow] * (p.stem == "extending"))
        for p in PAGES
        if "tutorial" not in p.name and any(kind == "python" for kind, _ in blocks(p))
    ],
    ids=lambda page: page.stem,
)
def test_examples_run(page, tmp_path, monkeypatch):
    """A block whose first line is ``# file: NAME`` is saved, and the others run in order."""
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for kind, text in blocks(page):
        if named := re.match(r"# file: (\S+)", text):
            Path(named[1]).write_text(text, "utf-8")
        elif kind == "python":
            exec(compile(text, str(page), "exec"), namespace)
    pyplot.close("all")
    runs = [value for value in namespace.values() if type(value).__name__ == "Results"]
    assert all(results.failed.empty for results in runs)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_parse_and_links_resolve(page):
    text = page.read_text("utf-8")
    for line in re.findall(
        r"^jcoexp (?![^\n]*--help)((?:.*\\\n)*.*)",
        "\n".join(t for k, t in blocks(page) if k == "sh"),
        re.MULTILINE,
    ):
        app.parse_args(shlex.split(line.replace("\\\n", " "), comments=True), exit_on_error=False)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_signatures_of_the_tools_are_current():
    page = runpy.run_path(str(ROOT / "docs" / "make_stubs.py"))["page"]()
    stubs = ROOT / "jcoexp" / "tl" / "__init__.pyi"
    assert stubs.read_text("utf-8") == page, "run python docs/make_stubs.py"
    assert "    method: Literal['adaptive', 'paper'] = ...,\n" in page


def test_the_reference_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["page"]()
    assert (ROOT / "docs" / "api.md").read_text("utf-8") == page, "run python docs/make_api.py"
