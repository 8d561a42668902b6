import numpy as np
import pytest
from scipy import sparse

import jcoexp as jx
from jcoexp.io.backed import on_disk


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize(("suffix", "method"), [("h5ad", "adaptive"), ("zarr", "paper")])
@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_matrix, dense])
def test_a_file_on_disk_gives_the_same_networks(counted_tissue, tmp_path, suffix, method, layout):
    counted_tissue.X = layout(counted_tissue.X)
    counted_tissue.layers["twice"], counted_tissue.raw = 2 * counted_tissue.X, counted_tissue
    jx.write(counted_tissue, tmp_path / f"in.{suffix}")
    backed = jx.read(tmp_path / f"in.{suffix}", backed=True)
    jx.tl.cssn(backed, method=method, memory_gb=1e-4)
    assert on_disk(backed)
    jx.write(backed, tmp_path / f"in.{suffix}")  # over the file that it is reading

    saved = jx.read(tmp_path / f"in.{suffix}")
    jx.tl.cssn(counted_tissue, method=method)
    expected = jx.get.networks(counted_tissue).correlation()
    assert jx.get.networks(saved).correlation() == pytest.approx(expected, abs=1e-5)
    assert (dense(saved.layers["twice"]) == 2 * dense(counted_tissue.X)).all()
    assert (dense(saved.raw.X) == dense(counted_tissue.X)).all()


def test_values_that_were_left_on_disk_are_checked(counted_tissue, tmp_path):
    jx.write(counted_tissue, tmp_path / "in.h5ad")
    backed = jx.read(tmp_path / "in.h5ad", backed=True)
    jx.tl.cssn(backed, method="paper")
    jx.write(backed, tmp_path / "out.h5ad")
    saved = jx.read(tmp_path / "out.h5ad")
    whole = jx.get.networks(saved).degree()
    assert jx.get.networks(saved[::-2, ::-1]).degree().equals(whole.iloc[::-2, ::-1])
    with pytest.raises(jx.InputError, match="genes were removed"):
        jx.get.networks(saved[:, 1:])
    saved.X = saved.X.log1p()
    with pytest.raises(jx.InputError, match="changed since the fit"):
        jx.get.networks(saved).degree()


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_a_file_on_disk_gives_the_same_modules(cohort, tmp_path, suffix):
    jx.write(cohort, tmp_path / f"in.{suffix}")
    backed = jx.read(tmp_path / f"in.{suffix}", backed=True)
    for adata in (backed, cohort):
        jx.tl.sclm(adata, method="paper", n_modules=3)
    assert np.array_equal(backed.varm["sclm_z"], cohort.varm["sclm_z"])
