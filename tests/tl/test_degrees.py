from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jcoexp as jx
from jcoexp.tl.networks.shuffled import shuffle_cells, shuffle_genes


@pytest.mark.parametrize(("tool", "by"), [("variable_degree", "var"), ("hubs", "median")])
def test_rankings_are_those_of_pandas(fitted, tool, by):
    table = getattr(jx.tl, tool)(fitted, groupby="cell_type", n_genes=5)
    expected = jx.get.networks(fitted).degree().groupby(fitted.obs["cell_type"], observed=True)
    column = {"var": "variance"}.get(by, by)
    for name, values in expected.agg(by).iterrows():
        rows = table[table["group"] == name]
        np.testing.assert_allclose(rows[column], values.nlargest(5))
        np.testing.assert_allclose(rows[column], values[rows["gene"]])


def test_a_gene_with_no_edge_is_no_hub(fitted):
    assert jx.tl.hubs(fitted, threshold=0.999).empty


def test_shuffles_keep_the_means_of_patches_and_break_what_they_should():
    rng, patches = np.random.default_rng(0), np.arange(4000) // 20
    noise, sign = rng.normal(size=(2, 4000)), np.where(patches < 100, 1, -0.2)
    values = np.column_stack([noise[0], sign * noise[0] + np.sqrt(1 - sign**2) * noise[1]])
    values += rng.normal(size=(200, 2))[patches]
    means = pd.DataFrame(values).groupby(patches).transform("mean").to_numpy()
    for shuffled, correlation in [
        (shuffle_genes(values, patches, rng), 0),
        (shuffle_cells(values, patches, np.zeros(4000, int), rng), 0.4),
    ]:
        residuals = shuffled - means
        np.testing.assert_allclose(residuals.reshape(200, 20, 2).mean(axis=1), 0, atol=1e-12)
        halves = [np.corrcoef(half.T)[0, 1] for half in np.split(residuals, 2)]
        np.testing.assert_allclose(halves, correlation, atol=0.08)


def test_hubs_of_a_trend_stay_in_the_control_and_those_of_a_module_do_not():
    adata = jx.simulate.paper_tissue(n_cells=600, n_genes=20, n_types=1)
    rng, place = np.random.default_rng(0), adata.obsm["spatial"][:, :1]
    values = rng.normal(size=adata.shape)
    values[:, :6] += 2 * (place - place.mean()) / place.std()
    values[:, 6:12] += 2 * rng.normal(size=(600, 1))
    adata.X = values
    jx.tl.cssn(adata, method="paper", threshold=0.4)
    table = jx.tl.hubs(adata).set_index("gene").loc[adata.var_names[:12]]
    assert table["median"].tolist() == [5] * 12
    np.testing.assert_allclose(table["shuffled"], [5] * 6 + [0] * 6, atol=0.1)
    np.testing.assert_allclose(table["shuffled_max"], 5, atol=0.1)


def test_the_control_follows_cells_and_genes_and_leaves_the_ranking_alone(fitted, tmp_path):
    table = jx.tl.variable_degree(fitted, n_genes=60)
    plain = jx.tl.variable_degree(fitted, n_genes=60, control="none")
    pd.testing.assert_frame_equal(table.loc[:, :"median"], plain)
    jx.write(fitted[::-1].copy()[:, ::-1].copy(), path := tmp_path / "reversed.h5ad")
    again = jx.tl.variable_degree(jx.read(path, backed=True), n_genes=60).set_index("gene")
    np.testing.assert_allclose(again["shuffled"][table["gene"]], table["shuffled"])
    assert not jx.tl.variable_degree(fitted, n_genes=60, seed=1).equals(table)


@pytest.mark.parametrize(("method", "options"), [("cts", {}), ("wgcna", {"power": [1, 2, 1]})])
def test_one_network_a_type_is_its_own_control(fitted, method, options):
    getattr(jx.tl, method)(fitted, sample_key="batch", **options)
    table = jx.tl.variable_degree(fitted, key=method)
    assert table["shuffled"].sum() == pytest.approx(table["variance"].sum(), rel=0.3)


def test_a_result_of_format_1_has_a_control():
    adata = jx.read(Path(__file__).parents[1] / "io" / "format1.h5ad")
    assert set(jx.tl.hubs(adata, key="cssn_paper")["control"]) == {"genes shuffled within patches"}


def test_the_table_says_why_it_has_no_control(fitted):
    own = fitted.copy()
    own.uns["cssn"]["settings"]["prior"] = "my_module:my_prior"
    for table, reason in [
        (jx.tl.hubs(fitted, max_cells=299), "none: 300 cells are over max_cells"),
        (jx.tl.hubs(fitted[:200]), "none: Cells were removed"),
        (jx.tl.hubs(own), "none: The fit had a prior of your own"),
    ]:
        assert table["shuffled"].isna().all()
        assert table["control"][0].startswith(reason)
