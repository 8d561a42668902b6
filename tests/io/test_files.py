import anndata as ad
import numpy as np
import pandas as pd
import pytest

import jcoexp as jx


@pytest.mark.parametrize("suffix", [".h5ad", ".zarr"])
def test_results_survive_saving(counted_tissue, cohort, tmp_path, suffix):
    path = tmp_path / f"result{suffix}"
    jx.tl.cssn(counted_tissue, method="paper", genes=["gene3", "gene1", "gene8"])
    jx.write(counted_tissue, path)
    np.testing.assert_array_equal(
        jx.get.networks(jx.read(path)).correlation(), jx.get.networks(counted_tissue).correlation()
    )
    jx.tl.sclm(cohort, method="paper", n_modules=3, sampler={"name": "hmc", "n_steps": 2}, seed=4)
    jx.write(cohort, path)
    again = jx.read(path)
    pd.testing.assert_frame_equal(jx.get.modules(again), jx.get.modules(cohort))
    assert again.uns["sclm"]["settings"]["seed"] == 4
    assert again.uns["sclm"]["versions"]["jcoexp"] == jx.__version__
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", [".h5ad", ".zarr"])
def test_a_failed_write_leaves_the_old_file(cohort, tmp_path, suffix):
    path = tmp_path / f"result{suffix}"
    jx.write(cohort[:10].copy(), path)
    cohort.uns["unwritable"] = object()
    with pytest.raises(Exception, match="No method registered"):
        jx.write(cohort, path)
    assert jx.read(path).n_obs == 10
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_of_other_things_is_never_replaced(cohort, tmp_path):
    (tmp_path / "mine.zarr").mkdir()
    with pytest.raises(jx.InputError, match="no zarr store"):
        jx.write(cohort, tmp_path / "mine.zarr")


def test_unreadable_files_are_named(tmp_path):
    (tmp_path / "cut.h5ad").write_bytes(b"\x89HDF")
    with pytest.raises(jx.InputError, match=r"cut.h5ad cannot be read"):
        jx.read(tmp_path / "cut.h5ad")
    with pytest.raises(jx.InputError, match="does not exist"):
        jx.read(tmp_path / "absent.h5ad")


def test_datasets_are_aligned_by_gene_name(cohort, tmp_path, caplog):
    first, second = cohort[:70, :-1].copy(), cohort[70:, :1:-1].copy()
    first.obs["note"], first.layers["only_here"] = "text", first.X
    second.obs_names = first.obs_names[:50]
    paths = [tmp_path / "a" / "counts.h5ad", tmp_path / "b" / "counts.h5ad"]
    jx.write(first, paths[0])
    jx.write(second, paths[1])
    joined = jx.read(paths)
    assert (cohort[:, 2:-1].X != joined.X).nnz == 0
    assert joined.obs["batch"].value_counts().to_dict() == {
        "a/counts.h5ad": 70,
        "b/counts.h5ad": 50,
    }
    assert joined.obs_names.is_unique
    assert "only_here" not in joined.layers
    assert set(joined.uns["genes_left_out"]) == {"gene1", "gene2", "gene30"}
    assert "Left out 3 genes" in caplog.text
    jx.write(joined, tmp_path / "joined.h5ad")


def test_datasets_with_no_common_gene_are_refused(cohort):
    with pytest.raises(jx.InputError, match="No gene is in every dataset"):
        jx.io.combine({"a": cohort, "b": ad.AnnData(np.ones((2, 2)))})
