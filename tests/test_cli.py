import subprocess
import sys

import pandas as pd
import pytest

import jcoexp as jx
from jcoexp.cli import main


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from jcoexp.cli import main; main(['cssn', '--help']);"
        "print({'jax', 'anndata', 'numpy', 'pandas'} & set(sys.modules))"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "--m-info" in printed
    assert printed.endswith("set()\n")


@pytest.mark.slow
def test_the_demo_leaves_results_and_figures(tmp_path):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    assert jx.get.networks(jx.read(tmp_path / "cssn.h5ad")).degree().to_numpy().any()
    assert jx.get.modules(jx.read(tmp_path / "sclm.h5ad"))["module"].nunique() == 4
    for name in ("cssn.png", "sclm.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


def test_cssn_matches_python(tissue, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jx.write(tissue, "in.zarr")
    flags = "--method paper --m-info 20 --nu 50 --threshold 0.2 --genes gene1,gene2,gene7"
    assert main(f"cssn in.zarr -o out.h5ad {flags}".split()) == 0
    jx.tl.cssn(tissue, method="paper", m_info=20, nu=50, threshold=0.2, genes=[0, 1, 6])
    assert jx.get.networks(jx.read("out.h5ad")).degree().equals(jx.get.networks(tissue).degree())


def test_sclm_takes_several_files(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jx.write(cohort[:70].copy(), "batch1.h5ad")
    jx.write(cohort[70:, ::-1].copy(), "batch2.h5ad")
    command = "sclm batch1.h5ad batch2.h5ad -o out.h5ad --method paper --n-modules 3"
    assert main(command.split()) == 0
    jx.tl.sclm(cohort, method="paper", n_modules=3)
    assert jx.get.modules(jx.read("out.h5ad")).equals(jx.get.modules(cohort))


def test_cssn_reads_and_prepares_tables(counted_tissue, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counted_tissue.to_df().T.to_csv("counts.csv.gz")
    pd.DataFrame(counted_tissue.obsm["spatial"], counted_tissue.obs_names, ["x", "y"]).to_csv(
        "1,2.csv"
    )
    flags = (
        "--genes-in rows --coordinates 1,2.csv --cluster --cell-type-key kind --drop-genes gene2"
    )
    assert main(f"cssn counts.csv.gz -o out.h5ad --method paper {flags}".split()) == 0
    adata = jx.pp.prepare(counted_tissue, cluster=True, cell_type_key="kind", drop_genes="gene2")
    jx.tl.cssn(adata, method="paper", cell_type_key="kind")
    assert jx.get.networks(jx.read("out.h5ad")).degree().equals(jx.get.networks(adata).degree())


def test_convert_filters_samples(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort[:70].to_df().to_csv("large.csv")
    cohort[70:].to_df().to_csv("small.csv")
    command = "convert large.csv small.csv -o out.zarr --batch-key donor --min-cells-per-sample 60"
    assert main(command.split()) == 0
    assert list(jx.read("out.zarr").obs["donor"]) == ["large"] * 70


def test_filtered_data_never_replace_their_source(tissue, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    jx.write(tissue, "in.h5ad")
    assert main(["convert", "in.h5ad", "-o", "in.h5ad", "--drop-genes", "gene1"]) == 1
    assert "would lose" in capsys.readouterr().err
    assert jx.read("in.h5ad").shape == tissue.shape


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("cssn in.h5ad -o out.h5ad --cell-type-key kind", "--cell-type-key 'kind' not found"),
        ("cssn in.h5ad -o out.h5ad --m-info many", "--m-info 'many'"),
        ("cssn in.h5ad -o out.h5ad --min-cells-per-type 999", "--min-cells-per-type 999 would"),
        ("cssn absent.h5ad -o out.h5ad", "does not exist"),
        ("cssn in.h5ad -o out.csv", "must end in .h5ad"),
        ("sclm in.h5ad -o out.h5ad", "no counts were found"),
        ("sclm in.h5ad out.h5ad -o out.h5ad", "one of several inputs"),
    ],
)
def test_a_failure_is_one_message_and_keeps_the_output(
    tissue, tmp_path, monkeypatch, capsys, command, message
):
    monkeypatch.chdir(tmp_path)
    jx.write(tissue, "in.h5ad")
    (tmp_path / "out.h5ad").write_text("earlier")
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert (tmp_path / "out.h5ad").read_text() == "earlier"


def test_a_default_column_can_be_turned_off(counted_tissue, tmp_path):
    del counted_tissue.obs["cell_type"]
    jx.write(counted_tissue, source := tmp_path / "in.h5ad")
    assert main(["cssn", str(source), "-o", str(source), "--cell-type-key", "None"]) == 0
    assert list(jx.read(source).uns["cssn"]["types"]) == ["all"]
