"""However a file holds its counts, every tool finds the same ones, or says that it cannot."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial import cKDTree

import jcoexp as jx
from jcoexp._adata.values import read_values
from jcoexp.devices import Backend, dense


def drawn(n_cells=600, n_genes=60, level=0.0, spread=0.5):
    rng = np.random.default_rng(0)
    mean = rng.lognormal(0, spread, (n_cells, 1)) * rng.lognormal(level, 1, n_genes)
    return rng.poisson(mean * rng.gamma(10, 0.1, mean.shape)).astype(np.float32)


def holding(values, **slots):
    adata = ad.AnnData(values.astype(np.float32), **slots)
    adata.obsm["spatial"] = np.random.default_rng(1).random((len(adata), 2))
    adata.obs["cell_type"] = pd.Categorical(np.arange(len(adata)) % 2)
    return adata


def per_cell(counts, total=1e4):
    return total * counts / counts.sum(axis=1, keepdims=True)


def scaled(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def found(adata, layer=None):
    return dense(read_values(adata, layer, Backend.from_options()).matrix[:], float)


TRANSFORMS = {
    "log": lambda y: np.log1p(y),
    "per cell": per_cell,
    "log per cell": lambda y: np.log1p(per_cell(y)),
    "log2 per million": lambda y: np.log2(1 + per_cell(y, 1e6)),
    "log10 per median": lambda y: np.log10(1 + per_cell(y, 70)),
    "by volume": lambda y: y / np.linspace(0.3, 7, len(y))[:, None],
    "four decimals": lambda y: np.log1p(per_cell(y)).round(4),
}


@pytest.mark.parametrize("level", [-1, 3])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_counts_are_recovered(transform, storage, level):
    counts = drawn(level=level)
    adata = holding(storage(TRANSFORMS[transform](counts)))
    assert np.isclose(found(adata), counts, rtol=1e-3).all(axis=1).mean() > 0.97


def test_intensities_beside_counts_are_no_part_of_the_depth():
    counts, rng = drawn(), np.random.default_rng(2)
    values = np.hstack([counts / rng.uniform(0.5, 2, (600, 1)), rng.exponential(0.1, (600, 9))])
    values = read_values(holding(values), None, Backend.from_options())
    assert np.array_equal(values.matrix[:, :60], counts)
    np.testing.assert_allclose(values.totals, counts.sum(axis=1))


@pytest.mark.parametrize("name", ["counts", "raw_counts", "UMIs", "X_counts", "before", "raw"])
def test_counts_are_found_beside_scaled_values(name, caplog):
    counts = drawn()
    adata = holding(scaled(np.log1p(per_cell(counts))), layers={"degree": counts[::-1]})
    if name == "raw":
        adata.raw = ad.AnnData(counts)
    else:
        adata.layers[name] = counts
    with caplog.at_level(logging.INFO, "jcoexp"):
        assert np.array_equal(found(adata), counts)
    assert name in caplog.text


@pytest.mark.parametrize("backed", [False, True])
@pytest.mark.slow
def test_scanpys_logged_raw_gives_the_networks_of_the_counts(backed, tmp_path):
    counts = drawn(n_genes=30, level=1)
    logged = np.log1p(per_cell(counts))
    adata, plain = holding(scaled(logged)), holding(counts)
    adata.raw = ad.AnnData(sparse.csr_matrix(logged))
    jx.write(adata, tmp_path / "a.h5ad")
    adata = jx.read(tmp_path / "a.h5ad", backed=backed)
    for each in (adata, plain):
        jx.tl.cssn(each, nu=60)
    ours, theirs = (jx.get.networks(each).correlation(slice(9)) for each in (adata, plain))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_depth_is_that_of_all_genes_in_raw_and_before_preparing():
    counts = drawn()
    adata = holding(np.log1p(per_cell(counts)))
    fewer = jx.pp.prepare(adata, drop_genes=list(adata.var_names[:20]))
    np.testing.assert_allclose(
        read_values(fewer, None, Backend.from_options()).totals, counts.sum(axis=1)
    )
    adata.raw = ad.AnnData(counts)
    part = adata[:, [7, 3, 40]].copy()
    values = read_values(part, "raw", Backend.from_options())
    assert np.array_equal(values.matrix, counts[:, [7, 3, 40]])
    assert np.array_equal(values.totals, counts.sum(axis=1))


@pytest.mark.slow
def test_an_unrelated_layer_of_integers_is_not_taken():
    values = np.random.default_rng(0).normal(size=(600, 60)).astype(np.float32)
    adata = holding(values, layers={"degree": drawn()})
    assert np.array_equal(found(adata), values)
    jx.tl.cssn(adata)
    assert adata.uns["cssn"]["normalization"] == "none"


def test_x_is_taken_when_named_or_under_paper():
    counts = drawn()
    adata = holding(scaled(counts), layers={"counts": counts})
    assert np.array_equal(found(adata, "X"), adata.X)
    for options in ({"method": "paper"}, {"normalize": "none"}):
        jx.tl.cssn(adata, **options)
        assert np.array_equal(adata.obsm["cssn_values"], adata.X)


@pytest.mark.slow
def test_fractional_counts_make_no_edges():
    counts = drawn(n_cells=1500)
    nudged = counts.copy()
    nudged[0, 0] += 0.5
    for values in (nudged, counts * np.random.default_rng(3).uniform(0.8, 1, counts.shape)):
        jx.tl.cssn(adata := holding(values))
        assert jx.get.networks(adata).degree().to_numpy().sum() / 2 / len(adata) < 1


def corrected(counts):
    fitted = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    typical = np.median(fitted, axis=0)
    return np.rint(typical + (counts - fitted) * np.sqrt(typical / fitted)).clip(0)


def pooled(counts):
    logged = scaled(np.log1p(per_cell(counts)))
    axes = logged @ np.linalg.svd(logged, full_matrices=False)[2][:8].T
    return counts[cKDTree(axes).query(axes, 15)[1]].sum(axis=1)


@pytest.mark.parametrize("tool", ["cssn", "sclm", "variable_edges"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (corrected, "corrected for depth"),
        (pooled, "less noise"),
        (lambda y: pooled(y) / 15, "less noise|looks logged"),
        (lambda y: per_cell(y * np.linspace(0.5, 2, y.shape[1])), "same total"),
        (lambda y: scaled(np.log1p(per_cell(y))), "negative values"),
        (lambda y: np.log1p(y) - np.log1p(y).mean(axis=1, keepdims=True), "negative values"),
        (lambda y: np.log1p(per_cell(y)).round(1), "looks logged"),
        (lambda y: np.log2(per_cell(y + 0.5, 1e6)), "looks logged"),
        (lambda y: np.r_[y[:700], np.log1p(per_cell(y[700:]))], "in some cells"),
    ],
)
def test_values_whose_counts_are_lost_are_refused(tool, change, message):
    counts = drawn(1500, 200, level=-0.5)
    adata = holding(change(counts))
    with pytest.raises(jx.InputError, match=f"({message}).*pass its name as layer"):
        getattr(jx.tl, tool)(adata)
    adata.layers["counts"] = counts
    assert np.array_equal(found(adata), counts)


def test_smoothing_is_seen_in_a_small_panel():
    assert (
        "less noise"
        in read_values(holding(pooled(drawn(1000, 33))), None, Backend.from_options()).flaw
    )


def test_a_layer_of_unspliced_counts_is_not_the_counts():
    counts = drawn()
    adata = holding(np.log1p(per_cell(counts)), layers={"raw_unspliced": counts // 3})
    assert np.isclose(found(adata), counts).mean() > 0.99


def test_counts_of_equal_depth_are_not_taken_for_corrected_ones():
    rng, counts = np.random.default_rng(0), drawn(1500, 200).astype(int)
    downsampled = [rng.multivariate_hypergeometric(y, min(y.sum(), 150)) for y in counts]
    filtered = np.array(downsampled)[:, np.argsort(counts.sum(axis=0))[10:]]
    for values in (
        np.array(downsampled),
        filtered,
        drawn(1500, 200, spread=0),
        drawn(1500, 200, spread=0.2),
    ):
        assert read_values(holding(values), None, Backend.from_options()).flaw is None


def test_the_hypothalamus_has_126_counted_genes(shared):
    adata = jx.read(shared / "cssn" / "merfish_hypothalamus.h5ad")
    counts = found(adata)
    assert ((counts == counts.round()).mean(axis=0) > 0.999).sum() == 126
