"""Instruments' files as GEO, showcases and other programs name them."""

import gzip
from itertools import product

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import jcoexp as jx
from tests.io.test_instruments import BARCODES, assert_genes, write_h5, write_mtx

PLACES = [[1, 4], [2, 5], [3, 6]]
CELLS = pd.DataFrame(PLACES, pd.Index(BARCODES, name="cell_id"), ["x_centroid", "y_centroid"])[::-1]
SPOTS = "".join(f"{name},1,0,0,{y},{x}\n" for name, (x, y) in zip(BARCODES, PLACES, strict=True))


def compress(path):
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


@pytest.mark.parametrize("prefix", ["S1_", "GSM12_lung.A-"])
@pytest.mark.parametrize("matrix", ["h5", "h5.gz", "mtx", "cell_feature_matrix_mtx"])
@pytest.mark.parametrize("table", ["csv", "parquet"])
def test_xenium_from_geo(tmp_path, prefix, matrix, table):
    if matrix.endswith("mtx"):
        write_mtx(tmp_path, prefix + matrix.removesuffix("mtx"))
    else:
        path = write_h5(tmp_path / f"{prefix}cell_feature_matrix.h5")
        if matrix == "h5.gz":
            compress(path)
    getattr(CELLS, f"to_{table}")(path := tmp_path / f"{prefix}cells.{table}")
    compress(path)
    assert_genes(adata := jx.read(tmp_path))
    assert adata.obsm["spatial"].tolist() == PLACES


@pytest.mark.parametrize("name", ["Brain_{}_S1R{}.csv", "{}_region{}.csv.gz"])
def test_merscope_with_the_sample_after_the_name(tmp_path, name):
    for k in (1, 2):
        counts, cells = (tmp_path / name.format(n, k) for n in ("cell_by_gene", "cell_metadata"))
        pd.DataFrame({"A": [1, 2], "B": 3}).to_csv(counts)
        pd.DataFrame({"center_x": [k, 7], "center_y": 8}).to_csv(cells)
        adata = jx.read(tmp_path if k == 1 else counts)
        assert adata.obsm["spatial"].tolist() == [[k, 8], [7, 8]]
    with pytest.raises(jx.InputError, match="several matrices"):
        jx.read(tmp_path)


@pytest.mark.parametrize("other", ["h5", "mtx"])
def test_a_spatial_folder_is_not_taken_from_another_sample(tmp_path, other):
    path = write_h5(tmp_path / "A_filtered_feature_bc_matrix.h5")
    write_h5(tmp_path / "A_raw_feature_bc_matrix.h5")
    (tmp_path / "spatial").mkdir()
    (tmp_path / "spatial" / "tissue_positions_list.csv").write_text(SPOTS)
    assert jx.read(path).obsm["spatial"].tolist() == PLACES

    if other == "h5":
        write_h5(tmp_path / "B_filtered_feature_bc_matrix.h5")
    else:
        write_mtx(tmp_path, "B_")
    with pytest.raises(jx.InputError, match=r"may belong to A_.* or to 'B_.*coordinates="):
        jx.read(path)
    with pytest.raises(jx.InputError, match="several matrices"):
        jx.read(tmp_path)
    adata = jx.read(path, coordinates=tmp_path / "spatial" / "tissue_positions_list.csv")
    assert adata.obsm["spatial"].tolist() == PLACES
    (tmp_path / "spatial").rename(tmp_path / "A_spatial")
    assert jx.read(path).obsm["spatial"].tolist() == PLACES


@pytest.mark.parametrize("name", ["matrix.mtx", "table.csv", "data.h5ad"])
def test_a_genome_is_chosen_by_its_prefix(tmp_path, name):
    genes = ["GRCh38_ACTB", "GRCh38_CD3E", "mm10___Actb"]
    table = pd.DataFrame([[1, 2, 3], [4, 5, 6]], ["cell1", "cell2"], genes)
    io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(table.T))
    (tmp_path / "features.tsv").write_text("".join(f"{gene}\t{gene}\n" for gene in genes))
    (tmp_path / "barcodes.tsv").write_text("cell1\ncell2\n")
    table.to_csv(tmp_path / "table.csv")
    jx.write(ad.AnnData(table), tmp_path / "data.h5ad")
    assert jx.read(tmp_path / name, genome="mm10").to_df().to_dict("list") == {genes[2]: [3, 6]}
    with pytest.raises(jx.InputError, match=r"'GRCh38', 'mm10'. Pass genome="):
        jx.read(tmp_path / name, genome="mm1")


def test_a_genome_is_never_ignored(tmp_path):
    assert_genes(jx.read(write_mtx(tmp_path / "mm10"), genome="mm10"))
    with pytest.raises(jx.InputError, match="does not say which genome"):
        jx.read(tmp_path / "mm10", genome="hg19")


