from pathlib import Path

import pytest

import jcoexp as jx

STEPS = """
analysis = [
    {name = "hubs", n_genes = 6},
    {name = "enrich", gene_sets = "sets.gmt", of = "hubs"},
    {name = "enrich", gene_sets = "sets.gmt", list_file = "lists.gmt", save_as = "mine"},
    {name = "enrich", gene_sets = {two = ["gene1", "gene2"]}, min_size = 2, save_as = "inline"},
]
figure = {name = "enrichment", of = "enrich"}
"""


def test_files_are_beside_the_config_and_count_by_content(config):
    path, genes, names = config(STEPS), [f"gene{k}" for k in range(1, 11)], set()
    for sets, lists in [(10, 4), (10, 4), (10, 5), (9, 5)]:
        jx.io.write_gmt({"term": genes[:sets]}, "configs/sets.gmt")
        jx.io.write_gmt({"mine": genes[:lists]}, "configs/lists.gmt")
        (trial,) = jx.runs.plan.plan(jx.runs.config_files.load(path)[0])
        names.add(trial.name)
    assert len(names) == 3

    folder = Path("out/trials", jx.run(path, "out").table["trial"][0])
    tables = {file.stem: jx.io.read_table(file) for file in folder.glob("*.csv")}
    assert tables["enrich"]["overlap"][0] == tables["hubs"]["gene"].isin(genes[:9]).sum()
    assert tables["mine"]["overlap"].tolist() == [5]
    assert tables["inline"]["set_size"].tolist() == [2]
    assert (folder / "enrichment.png").is_file()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("figure = 'enrichment'", "draws a table"),
        ("analysis = 'hubs'\nfigure = {name = 'types', of = 'hubs'}", "no use for the table"),
        ("analysis = {name = 'enrich', gene_sets = 'absent.gmt'}", "relative to the config"),
        ("analysis = {name = 'survival', bulk = 'absent.h5ad'}", "relative to the config"),
        ("analysis = {name = 'compare_modules', others.a = 'x.h5ad'}", "relative to the config"),
        ("analysis = {name = 'survival', lists = 'mine.gmt'}", "list_file"),
    ],
)
def test_a_step_that_cannot_work_is_refused_before_the_fit(config, steps, message):
    with pytest.raises(jx.InputError, match=message):
        jx.run(config(steps), "out")
