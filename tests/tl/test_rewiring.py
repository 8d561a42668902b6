import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import jcoexp as jx
from jcoexp.cli import main

N_CELLS, N_GENES = 1920, 40
GENES = [f"gene{k}" for k in range(N_GENES)]
MODULES = {f"M{k}": GENES[5 * k : 5 * k + 5] for k in range(8)}


def simulated(seed=0, *, gain=0.0, level=0.0, trend=0.0, counts=True, by="region"):
    """M0 to M3 are wired everywhere. The right half, or condition b, is what the arguments change.

    There M7 has a correlation of ``gain``, the means differ by ``level`` and the depth by its
    square, and each module's genes share a ``trend``.
    """
    rng, module = np.random.default_rng(seed), np.arange(N_GENES) // 5
    places, sample = np.random.default_rng(0).uniform(size=(N_CELLS, 2)), np.arange(N_CELLS) % 6
    right = np.argsort(np.argsort(places[:, 0])) >= N_CELLS // 2
    changed = (right if by == "region" else sample >= 3)[:, None]
    share = 0.6 * (module < 4) + gain * changed * (module == 7)
    latent = np.sqrt(share) * rng.normal(size=(N_CELLS, 8))[:, module]
    latent += np.sqrt(1 - share) * rng.normal(size=share.shape)
    waves = np.sin(places @ rng.normal(0, 4, (2, 8)) + rng.uniform(0, 6, 8))[:, module]
    values = 0.6 * latent + changed * (level * (rng.normal(size=N_GENES) - 1) + trend * waves)
    if counts:
        values = rng.poisson(2 * rng.lognormal(0, 0.4, (N_CELLS, 1)) * np.exp(values))
    adata = ad.AnnData(values.astype(np.float32), obsm={"spatial": places})
    adata.var_names = GENES
    adata.obs["cell_type"] = "neuron"
    adata.obs["region"] = np.where(right, "right", "left")
    adata.obs["animal"] = sample.astype(str)
    adata.obs["condition"] = np.where(sample >= 3, "b", "a")
    return adata


def in_one_slice(adata, modules=MODULES, **options):
    return jx.tl.rewiring(adata, "region", modules, one_slice=True, **options)


@pytest.mark.parametrize(
    ("groupby", "options", "replicates", "n_samples"),
    [
        ("region", {"one_slice": True}, "cells", 1),
        ("region", {}, "paired samples", 6),
        ("condition", {}, "samples", 6),
    ],
)
def test_a_planted_change_leads_the_table(groupby, options, replicates, n_samples):
    table = jx.tl.rewiring(simulated(gain=0.8, by=groupby), groupby, MODULES, **options)
    assert " ".join(table) == (
        "module group reference n_genes correlation reference_correlation effect lower upper p q "
        "replicates n_samples agreement"
    )
    assert table.query("q < 0.05")["module"].tolist() == ["M7"]
    best = table.iloc[0]
    assert (best["module"], best["replicates"], best["n_samples"]) == ("M7", replicates, n_samples)
    assert best["agreement"] == 1 if n_samples > 1 else np.isnan(best["agreement"])
    assert table["p"].is_monotonic_increasing
    assert ((table["lower"] > 0) | (table["upper"] < 0)).equals(table["p"] < 0.05)
    assert table.attrs == {"modules": MODULES, "groupby": groupby, "note": ""}


def test_other_values_give_the_mean_pearson_correlation():
    adata = simulated(gain=0.5, counts=False)
    table = in_one_slice(adata).set_index("module")
    for column, region in (("correlation", "right"), ("reference_correlation", "left")):
        for name, genes in MODULES.items():
            pairs = np.corrcoef(adata[adata.obs["region"] == region, genes].X.T)
            # The planes take a fifth of the cells' freedom: a deviation of about 0.01.
            assert table[column][name] == pytest.approx(
                pairs[np.triu_indices(5, 1)].mean(), abs=0.03
            )


@pytest.mark.parametrize("change", [{"level": 0.8}, {"trend": 0.7}])
def test_levels_and_trends_are_not_rewiring(change):
    tables = [in_one_slice(simulated(seed, **change)) for seed in range(6)]
    table = pd.concat(tables)
    assert (table["p"] < 0.05).sum() <= stats.binom.ppf(0.995, len(table), 0.05)
    wired = table[table["module"] < "M4"]
    assert abs(wired["effect"].mean()) < 0.1 * wired["correlation"].mean()


def test_directions_find_the_module_and_are_tested_in_other_cells():
    table = in_one_slice(simulated(gain=0.8), None)
    assert set(table.attrs["modules"][table["module"][0]]) == set(MODULES["M7"])
    assert table["q"][0] < 0.01
    p = pd.concat(in_one_slice(simulated(seed), None) for seed in range(6))["p"]
    assert (p < 0.05).sum() <= stats.binom.ppf(0.995, len(p), 0.05)


def test_storage_and_the_order_of_cells_make_no_difference():
    adata = simulated(gain=0.5)
    other = adata[np.random.default_rng(0).permutation(N_CELLS)].copy()
    other.X = sparse.csr_array(other.X)
    pd.testing.assert_frame_equal(in_one_slice(other), in_one_slice(adata), rtol=0, atol=2e-3)


def test_a_gene_that_one_side_lacks_is_left_out():
    adata = simulated()
    adata.X[adata.obs["region"] == "left", :2] = 0
    table = in_one_slice(adata, {"three": GENES[:5], "one": [*GENES[:3], "absent"]})
    assert table["n_genes"].tolist() == [3, 1]
    assert table["p"][0] > 0.01
    assert table.loc[1, "correlation":"q"].isna().all()


def test_one_sample_a_condition_has_effects_and_no_p_values():
    adata = simulated(gain=0.8, by="condition")
    del adata.obs["animal"], adata.obsm["spatial"]
    table = jx.tl.rewiring(adata, "condition", MODULES)
    assert table["module"][0] == "M7"
    assert table[["lower", "p", "q"]].isna().all(axis=None)
    assert "no p-values" in table.attrs["note"]


def test_the_defaults_are_the_stored_modules_and_the_cell_types(fitted):
    table = jx.tl.rewiring(fitted)
    assert table.attrs["modules"] == jx.get.gene_lists(fitted)
    assert table.attrs["groupby"] == "cell_type"
    assert set(table["group"]) == set(fitted.obs["cell_type"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell_type_key": None}, "Pass an obs column as groupby"),
        ({}, "A comparison needs two labels"),
        ({"groupby": "region", "modules": {"m": ["a", "b"]}}, "Check the genes' names"),
        ({"groupby": "region", "modules": MODULES, "n_directions": 2}, "contradict"),
        ({"groupby": "region", "modules_key": "other"}, "Run jx.tl.sclm first"),
    ],
)
def test_errors_name_the_remedy(options, message):
    with pytest.raises(jx.InputError, match=message):
        jx.tl.rewiring(simulated(), **options)


def test_the_command_reads_a_gmt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jx.write(simulated(gain=0.8), "in.h5ad")
    jx.io.write_gmt(MODULES, "m.gmt")
    line = "rewiring in.h5ad --groupby region --list-file m.gmt --max-q 0.05 -o out.csv"
    assert main(line.split()) == 0
    assert pd.read_csv("out.csv")["module"].tolist() == ["M7"]
