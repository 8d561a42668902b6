from pathlib import Path

import numpy as np
import pytest

import jcoexp as jx
from jcoexp.cli import main


@pytest.fixture(autouse=True)
def files(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted.obs["time"], fitted.obs["event"] = np.arange(300.0), 1
    jx.write(fitted, "fit.h5ad")
    jx.write(fitted[:150].copy(), "half.h5ad")
    jx.io.write_gmt(jx.get.gene_lists(fitted), "sets.gmt")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("hubs", {"groupby": "cell_type", "n_genes": 3}),
        ("enrich", {"gene_sets": "sets.gmt", "lists": "variable_degree"}),
        ("module_clusters", {"resolution": 1.0}),
        ("cluster_markers", {"groupby": "batch"}),
        ("compare_scores", {"groupby": "cell_type"}),
        ("compare_scores", {"groupby": "cell_type", "use": "programs"}),
        ("compare_modules", {"others": "half.h5ad", "label": "whole"}),
        ("survival", {"bulk": "half.h5ad", "module": "M1"}),
    ],
)
def test_a_command_gives_the_table_of_python(fitted, name, options):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    assert main([name.replace("_", "-"), "fit.h5ad", "-o", "out.csv", *flags]) == 0
    expected = getattr(jx.tl, name)(fitted, **options).select_dtypes("number")
    assert len(expected)
    np.testing.assert_allclose(jx.io.read_table("out.csv")[expected.columns], expected)


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("hubs fit.h5ad --groupby cell_type", "type2: gene"),
        ("enrich fit.h5ad --gene-sets sets.gmt", "overlap"),
        ("compare-modules fit.h5ad --others half.h5ad", "half M1"),
        ("survival fit.h5ad", "median_high"),
    ],
)
def test_with_no_output_the_top_is_printed(capsys, command, printed):
    assert main(command.split()) == 0
    assert printed in capsys.readouterr().out


def test_tables_feed_analyses_and_plots():
    for command in [
        "hubs fit.h5ad -o hubs.xlsx",
        "enrich fit.h5ad --gene-sets sets.gmt --list-file hubs.xlsx -o terms.csv",
        "plot enrichment terms.csv -o terms.svg",
        "plot edge fit.h5ad gene1 gene2 --thresholded -o edge.png",
    ]:
        assert main(command.split()) == 0
    assert "M1" in Path("terms.svg").read_text("utf-8")
    assert Path("edge.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("plot edge fit.h5ad gene1 -o out.png", "Usage: jcoexp plot edge SOURCE FIRST SECOND"),
        ("plot types fit.h5ad --sampel a -o out.png", "Did you mean 'sample'"),
        ("plot types fit.h5ad -o fit.h5ad", "must end in a suffix such as"),
        ("plot survival absent.csv -o out.png", "cannot be read"),
        ("enrich fit.h5ad --gene-sets sets.gmt --list-file a.csv -o a.csv", "is an input"),
        ("compare-scores fit.h5ad --groupby arm", "--groupby 'arm' not found"),
        ("report fit.h5ad -o fit.h5ad", "must end in .html"),
    ],
)
def test_a_failure_is_one_message(capsys, command, message):
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
