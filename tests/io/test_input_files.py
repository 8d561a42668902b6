"""The files that are hashed and protected are those that are read."""

import pandas as pd
import pytest

import jcoexp as jx
from jcoexp.io.input_files import input_files
from tests.io.test_downloads import CELLS, PLACES, SPOTS, compress
from tests.io.test_instruments import write_h5, write_mtx

VISIUM = "filtered_feature_bc_matrix"


@pytest.mark.parametrize(
    ("matrix", "table"),
    [
        (f"{VISIUM}.h5", "spatial/tissue_positions_list.csv"),
        (f"A_{VISIUM}.h5", "A_spatial/tissue_positions_list.csv"),
        (f"{VISIUM}_A.h5", "spatial_A/tissue_positions_list.csv"),
        (f"{VISIUM}_A.h5.gz", "tissue_positions_list_A.csv"),
        (f"GSM1_{VISIUM}_A.h5", "spatial/GSM1_tissue_positions_list_A.csv"),
        (f"A_{VISIUM}", "A_spatial/tissue_positions_list.csv"),
        (f"{VISIUM}/matrix.mtx", "spatial/tissue_positions_list.csv"),
        ("genes_cell_feature_matrix.h5.gz", "genes_cells.csv"),
        ("Brain_cell_by_gene_S1.csv", "Brain_cell_metadata_S1.csv"),
    ],
)
def test_a_matrix_brings_its_table_of_cells(tmp_path, matrix, table):
    path, cells = tmp_path / matrix, tmp_path / table
    if ".h5" in matrix:
        written = write_h5(tmp_path / matrix.removesuffix(".gz"))
        if written != path:
            compress(written)
    elif ".csv" in matrix:
        pd.DataFrame({"A": 1, "B": 2}, CELLS.index[::-1]).to_csv(path)
    else:
        folder = write_mtx(tmp_path / matrix.partition("/")[0])
        path = next(folder.glob("matrix.mtx*")) if "/" in matrix else folder
    cells.parent.mkdir(exist_ok=True)
    cells.write_text(SPOTS if "positions" in table else CELLS.to_csv())
    read = sorted(filter(type(path).is_file, tmp_path.rglob("*")))
    (tmp_path / "B_cells.csv").write_text("another sample")
    assert jx.read(path).obsm["spatial"].tolist() == PLACES
    assert input_files(path) == read


def test_a_matrix_of_any_name(tmp_path):
    compress(write_h5(tmp_path / "lung.h5"))
    assert input_files(tmp_path / "lung.h5.gz") == [tmp_path / "lung.h5.gz"]
    write_mtx(tmp_path / "mtx", "lung.")
    files = sorted((tmp_path / "mtx").iterdir())
    assert input_files(next(file for file in files if ".mtx" in file.name)) == files


def test_input_that_cannot_be_read_is_left_for_the_reader_to_report(tmp_path):
    (tmp_path / "matrix.mtx").touch()
    assert input_files(tmp_path) == input_files(tmp_path / "matrix.mtx") == [*tmp_path.iterdir()]
    assert input_files(tmp_path / "absent" / "cell_by_gene.csv") == []
