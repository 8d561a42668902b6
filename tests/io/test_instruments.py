import gzip
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import io, sparse

import jcoexp as jx

COUNTS = np.array([[1, 0, 2, 5, 7], [0, 3, 0, 6, 8], [4, 0, 0, 0, 9]])
BARCODES = ["AAAC-1", "CCCG-1", "GGGT-1"]
FEATURES = {
    "id": ["E1", "E2", "E3", "N1", "P1"],
    "name": ["NA", "Sst", "Sst", "Probe_1", "CD3"],
    "feature_type": [*["Gene Expression"] * 3, "Negative Control Probe", "Antibody Capture"],
}


def write_mtx(folder, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    with gzip.open(folder / f"{prefix}matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, sparse.coo_array(COUNTS.T))
    for name, table in {"features": FEATURES, "barcodes": BARCODES}.items():
        path = folder / f"{prefix}{name}.tsv.gz"
        pd.DataFrame(table).to_csv(path, sep="\t", header=False, index=False)
    return folder


def write_h5(path, groups=("matrix",)):
    matrix = sparse.csc_array(COUNTS.T)
    with h5py.File(path, "w") as file:
        for group in groups:
            for name in ("data", "indices", "indptr", "shape"):
                file[f"{group}/{name}"] = getattr(matrix, name)
            texts = {f"features/{name}": column for name, column in FEATURES.items()}
            if group != "matrix":
                texts = {"genes": FEATURES["id"], "gene_names": [group + n for n in "ABCDE"]}
            for name, column in (texts | {"barcodes": BARCODES}).items():
                file[f"{group}/{name}"] = np.array(column, "S")
    return path


def assert_genes(adata):
    assert list(adata.var_names) == ["NA", "Sst", "Sst-1"]
    assert sorted(adata.uns["features_left_out"]) == ["CD3", "Probe_1"]
    np.testing.assert_array_equal(adata.X.toarray(), COUNTS[: adata.n_obs, :3])


def test_10x_matrices(tmp_path, caplog):
    write_mtx(tmp_path / "run" / "outs" / "filtered_feature_bc_matrix")
    for path in (tmp_path / "run", write_h5(tmp_path / "any.h5")):
        assert_genes(adata := jx.read(path))
        assert list(adata.obs_names) == BARCODES
        assert list(jx.read(path, gene_names="ids").var_names) == ["E1", "E2", "E3"]
        assert "Probe_1" in jx.read(path, keep_controls=True).var_names
    assert "Left out 1 control probes: 'Probe_1'" in caplog.text


def test_samples_in_one_folder_are_named_one_by_one(tmp_path):
    write_mtx(write_mtx(tmp_path, "GSM1_"), "GSM2_")
    with pytest.raises(jx.InputError, match="several matrices"):
        jx.read(tmp_path)
    adata = jx.read(sorted(tmp_path.glob("*.mtx.gz")), batch_key="sample")
    assert list(adata.obs["sample"]) == ["GSM1_matrix"] * 3 + ["GSM2_matrix"] * 3
    assert sorted(adata.uns["features_left_out"]) == ["CD3", "Probe_1"]
    (tmp_path / "GSM1_barcodes.tsv.gz").write_bytes(gzip.compress(b"AAAC-1\n"))
    with pytest.raises(jx.InputError, match="3 barcodes, but names 5 and 1"):
        jx.read(tmp_path / "GSM1_matrix.mtx.gz")


def test_one_of_several_genomes_must_be_chosen(tmp_path):
    path = write_h5(tmp_path / "both.h5", ["hg", "mm"])
    with pytest.raises(jx.InputError, match=r"'hg', 'mm'. Pass genome="):
        jx.read(path)
    assert jx.read(path, genome="mm").var_names[0] == "mmA"


@pytest.mark.parametrize(
    "name", ["tissue_positions_list.csv", "tissue_positions.csv", "tissue_positions.parquet"]
)
def test_visium(tmp_path, name):
    write_mtx(tmp_path / "raw_feature_bc_matrix")
    (tmp_path / "spatial").mkdir()
    columns = [
        "barcode",
        "in_tissue",
        "array_row",
        "array_col",
        "pxl_row_in_fullres",
        "pxl_col_in_fullres",
    ]
    rows = [
        ["TTTT-1", 0, 0, 0, 1, 2],
        ["GGGT-1", 0, 0, 1, 3, 4],
        ["CCCG-1", 1, 1, 0, 5, 6],
        ["AAAC-1", 1, 1, 1, 7, 8],
    ]
    table, path = pd.DataFrame(rows, columns=columns), tmp_path / "spatial" / name
    if name.endswith("parquet"):
        table.to_parquet(path)
    else:
        table.to_csv(path, header="list" not in name, index=False)
    assert_genes(adata := jx.read(tmp_path))
    assert adata.obsm["spatial"].tolist() == [[8, 7], [6, 5]]
    assert list(adata.uns["cells_left_out"]) == ["GGGT-1"]


def test_xenium(tmp_path, caplog):
    write_h5(tmp_path / "cell_feature_matrix.h5")
    assert "spatial" not in jx.read(tmp_path).obsm
    assert "cells.csv is not beside" in caplog.text
    cells = {"cell_id": BARCODES[::-1], "x_centroid": [3, 2, 1], "y_centroid": 0.5, "cell_area": 9}
    pd.DataFrame(cells).to_csv(tmp_path / "cells.csv.gz", index=False)
    assert_genes(adata := jx.read(tmp_path))
    assert adata.obsm["spatial"].tolist() == [[1, 0.5], [2, 0.5], [3, 0.5]]
    assert list(adata.obs["cell_area"]) == [9, 9, 9]


@pytest.mark.parametrize(("first", "second"), [("cell", "EntityID"), ("", "")])
def test_merscope_keeps_every_digit_of_an_id(tmp_path, first, second):
    a, b = "112824700230101249", "112824700230101250"
    (tmp_path / "cell_by_gene.csv").write_text(f"{first},A,B,Blank-1\n{a},1,2,3\n{b},4,5,6\n")
    metadata = f"{second},fov,center_x,center_y,min_x,min_y\n{b},,3,4,0,0\n{a},,1,2,0,0\n"
    (tmp_path / "cell_metadata.csv").write_text(metadata)
    adata = jx.read(tmp_path)
    assert adata.to_df().to_dict("index") == {a: {"A": 1, "B": 2}, b: {"A": 4, "B": 5}}
    assert adata.obsm["spatial"].tolist() == [[1, 2], [3, 4]]


def test_cosmx_numbers_cells_within_fields_of_view(tmp_path):
    counts = "fov,cell_ID,A,Bex1/2,NegPrb1\n1,0,90,90,9\n1,1,1,2,0\n2,0,80,80,8\n2,1,3,4,1\n"
    (tmp_path / "Run_exprMat_file.csv").write_text(counts)
    (tmp_path / "Run_metadata_file.csv").write_text(
        "fov,cell_ID,CenterX_local_px,CenterY_local_px,CenterX_global_px,CenterY_global_px\n"
        "2,1,5,5,105,6\n1,1,5,5,5,7\n"
    )
    adata = jx.read(tmp_path)
    assert adata.to_df().to_dict("list") == {"A": [1, 3], "Bex1/2": [2, 4]}
    assert list(adata.obs_names) == ["1_1", "2_1"]
    assert adata.obsm["spatial"].tolist() == [[5, 7], [105, 6]]
    assert list(adata.uns["cells_left_out"]) == ["1_0", "2_0"]
    jx.write(adata, tmp_path / "saved.h5ad")


def test_a_folder_of_plainly_named_tables(tmp_path):
    (tmp_path / "s_expression.txt").write_text("a\tb\nu\t1\t2\nv\t3\t4\n")
    (tmp_path / "s_coordinates.txt").write_text("ID\tX\tY\nb\t3\t4\na\t1\t2\n")
    assert jx.read(tmp_path).obsm["spatial"].tolist() == [[1, 2], [3, 4]]
    (tmp_path / "raw_counts.txt").touch()
    with pytest.raises(jx.InputError, match="Name the file of expression"):
        jx.read(tmp_path)


def test_the_table_of_a_spatialdata_store(tissue, tmp_path):
    store = tmp_path / "data.zarr"
    zarr.open_group(store).create_group("tables")
    jx.write(tissue, tmp_path / "table.zarr")
    (tmp_path / "table.zarr").rename(store / "tables" / "cells.zarr")
    np.testing.assert_array_equal(jx.read(store).obsm["spatial"], tissue.obsm["spatial"])
    with pytest.raises(jx.InputError, match="SpatialData store"):
        jx.write(tissue, store)
    jx.write(tissue, tmp_path / "table.zarr")
    (tmp_path / "table.zarr").rename(store / "tables" / "nuclei.zarr")
    with pytest.raises(jx.InputError, match=r"2 tables. Read one"):
        jx.read(store)


def test_reading_h5ad_imports_no_other_reader(tissue, tmp_path):
    jx.write(tissue, tmp_path / "a.h5ad")
    unwanted = {
        "scanpy",
        "openpyxl",
        "networkx",
        "pyarrow.csv",
        "jcoexp.io.readers",
        "jcoexp.pairs",
    }
    code = f"import sys, jcoexp as jx; jx.read(sys.argv[1]); print({unwanted} & set(sys.modules))"
    command = [sys.executable, "-c", code, tmp_path / "a.h5ad"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "set()\n"


def test_real_10x_files_agree_with_each_other_and_with_scipy(shared):
    folder = shared / "vendor"
    text, binary = jx.read(folder / "10x_v3_mtx"), jx.read(folder / "10x_h5")
    pd.testing.assert_frame_equal(text.to_df(), binary.to_df())
    expected = io.mmread(folder / "10x_v3_mtx" / "matrix.mtx.gz", spmatrix=False)
    np.testing.assert_array_equal(text.X.toarray(), expected.toarray().T)
    assert jx.read(folder / "10x_h5" / "multiple_genomes.h5", genome="hg19_chr21").shape == (
        12,
        343,
    )


@pytest.mark.parametrize(
    ("name", "shape", "table", "axes"),
    [
        ("xenium", (526, 27), "cells.csv.gz", [1, 2]),
        ("merscope", (1058, 49), "cell_metadata.csv", [3, 4]),
        ("visium", (3352, 815), "spatial/tissue_positions_list.csv", [5, 4]),
        ("genes_x_cells", (5328, 33), "osmFISH_prep_cell_coordinates.txt", [1, 2]),
        ("cosmx", (27, 950), "Run5642_S3_Quarter_metadata_file.csv", [6, 7]),
    ],
)
def test_real_instruments_files(shared, name, shape, table, axes):
    adata = jx.read(shared / "vendor" / name)
    path = shared / "vendor" / name / table
    cells = pd.read_csv(path, sep="\t" if "txt" in table else ",", header=None, dtype=str)
    cells.index = cells[0] + "_" + cells[1] if name == "cosmx" else cells[0]
    assert adata.shape == shape
    expected = cells.loc[adata.obs_names, axes].astype(float)
    np.testing.assert_array_equal(adata.obsm["spatial"], expected)


def test_the_real_r_table_matches_pandas(shared):
    adata = jx.read(shared / "vendor" / "genes_x_cells")
    path = shared / "vendor" / "genes_x_cells" / "osmFISH_prep_expression.txt"
    np.testing.assert_array_equal(adata.X, pd.read_csv(path, sep="\t").T)
    assert adata.obs.loc["cell_778", "ClusterName"] == "Inhibitory_CP"