def write_cosmx(folder, n_cells, atomx=False):
    cells = pd.DataFrame(product([1, 2, 3], range(1, n_cells + 1)), columns=["fov", "cell_ID"])
    cells.assign(A=1, B=2).to_csv(folder / "S_exprMat_file.csv", index=False)
    about = cells.assign(CenterX_global_px=1, CenterY_global_px=2)
    if atomx:
        about["cell"] = [f"c_1_{fov}_{cell}" for fov, cell in cells.to_numpy()]
    about.to_csv(folder / "S_metadata_file.csv", index=False)
    return cells


def write_labels(folder, cells, spelling, **more):
    ids = [spelling.format(fov=fov, cell=cell) for fov, cell in cells.to_numpy()]
    types = [f"field {fov}" for fov in cells["fov"]]
    pd.DataFrame({"cell_type": types, **more}, ids).to_csv(folder / "types.csv")
    return folder / "types.csv"


def assert_types_name_fields(adata):
    assert list(adata.obs["cell_type"]) == [f"field {fov}" for fov in adata.obs["fov"]]


@pytest.mark.parametrize("spelling", ["{fov}_{cell}", "{cell}_{fov}", "c_1_{fov}_{cell}"])
@pytest.mark.parametrize("atomx", [False, True])
def test_cosmx_labels_in_each_spelling(tmp_path, spelling, atomx):
    labels = write_labels(tmp_path, write_cosmx(tmp_path, 4, atomx), spelling)
    assert_types_name_fields(jx.read(tmp_path, labels=labels))


@pytest.mark.parametrize("spelling", ["{fov}_{cell}", "{cell}_{fov}"])
def test_cosmx_ids_that_fit_both_orders_need_a_column_of_fields(tmp_path, spelling):
    cells = write_cosmx(tmp_path, 3)
    with pytest.raises(jx.InputError, match=r"as in Squidpy.*Add a column fov"):
        jx.read(tmp_path, labels=write_labels(tmp_path, cells, spelling))
    labels = write_labels(tmp_path, cells, spelling, fov=list(cells["fov"]))
    adata = jx.read(tmp_path, labels=labels)
    assert list(adata.obs["cell_type"]) == [f"field {name[0]}" for name in adata.obs_names]


def test_cosmx_labels_of_another_slide_are_refused(tmp_path):
    labels = write_labels(tmp_path, write_cosmx(tmp_path, 3, atomx=True), "c_2_{fov}_{cell}")
    with pytest.raises(jx.InputError, match="No column"):
        jx.read(tmp_path, labels=labels)


def test_cosmx_labels_for_cells_that_squidpy_named(tmp_path):
    cells = write_cosmx(tmp_path, 3)
    obs = cells[["fov"]].set_axis([f"{cell}_{fov}" for fov, cell in cells.to_numpy()])
    jx.write(ad.AnnData(np.ones((9, 2)), obs), tmp_path / "squidpy.h5ad")
    cells.assign(cell_type="field " + cells["fov"].astype(str)).to_csv(tmp_path / "types.csv")
    adata = jx.read(tmp_path / "squidpy.h5ad", labels=tmp_path / "types.csv")
    assert list(adata.obs["cell_type"]) == [f"field {name[-1]}" for name in adata.obs_names]


@pytest.mark.parametrize("layout", [sparse.csr_matrix, np.array])
def test_a_file_of_anndata_0_7_stays_on_disk(tmp_path, layout):
    values, path = np.arange(6.0).reshape(3, 2), tmp_path / "old.h5ad"
    made = ad.AnnData(layout(values), layers={"counts": layout(values)})
    made.raw = made
    jx.write(made, path)
    with h5py.File(path, "a") as file:
        file.attrs.clear()
        for name in ("raw", "layers", "obsm", "uns", *(["X"] if layout is np.array else [])):
            file[name].attrs.clear()
        obs = file["obs"]  # its categories were kept apart from their codes
        del obs["_index"]
        obs["_index"] = np.array(made.obs_names, h5py.string_dtype())
        obs["__categories/kind"] = np.array(["B", "T"], h5py.string_dtype())
        obs["kind"] = np.array([1, 0, 1], np.int8)
        obs["kind"].attrs["categories"] = obs["__categories/kind"].ref
        obs["__categories/kind"].attrs["ordered"] = False
        obs.attrs.update({"encoding-version": "0.1.0", "column-order": ["kind"]})
    backed = jx.read(path, backed=True)
    assert not isinstance(backed.X, np.ndarray | sparse.spmatrix)
    jx.write(backed, tmp_path / "new.h5ad")
    saved = jx.read(tmp_path / "new.h5ad")
    assert list(saved.obs["kind"]) == ["T", "B", "T"]
    for matrix in (saved.X, saved.layers["counts"], saved.raw.X):
        np.testing.assert_array_equal(sparse.csr_matrix(matrix).toarray(), values)
