"""A result that an earlier release wrote still gives the answers that it gave then."""

from pathlib import Path

import numpy as np
import pytest

import jcoexp as jx


@pytest.mark.parametrize("method", ["paper", "adaptive"])
def test_format_1(method):
    adata = jx.read(Path(__file__).with_name("format1.h5ad"))
    then, networks = adata.uns["answers"][method], jx.get.networks(adata, f"cssn_{method}")
    assert adata.uns[f"cssn_{method}"]["format_version"] == 1
    assert np.abs(networks.correlation(slice(5)) - then["correlation"]).max() < 1e-5
    predicted = networks.predict_correlation(adata.obsm["spatial"][:1], sample="batch1")
    assert np.abs(predicted - then["predicted"]).max() < 1e-5
    assert np.abs(networks.edge_interval(0, 1)[:5].to_numpy() - then["interval"]).max() < 1e-5
    modules = jx.get.modules(adata, f"sclm_{method}")["module"]
    assert modules.cat.codes.tolist() == then["modules"].tolist()
    assert modules.nunique() == 2


def test_a_setting_that_is_no_option_now_does_not_stop_a_result_from_being_used():
    adata = jx.read(Path(__file__).with_name("format1.h5ad"))
    assert set(adata.uns["sclm_paper"]["settings"]) - set(jx.options.SclmOptions.model_fields)
    assert jx.tl.sampler_diagnostics(adata, key="sclm_paper", n_draws=8)["acceptance"] > 0.5
