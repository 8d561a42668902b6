import base64
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jcoexp as jx
from jcoexp.cli import main
from jcoexp.runs.reports.parts import Section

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
    def findings(self):
        """The sentences that come before every figure and table."""
        return self.text.partition("Findings")[2].partition("\ncells\n")[0]

    @property
    def pictures(self):
        sources = [attributes["src"] for _, attributes in self.tags if "src" in attributes]
        return [base64.b64decode(each.removeprefix("data:image/png;base64,")) for each in sources]


@pytest.fixture
def drawn(monkeypatch):
    """The plots that a page asks for, by name, with their arguments. None is drawn."""
    calls = {}

    def note(_, caption, plot, *args, **options):
        calls.setdefault(plot.__name__, args)

    monkeypatch.setattr(Section, "draw", note)
    return calls


@pytest.fixture
def rewired():
    """Genes 1 to 5 are wired together in cluster 1 alone. Genes 18 to 20 mark the clusters."""
    adata = jx.simulate.modular_tissue(n_cells=900, n_genes=20, n_types=3, correlation=0)
    cluster = adata.obs["cell_type"].cat.codes.to_numpy()
    adata.X[:, :5] += np.random.default_rng(0).normal(0, 2, (900, 1)) * (cluster == 1)[:, None]
    adata.X[:, 17:] += 5 * np.eye(3)[cluster]
    adata.obs["cell_type"] = cluster.astype(str)
    jx.tl.cssn(adata, method="paper", normalize="none")
    return adata


@pytest.mark.parametrize("most", [200, 19])
def test_a_page_leads_with_what_passes_a_test(rewired, drawn, tmp_path, monkeypatch, most):
    monkeypatch.setattr("jcoexp.runs.reports.findings.MAX_GENES", most)
    monkeypatch.setattr("jcoexp.runs.reports.findings.MAX_CELLS", 40 * most)
    page = Page(jx.report(rewired, tmp_path / "page.html"))
    (table,) = drawn["rewiring"]
    first = table.iloc[0]
    genes = table.attrs["modules"][first["module"]]
    assert set(genes[:4]) <= {f"gene{k}" for k in range(1, 6)}
    assert first["group"].startswith("1 (gene19")
    assert (
        f"{first['module']} ({', '.join(genes[:4])}) is wired more tightly in 1 (" in page.findings
    )
    assert f"{first['correlation']:.2f} against" in page.findings
    assert "one network" not in page.findings
    assert list(drawn)[:2] == ["rewiring", "rewired_module"]
    assert ("19 largest hubs" in page.text) == ("a random 760" in page.text) == (most == 19)
    assert drawn["rewired_module"][0].n_obs == min(900, 40 * most)
    assert set(rewired.obs["cell_type"]) == {"0", "1", "2"}


def test_estimates_that_pass_no_test_are_not_findings(rewired, drawn, tmp_path):
    rewired.X = np.random.default_rng(0).normal(size=rewired.shape)
    rewired.obs["side"] = np.where(rewired.obsm["spatial"][:, 0] < 375, "left", "right")
    jx.tl.cssn(rewired, method="paper", normalize="none")
    page = Page(jx.report(rewired, tmp_path / "page.html", groupby="side"))
    assert "read them as one network" in page.findings
    assert "between groups of side" in page.findings
    assert "rewired_module" not in drawn
    with pytest.raises(jx.InputError, match="groupby='Side' not found"):
        jx.report(rewired, tmp_path / "page.html", groupby="Side")


def test_one_network_is_called_one(rewired, drawn, tmp_path):
    rewired.X = np.random.default_rng(0).normal(size=rewired.shape)
    jx.tl.cssn(rewired, method="paper", normalize="none", prior="pooled", nu=2000)
    page = Page(jx.report(rewired, tmp_path / "page.html"))
    assert "essentially one network" in page.findings
    assert "edge" not in drawn
    assert "most variable" not in page.text


@pytest.mark.slow
def test_results_of_format_1_are_reported(drawn, tmp_path):
    page = Page(jx.report(Path(__file__).parents[1] / "io/format1.h5ad", tmp_path / "page.html"))
    assert page.text.count("do not allow for other cells' molecules") == 2
    assert page.findings.count("pairs of genes changed") == 2
    assert page.findings.count("\nM2 ") == 2
    assert "left out" not in page.text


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
    assert f"M1 ({', '.join(jx.get.gene_lists(fitted)['M1'][:5])}) has" in page.findings
    assert f"M1 is enriched for {MARKUP}term" in page.findings
    assert f"1 ({MARKUP}gene" in page.text.partition("Markers of the clusters")[2]
    programs, section = jx.get.programs(fitted), page.text.partition("genes in a program")[2]
    assert ", ".join(programs.gene_lists()["P2"]) in section
    support = "\n".join(f"{value:.4g}" for value in programs.support.loc["P2"].round(2))
    assert support in section.partition("Support by dataset")[2]


@pytest.mark.slow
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
