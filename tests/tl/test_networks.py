"""The input rules of ``jx.tl.cssn``."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jcoexp as jx
from tests import oracles


def correlations(adata, **options):
    return jx.get.networks(jx.tl.cssn(adata, method="paper", copy=True, **options)).correlation()


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, sparse.csr_matrix, sparse.csc_array]
)
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32, np.float64])
def test_raw_counts_in_any_form_are_normalised(counted_tissue, form, dtype):
    counts = np.minimum(counted_tissue.X.toarray(), 255)
    counted_tissue.X = form(counts.astype(dtype))
    assert_close(
        correlations(counted_tissue), oracles.cssn(counted_tissue, values=oracles.log_cpm(counts))
    )


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_matrix, lambda x: x.toarray()])
def test_a_backed_file_gives_the_same(counted_tissue, tmp_path, form):
    counted_tissue.X = form(counted_tissue.X)
    jx.write(counted_tissue, tmp_path / "a.h5ad")
    backed = ad.read_h5ad(tmp_path / "a.h5ad", backed="r")
    jx.tl.cssn(backed, method="paper", genes=[1, 5, 9])
    assert_close(
        jx.get.networks(backed).correlation(), correlations(counted_tissue, genes=[1, 5, 9])
    )
    backed.file.close()


def test_a_view_holds_its_result_and_its_parent_none(tissue):
    view = tissue[20:, :15]
    jx.tl.cssn(view, method="paper")
    assert_close(jx.get.networks(view).correlation(), oracles.cssn(tissue[20:, :15].copy()))
    assert "cssn" not in tissue.uns


def test_depth_is_taken_before_genes_are_chosen(counted_tissue):
    expected = oracles.cssn(counted_tissue, values=oracles.log_cpm(counted_tissue.X)[:, :5])
    counted_tissue.var["keep"] = np.arange(20) < 5
    assert_close(correlations(counted_tissue, genes="keep"), expected)


def test_normalisation_can_be_declined_or_given_size_factors(counted_tissue):
    assert_close(correlations(counted_tissue, normalize="none"), oracles.cssn(counted_tissue))
    counted_tissue.obs["size"] = 1.0
    counts = counted_tissue.X.toarray()
    expected = oracles.cssn(
        counted_tissue, values=np.log2(1 + 1e6 * counts / counts.sum(axis=1).mean())
    )
    assert_close(correlations(counted_tissue, size_factor_key="size"), expected)
    jx.tl.cssn(counted_tissue, method="paper")
    assert counted_tissue.uns["cssn"]["normalization"] == "log2(1 + CPM)"


def test_nu_may_differ_by_cell(tissue):
    tissue.obs["nu"] = np.linspace(22, 90, 300)
    assert_close(correlations(tissue, nu="nu", m_info=9), oracles.cssn(tissue, 9, tissue.obs["nu"]))


def test_float64_is_exact(tissue):
    np.testing.assert_allclose(
        correlations(tissue, precision="float64"), oracles.cssn(tissue), atol=1e-12
    )


def test_types_larger_than_a_block_are_merged_exactly():
    adata = jx.simulate.modular_tissue(n_cells=1300, n_genes=6, n_types=1)
    adata.X += np.linspace(0, 30, 1300)[:, None]
    assert_close(correlations(adata), oracles.cssn(adata))


def test_labels_that_contain_one_another_are_distinct(tissue):
    names = np.array(["T", "T reg", "1", "12"])[np.arange(300) % 4]
    tissue.obs["cell_type"] = pd.Categorical(names, ["unused", "12", "T", "1", "T reg"])
    assert_close(correlations(tissue), oracles.cssn(tissue))


def test_degenerate_cells_and_genes_give_finite_results(counted_tissue):
    adata, counts = counted_tissue, counted_tissue.X.toarray()
    types = adata.obs["cell_type"].astype(str).to_numpy()
    types[:6] = ["one", "two", "two", "three", "three", "three"]
    counts[types == "type1", 0] = 0
    counts[:, 1] = counts[10] = 0
    adata.X, adata.obs["cell_type"] = counts, types
    adata.obsm["spatial"][20:30] = adata.obsm["spatial"][20]
    adata.obsm["spatial"][30] = [2000, 2000]
    found = correlations(adata, m_info=5)
    assert_close(found, oracles.cssn(adata, 5, values=oracles.log_cpm(counts)))
    assert not found[:, 1, 2:].any()


def test_a_constant_that_rounds_adds_no_correlation(tissue):
    tissue.X[:, 3] = 0.1
    assert not correlations(tissue)[:, 3, 4:].any()


def test_slices_are_separate(tissue):
    tissue.obs["batch"] = np.repeat(["a", "b"], [100, 200])
    assert_close(correlations(tissue, one_slice=True), oracles.cssn(tissue))
    expected = oracles.cssn(tissue, slices=tissue.obs["batch"])
    assert_close(correlations(tissue, sample_key="batch"), expected)
    assert_close(correlations(tissue), expected)

    nets = jx.get.networks(jx.tl.cssn(tissue, method="paper", sample_key="batch", copy=True))
    with pytest.raises(jx.InputError, match="one of 'a', 'b'"):
        nets.predict([[100, 100]])
    places = tissue.obsm["spatial"][100:]
    near = (np.abs(places - 100) < oracles.radius(places)).all(axis=1)
    voted = oracles.edges(expected[100:][near]).mean(axis=0) >= 0.5
    np.testing.assert_array_equal(nets.predict([[100, 100]], sample="b")[0], voted)


def test_regions_that_divide_a_slice_are_one_slice(tissue):
    tissue.obs["region"] = tissue.obsm["spatial"][:, 0] > 150
    assert_close(correlations(tissue), oracles.cssn(tissue))


def test_a_third_coordinate_makes_a_cube_unless_it_is_flat(tissue):
    flat, plane = correlations(tissue), tissue.obsm["spatial"]
    tissue.obsm["spatial"] = np.column_stack([plane, np.full(300, 7.0)])
    assert_close(correlations(tissue), flat)
    tissue.obsm["spatial"][:, 2] = np.random.default_rng(0).uniform(0, 300, 300)
    assert_close(correlations(tissue), oracles.cssn(tissue))


def test_a_transcriptome_is_cut_to_its_variable_genes(tissue, caplog):
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.3, (300, 20_000))
    counts[:, 777] *= rng.integers(0, 30, 300)
    adata = ad.AnnData(
        sparse.csr_matrix(counts), tissue.obs, obsm={"spatial": tissue.obsm["spatial"]}
    )
    jx.tl.cssn(adata, method="paper")
    genes = jx.get.networks(adata).genes
    assert len(genes) == 500
    assert "777" in genes
    assert "500 most variable of 20,000" in caplog.text


def nan_value(adata):
    adata.X[[4, 9], 2] = [np.nan, np.inf]


def nan_place(adata):
    adata.obsm["spatial"][5, 0] = np.nan


def no_label(adata):
    adata.obs.loc["cell2", "cell_type"] = np.nan


def same_name(adata):
    adata.var.index = ["gene2", *adata.var_names[1:]]


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (nan_value, {}, "NaN or infinity in 2 cells: 'cell5', 'cell10'.*'gene3'"),
        (nan_place, {}, "NaN or infinity in 1 cells: 'cell6'"),
        (no_label, {}, "no label in 1 cells: 'cell2'"),
        (same_name, {}, "duplicate gene names: 'gene2'.*var_names_make_unique"),
        (None, {"layer": "counts"}, "layer='counts' not found.*layer=None"),
        (None, {"cell_type_key": "type"}, "adata.obs has 'cell_type'"),
        (None, {"spatial_key": "xy"}, "adata.obsm has 'spatial'"),
        (None, {"genes": ["gene1", "Pak3"]}, "'Pak3'"),
        (None, {"nu": 21}, "nu must exceed .* 21"),
        (None, {"threshold": 1.5}, "threshold=1.5"),
        (None, {"minfo": 5}, "Did you mean 'm_info'"),
        (None, {"normalize": "cpm"}, "negative values"),
        (None, {"prior": lambda t: (-t.composition(), t.type_covariances)}, "non-negative"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(tissue, spoil, options, message):
    if spoil:
        spoil(tissue)
    before = repr(tissue)
    with pytest.raises(jx.InputError, match=message):
        jx.tl.cssn(tissue, method="paper", **options)
    assert repr(tissue) == before
