"""Loom, R's files, zipped zarr, Visium HD, Cell Ranger 2 and coordinates without ids."""

import json
import os
import shutil
import subprocess
import sys

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import rdata
from scipy import io, sparse

import jcoexp as jx

CELLS, GENES = [f"cellid_{k:09d}-1" for k in (1, 2, 4)], ["MT-A", "NA", "MT-B", "Sst"]
COUNTS = np.arange(12).reshape(3, 4)


def assert_whole(adata):
    assert (adata.obs_names.tolist(), adata.var_names.tolist()) == (CELLS, GENES)
    assert np.array_equal(sparse.csr_array(adata.X[:]).toarray(), COUNTS)


def write_h5(path):
    path.parent.mkdir(parents=True)
    matrix = sparse.csr_matrix(COUNTS)
    arrays = {key: getattr(matrix, key) for key in ("data", "indices", "indptr")}
    arrays |= {"shape": [4, 3], "barcodes": CELLS, "features/name": GENES, "features/id": GENES}
    with h5py.File(path, "w") as file:
        for key, values in arrays.items():
            file[f"matrix/{key}"] = values


@pytest.fixture
def adata():
    return ad.AnnData(
        sparse.csr_matrix(COUNTS), pd.DataFrame(index=CELLS), pd.DataFrame(index=GENES)
    )


def test_loom(tmp_path):
    with h5py.File(tmp_path / "a.loom", "w") as file:
        file["matrix"], file["layers/spliced"] = COUNTS.T, 2 * COUNTS.T
        file["row_attrs/Gene"], file["col_attrs/CellID"] = np.array(GENES, "S"), CELLS
        file["col_attrs/cell_type"], file["col_attrs/spatial"] = ["a", "b", "a"], COUNTS[:, :2]
    assert_whole(found := jx.read(tmp_path / "a.loom"))
    assert found.obs["cell_type"].tolist() == ["a", "b", "a"]
    assert (found.layers["spliced"].sum(), found.obsm["spatial"].shape) == (132, (3, 2))


def test_r_files_are_read_or_refused_with_the_line_that_converts_them(tmp_path):
    frame = pd.DataFrame(
        1.0 * COUNTS.T, pd.Index(GENES, dtype=object), pd.Index(CELLS, dtype=object)
    )
    rdata.write_rds(tmp_path / "a.rds", frame)
    assert_whole(jx.read(tmp_path / "a.rds"))
    rdata.write_rda(tmp_path / "two.rda", {"a": frame, "b": frame})
    (tmp_path / "broken.rds").write_bytes(b"no R")
    for name in ("two.rda", "broken.rds"):
        with pytest.raises(jx.InputError, match="anndataR::write_h5ad"):
            jx.read(tmp_path / name)


@pytest.mark.parametrize("backed", [False, True])
@pytest.mark.parametrize("with_folder", [False, True])
def test_a_zipped_store(adata, tmp_path, with_folder, backed):
    jx.write(adata, tmp_path / "a.zarr")
    inside = (tmp_path, "a.zarr") if with_folder else (tmp_path / "a.zarr",)
    assert_whole(jx.read(shutil.make_archive(tmp_path / "b.zarr", "zip", *inside), backed=backed))


def test_visium_hd_prefers_cells_to_bins(tmp_path):
    for size in (2, 8):
        folder = tmp_path / "outs" / "binned_outputs" / f"square_00{size}um"
        write_h5(folder / "filtered_feature_bc_matrix.h5")
        (folder / "spatial").mkdir()
        places = {
            "barcode": CELLS,
            "in_tissue": 1,
            "pxl_row_in_fullres": 0.5,
            "pxl_col_in_fullres": size,
        }
        pd.DataFrame(places).to_parquet(folder / "spatial" / "tissue_positions.parquet")
    assert jx.read(tmp_path).obsm["spatial"][0].tolist() == [8, 0.5]

    folder = tmp_path / "outs" / "segmented_outputs"
    write_h5(folder / "filtered_feature_cell_matrix.h5")
    square = np.array([[0, 0], [2, 0], [2, 2], [0, 2], [0, 0]])
    features = [
        {"properties": {"cell_id": k}, "geometry": {"coordinates": [(square + k).tolist()]}}
        for k in (4, 3, 2, 1)
    ]
    (folder / "cell_segmentations.geojson").write_text(json.dumps({"features": features}))
    assert_whole(found := jx.read(tmp_path))
    assert found.obsm["spatial"][:, 0].tolist() == [2, 3, 5]


def test_cell_ranger_2_has_a_folder_for_each_genome(tmp_path):
    folder = tmp_path / "outs" / "filtered_gene_bc_matrices" / "hg19"
    folder.mkdir(parents=True)
    io.mmwrite(folder / "matrix.mtx", sparse.coo_array(COUNTS.T))
    (folder / "barcodes.tsv").write_text("\n".join(CELLS))
    (folder / "genes.tsv").write_text("\n".join(f"ID{gene}\t{gene}" for gene in GENES))
    assert_whole(jx.read(tmp_path))
    shutil.copytree(folder, folder.with_name("mm10"))
    assert_whole(jx.read(tmp_path, genome="mm10"))
    with pytest.raises(jx.InputError, match="Pass genome="):
        jx.read(tmp_path)


@pytest.mark.parametrize("header", ["x,y\n", ""])
def test_coordinates_without_ids_need_a_row_a_cell(adata, tmp_path, header):
    jx.write(adata, tmp_path / "a.h5ad")
    (table := tmp_path / "xy.csv").write_text(f"{header}1.5,2\n3,4\n5,6\n")
    assert jx.read(tmp_path / "a.h5ad", coordinates=table).obsm["spatial"][:, 0].tolist() == [
        1.5,
        3,
        5,
    ]
    table.write_text(f"{header}1.5,2\n3,4\n")
    with pytest.raises(jx.InputError, match="2 rows for 3 cells"):
        jx.read(tmp_path / "a.h5ad", coordinates=table)


def test_genes_are_dropped_by_pattern(adata):
    assert jx.pp.prepare(adata, drop_genes=["MT-*", "NA"]).var_names.tolist() == ["Sst"]
    with pytest.raises(jx.InputError, match="no gene matches"):
        jx.pp.prepare(adata, drop_genes="mt-*")


def test_text_is_nullable_only_where_some_is_missing(adata, tmp_path):
    adata.obs["note"] = pd.array(["a", "b", "c"], "string")
    jx.write(adata, tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad") as file:
        assert {each.attrs["encoding-type"] for each in file["obs"].values()} == {"string-array"}
    adata.obs["note"] = pd.array(["a", None, "c"], "string")
    jx.write(adata, tmp_path / "a.h5ad")
    assert jx.read(tmp_path / "a.h5ad").obs["note"].isna().tolist() == [False, True, False]


def test_a_result_survives_concat_with_the_options_that_the_error_names(tissue):
    jx.tl.cssn(tissue, method="paper")
    parts = [tissue[:100], tissue[100:]]
    with pytest.raises(jx.InputError, match="merge='same' and uns_merge='first'"):
        jx.get.networks(ad.concat(parts))
    joined = jx.get.networks(ad.concat(parts, merge="same", uns_merge="first"))
    assert joined.degree().equals(jx.get.networks(tissue).degree())


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(jx.InputError, match=r"\[excel\]"):
        jx.io.write_table(pd.DataFrame({"a": [1]}), tmp_path / "a.xlsx")


def test_help_survives_the_encoding_of_windows():
    command = [sys.executable, "-m", "jcoexp", "sclm", "--help"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert b"--penalty-strength" in printed
