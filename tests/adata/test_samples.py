"""One rule tells every tool which cells are of one sample, and where they are."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import jcoexp as jx
from jcoexp._adata.places import read_slices
from jcoexp.options import CssnOptions

N = 800
HALF, QUARTER, ALTERNATE = np.arange(N) // 400, np.arange(N) // 200, np.arange(N) % 2


def holding(**obs):
    rng = np.random.default_rng(0)
    rates = rng.lognormal(0.5, 0.7, (2, 40))[HALF] * rng.lognormal(0, 0.4, (N, 1))
    adata = ad.AnnData(rng.poisson(rates), obsm={"spatial": rng.random((N, 2))})
    for name, labels in ({"cell_type": np.zeros(N, int)} | obs).items():
        adata.obs[name] = pd.Categorical(np.asarray(labels).astype(str))
    return adata


def sample_column(adata, **options):
    return read_slices(adata, CssnOptions.parse(options))[1].key


@pytest.mark.parametrize(
    "name",
    [
        *("sample", "orig.ident", "donor_id", "library_id", "Patient", "sampleID", "slide_ID"),
        *(
            "Run_Tissue_name",
            "brain_section_label",
            "Animal_ID",
            "TMA_core",
            "region",
            "case_id",
            "condition",
        ),
    ],
)
@pytest.mark.parametrize("apart", [0, 0.65, 2])
def test_sample_columns_are_known(name, apart):
    adata = holding(**{name: HALF})
    adata.obsm["spatial"][:, 0] += apart * HALF
    assert sample_column(adata) == name
    assert sample_column(adata, one_slice=True) is None


@pytest.mark.parametrize("name", ["sample_type", "batch_size", "score", "cell_id", "label"])
def test_other_columns_are_not_samples(name):
    assert sample_column(holding(**{name: HALF})) is None


@pytest.mark.parametrize("name", ["region", "fov"])
def test_a_column_that_divides_one_slice_is_no_sample(name):
    rings = np.linalg.norm(holding().obsm["spatial"] - 0.5, axis=1) // 0.2
    assert sample_column(holding(**{name: rings})) is None


def test_fields_that_do_not_touch_are_slices():
    adata = holding(fov=HALF)
    adata.obsm["spatial"][:, 0] += 2 * HALF
    assert sample_column(adata) == "fov"


def test_columns_that_are_declared_are_samples():
    adata = holding(element=HALF)
    adata.uns["spatialdata_attrs"] = {"region_key": "element"}
    assert sample_column(adata) == "element"
    joined = jx.io.combine({"a": holding(), "b": holding()}, batch_key="origin")
    assert sample_column(joined) == "origin"


def test_the_finest_of_nested_columns_is_taken_and_crossed_ones_are_refused():
    assert sample_column(holding(donor=HALF, library=QUARTER)) == "library"
    for tool in (jx.tl.cssn, jx.tl.sclm):
        with pytest.raises(jx.InputError, match="'donor', 'batch' each look like samples"):
            tool(holding(donor=HALF, batch=ALTERNATE))


@pytest.mark.slow
def test_no_tool_pools_samples():
    adata = holding(patient=HALF, condition=HALF)
    jx.tl.cssn(adata)
    assert jx.get.networks(adata).degree().to_numpy().sum() / 2 / N < 1
    jx.tl.sclm(adata)
    assert adata.var["module"].isna().all()
    jx.tl.score_modules(adata, {"some": adata.var_names[:9]})
    for groupby in ("patient", "condition"):
        assert jx.tl.compare_scores(adata, groupby=groupby)["p"].isna().all()
        assert jx.tl.differential_edges(adata, groupby)["p"].isna().all()


def test_sample_key_and_batch_key_are_alike():
    adata = holding(origin=HALF)
    assert sample_column(adata, batch_key="origin") == "origin"
    jx.tl.sclm(adata, sample_key="origin")
    assert list(adata.uns["sclm"]["batches"]) == ["0", "1"]
    with pytest.raises(jx.InputError, match="mean the same"):
        jx.tl.cssn(adata, sample_key="origin", batch_key="cell_type")


@pytest.mark.parametrize("where", ["spatial_fov", "global", "obs", None])
def test_coordinates_that_are_local_to_each_field(where):
    places = holding().obsm["spatial"]
    field, local = np.divmod(places, 1 / 3)
    adata = holding(fov=field @ [3, 1])
    adata.obsm["spatial"] = local
    if where is None:
        with pytest.raises(jx.InputError, match=r"local to each field.*sample_key='fov'"):
            jx.tl.cssn(adata)
        assert sample_column(adata, sample_key="fov") == "fov"
        return
    adata.obs["element"] = adata.obs["fov"]
    adata.uns["spatialdata_attrs"] = {"region_key": "element"}
    if where == "obs":
        adata.obs[["CenterX_global_px", "CenterY_global_px"]] = places
    else:
        adata.obsm[where] = places
    assert np.array_equal(read_slices(adata, CssnOptions())[0], places)
