import base64
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest

import jcoexp as jx
from jcoexp.cli import main

MARKUP = '<b title="x">&amp;'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data + "\n"

    @property
    def pictures(self):
        sources = [attributes["src"] for _, attributes in self.tags if "src" in attributes]
        return [base64.b64decode(each.removeprefix("data:image/png;base64,")) for each in sources]


def test_a_page_is_self_contained_and_names_stay_text(fitted, tmp_path):
    fitted.var_names = MARKUP + fitted.var_names
    fitted.obs[MARKUP] = MARKUP + fitted.obs["cell_type"].astype(str)
    jx.tl.cssn(fitted, method="paper", sample_key="batch", cell_type_key=MARKUP)
    jx.io.write_gmt({f"{MARKUP}term": jx.get.gene_lists(fitted)["M1"]}, tmp_path / "sets.gmt")
    before = repr(fitted)
    page = Page(jx.report(fitted, tmp_path / "a&b.html", gene_sets=tmp_path / "sets.gmt"))

    assert repr(fitted) == before
    assert not {"b", "script", "link"} & {tag for tag, _ in page.tags}
    assert all(attributes.get("href", "#")[0] == "#" for _, attributes in page.tags)
    assert len(page.pictures) > 10
    assert "left out" not in page.text
    assert all(picture.startswith(b"\x89PNG") for picture in page.pictures)
    for name in ("gene", "type", "term"):
        assert MARKUP + name in page.text
    programs, section = jx.get.programs(fitted), page.text.partition("genes in a program")[2]
    assert ", ".join(programs.gene_lists()["P2"]) in section
    support = "\n".join(f"{value:.4g}" for value in programs.support.loc["P2"].round(2))
    assert support in section.partition("Support by dataset")[2]


def test_a_part_that_cannot_be_made_is_named(fitted, tmp_path):
    del fitted.uns["sclm"], fitted.obs["cell_type"]
    jx.tl.cssn(fitted, sample_key="batch", cell_type_key=None, threshold=0.4, nu=70)
    jx.io.write_gmt({"human": fitted.var_names.str.upper()}, tmp_path / "sets.gmt")
    page = Page(jx.report(fitted, tmp_path / "page.html", gene_sets=tmp_path / "sets.gmt"))
    assert "another species" in page.text
    assert page.pictures


def test_fits_with_no_edge_and_no_module_are_reported(fitted, tmp_path):
    fitted.uns["cssn"]["threshold"] = 0.999
    fitted.var["module"] = pd.Categorical([None] * fitted.n_vars)
    del fitted.uns["sclm"]["programs"]
    jx.write(fitted, tmp_path / "fit.h5ad")
    assert main(["report", str(tmp_path / "fit.h5ad")]) == 0
    page = Page(tmp_path / "fit.html")
    assert "No cell has an edge" in page.text
    assert "No modules were found" in page.text
    assert "Programs" not in page.text


def test_a_sweep_is_reported_with_its_failures(config):
    results = jx.run(config("[sweep]\n'method.cell_type_key' = ['cell_type', '<b>']"), "out")
    assert main(["report", "out"]) == 0
    page = Page("out/report.html")
    assert len(page.pictures) == 1
    assert f"{results.best['edge_error']:.4g}" in page.text
    assert "1 of 2 trials failed" in page.text
    assert "cell_type_key='<b>' not found" in page.text


def test_data_with_no_result_are_refused(tissue, tmp_path):
    with pytest.raises(jx.InputError, match="no result to report"):
        jx.report(tissue, tmp_path / "page.html")
