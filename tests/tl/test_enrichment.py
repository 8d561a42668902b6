import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jcoexp as jx


@pytest.fixture
def sets(fitted):
    """The first module, a set that is mostly outside the data, and random ones."""
    generator = np.random.default_rng(0)
    drawn = {f"set{k}": list(generator.choice(fitted.var_names, 5 + k, False)) for k in range(20)}
    wide = [*fitted.var_names[:9], *(f"other{k}" for k in range(900))]
    return {"planted": jx.get.gene_lists(fitted)["M1"], "wide": wide} | drawn


def test_p_values_are_fishers_and_q_values_benjamini_and_hochbergs(fitted, sets):
    table, lists = jx.tl.enrich(fitted, gene_sets=sets), jx.get.gene_lists(fitted)
    assert len(table) == len(lists) * len(sets)
    for row in table.itertuples():
        listed, held = (fitted.var_names.isin(each) for each in (lists[row.group], sets[row.term]))
        counts = pd.crosstab(listed, held).to_numpy()
        assert row.p == pytest.approx(stats.fisher_exact(counts, "greater").pvalue, rel=1e-9)
        assert set(filter(None, row.genes.split(", "))) == set(fitted.var_names[listed & held])
    for _, rows in table.groupby("group"):
        np.testing.assert_allclose(rows["q"], stats.false_discovery_control(rows["p"]))
    assert table.loc[0, ["group", "term"]].tolist() == ["M1", "planted"]


def test_the_background_is_the_analysed_genes(tissue):
    jx.tl.cssn(tissue, method="paper", genes=list(range(12)))
    sets = {"term": [*tissue.var_names[6:], "unmeasured"]}
    sizes = {
        background: jx.tl.enrich(tissue, gene_sets=sets, background=background).iloc[0]
        for background in ("analysed", "measured", "annotated")
    }
    assert [(row.background, row.set_size) for row in sizes.values()] == [
        (12, 6),
        (20, 14),
        (21, 15),
    ]


def test_lists_of_any_form_agree(fitted, sets, tmp_path):
    expected, lists = jx.tl.enrich(fitted, gene_sets=sets), jx.get.gene_lists(fitted)
    jx.io.write_gmt(sets, tmp_path / "sets.gmt.gz")
    for name in ("lists.gmt", "lists.csv", "lists.xlsx"):
        jx.io.write_modules(fitted, tmp_path / name)
    forms = [{"lists": lists}, {"lists": fitted.var["module"]}]
    for form in forms + [{"list_file": file} for file in tmp_path.glob("lists.*")]:
        found = jx.tl.enrich(fitted, gene_sets=tmp_path / "sets.gmt.gz", **form)
        np.testing.assert_array_equal(found[["q", "p"]], expected[["q", "p"]])
    assert expected["q"].is_monotonic_increasing


def test_a_list_saved_by_a_spreadsheet(fitted, tmp_path):
    (tmp_path / "mine.csv").write_text("My genes\r\n\r\nGene;Score\r\n gene1 ;0,5\r\ngene2;1\r\n")
    sets = {"first": list(fitted.var_names[:6])}
    table = jx.tl.enrich(fitted, gene_sets=sets, list_file=tmp_path / "mine.csv")
    assert table["genes"].tolist() == ["gene1, gene2"]


def test_a_term_with_only_a_code_gets_its_description(fitted, tmp_path):
    jx.io.write_gmt({"GO:0007268": fitted.var_names[:8]}, tmp_path / "go.gmt", "synapse")
    table = jx.tl.enrich(fitted, gene_sets=tmp_path / "go.gmt")
    assert set(table["term"]) == {"synapse (GO:0007268)"}


def test_another_species_is_named(fitted, sets):
    human = {term: [gene.upper() for gene in genes] for term, genes in sets.items()}
    with pytest.raises(jx.InputError, match=r"another species.*'GENE\d+'.*ignore_case"):
        jx.tl.enrich(fitted, gene_sets=human)
    relaxed = jx.tl.enrich(fitted, gene_sets=human, ignore_case=True)
    assert relaxed["p"].equals(jx.tl.enrich(fitted, gene_sets=sets)["p"])


def test_another_kind_of_name_is_named(fitted, sets):
    fitted.var["symbol"] = "S" + fitted.var_names
    symbols = {term: [f"S{gene}" for gene in genes] for term, genes in sets.items()}
    with pytest.raises(jx.InputError, match="Pass gene_symbols='symbol'"):
        jx.tl.enrich(fitted, gene_sets=symbols)
    assert jx.tl.enrich(fitted, gene_sets=symbols, gene_symbols="symbol")["term"][0] == "planted"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lists": "mine.gmt"}, "list_file"),
        ({"lists": ["absent", "missing", "gene1"]}, "2 of the 3 listed genes"),
        ({"min_size": 99}, "No gene set has from 99"),
        ({"groupby": "cell_type"}, "variable_degree or hubs"),
    ],
)
def test_bad_input(fitted, sets, options, message):
    with pytest.raises(jx.InputError, match=message):
        jx.tl.enrich(fitted, gene_sets=sets, **options)
