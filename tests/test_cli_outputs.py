"""No output replaces an input, a protected file or a user's files in a store."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import jcoexp as jx
from jcoexp.cli import main


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    obs = pd.DataFrame({"kind": pd.Categorical([*"xyz"]), "age": [1, 2, 3]}, [*"abc"])
    jx.write(adata := ad.AnnData(np.ones((3, 2)), obs), "in.h5ad")
    return adata


@pytest.mark.parametrize(
    "command",
    [
        "score-modules in.h5ad --labels a.csv -o a.csv",
        "score-modules in.h5ad --coordinates a.csv -o ./run/../a.csv",
        "score-modules in.h5ad --modules a.csv -o link.csv",
        "score-modules run -o run/cells.csv",
        "score-modules run/cell_feature_matrix.h5 -o run/cells.csv",
        "module-preservation a.csv --modules in.h5ad -o a.csv",
        "enrich in.h5ad --gene-sets a.csv -o a.csv",
        "compare-modules in.h5ad --others in.h5ad,a.csv -o a.csv",
        "module-connectivity in.h5ad --list-file a.csv -o a.csv",
        "export modules run -o run/cells.csv",
        "export edges a.csv -o a.csv",
    ],
)
def test_an_input_is_never_the_output(command, capsys):
    Path("run").mkdir()
    for name in ("a.csv", "run/cells.csv", "run/cell_feature_matrix.h5"):
        Path(name).write_text("mine")
    Path("link.csv").symlink_to("a.csv")
    assert main(command.split()) == 1
    assert "input" in capsys.readouterr().err
    assert Path(command.split()[-1]).read_text() == "mine"


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr", "a.csv"])
def test_a_write_protected_output_is_refused(data, name):
    def write():
        return jx.io.write_table(data.obs, name) if name == "a.csv" else jx.write(data, name)

    write()
    Path(name).chmod(0o555)
    with pytest.raises(jx.InputError, match="write-protected"):
        write()
    Path(name).chmod(0o755)
    write()


@pytest.mark.parametrize("name", ["notes.txt", "obs/notes.txt", "X/a.png", "images/zarr.json"])
def test_a_users_file_in_a_store_is_kept(data, name):
    jx.write(data, "a.zarr")
    (file := Path("a.zarr", name)).parent.mkdir(exist_ok=True)
    file.write_text("mine")
    with pytest.raises(jx.InputError, match="would be lost"):
        jx.write(data, "a.zarr")
    assert file.read_text() == "mine"


def test_nothing_is_written_inside_a_store(data, capsys):
    jx.write(data, "a.zarr")
    assert main(["convert", "in.h5ad", "-o", "a.zarr/obs/new/b.h5ad"]) == 1
    assert "inside the zarr store" in capsys.readouterr().err
    with pytest.raises(jx.InputError, match="inside the zarr store"):
        jx.io.write_table(data.obs, "a.zarr/table.csv")


@pytest.mark.parametrize("name", ["in.h5ad", "in.zarr"])
def test_a_partial_table_keeps_the_other_labels_in_place(data, name):
    jx.write(data, name)
    Path("labels.csv").write_text("cell,kind,age\nb,new,20\n")
    assert main(["convert", name, "--labels", "labels.csv", "-o", name]) == 0
    assert jx.read(name).obs.to_dict("list") == {"kind": ["x", "new", "z"], "age": [1, 20, 3]}
