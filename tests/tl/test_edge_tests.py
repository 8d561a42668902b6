import numpy as np
import pandas as pd
import pytest

import jcoexp as jx
from jcoexp.cli import main

NULLS = [
    {"values": "heavy"},
    {"values": "overdispersed", "mean_count": 0.3},
    {"values": "poisson", "mean_count": 3, "mean_change": 0.5},
    {"mean_change": 1.0},
    {"variance_change": 0.7},
]


def called(table, n_planted=8):
    """The planted and the other pairs among the findings."""
    found = table[table["q"] < 0.05]
    first, second = (found[gene].str[4:].astype(int) for gene in ("gene_a", "gene_b"))
    planted = (first % 2 == 1) & (second == first + 1) & (second <= 2 * n_planted)
    return planted.sum(), (~planted).sum()


@pytest.fixture(scope="module")
def planted():
    return jx.simulate.null_tissue(n_cells=2400, n_samples=6, n_planted=8, correlation=0.6)


@pytest.mark.parametrize("kind", NULLS)
def test_the_null_holds(kind):
    one, six = (jx.simulate.null_tissue(**kind, n_cells=2400, n_samples=n) for n in (1, 6))
    for table in (
        jx.tl.variable_edges(one),
        jx.tl.differential_edges(one, "region"),
        jx.tl.differential_edges(six, "region", sample_key="sample"),
        jx.tl.differential_edges(six, "condition", sample_key="sample"),
    ):
        # Of 780 pairs, a true 5% gives 7% with a chance of 0.006.
        assert 0.003 < (table["p"] < 0.05).mean() < 0.07


def test_a_change_in_space_is_found_with_its_size():
    table = jx.tl.variable_edges(jx.simulate.null_tissue(n_types=1, n_planted=8, correlation=0.6))
    assert called(table) in {(8, 0), (8, 1)}
    assert table["effect_space"][:8].mean() == pytest.approx(0.3, abs=0.06)
    assert table["correlation"][:8].mean() == pytest.approx(0.3, abs=0.04)


def test_a_change_between_types_is_told_from_one_in_space():
    adata = jx.simulate.modular_tissue(n_genes=40, module_size=2, change="type")
    table = jx.tl.variable_edges(adata, max_q=1e-4)
    assert len(table) == np.count_nonzero(np.ptp(adata.obsm["true_activity"], axis=0))
    assert table["p_space"].median() > 0.1
    assert jx.tl.variable_edges(adata, cell_type_key=None)["p_type"].isna().all()


def test_regions_are_paired_within_samples(planted):
    table = jx.tl.differential_edges(planted, "region", sample_key="sample", group="left")
    assert called(table) in {(8, 0), (8, 1)}
    assert table.loc[0, ["reference", "replicates"]].tolist() == ["right", "paired samples"]
    assert table["difference"][:8].mean() == pytest.approx(0.6, abs=0.06)


def test_samples_that_differ_are_no_difference_between_conditions():
    adata = jx.simulate.null_tissue(n_cells=6000, n_samples=6)
    rng = np.random.default_rng(0)
    loadings = rng.normal(0, 0.4, (6, 40, 3))[adata.obs["sample"].cat.codes]
    adata.X += np.matvec(loadings, rng.normal(size=(6000, 3)))
    by_samples = jx.tl.differential_edges(adata, "condition", sample_key="sample")
    by_cells = jx.tl.differential_edges(adata, "condition", one_slice=True)
    assert (by_samples["p"] < 0.05).mean() < 0.08
    assert (by_cells["p"] < 0.05).mean() > 0.4


def test_one_sample_a_condition_gives_effects_and_says_why(planted, caplog):
    adata = planted[planted.obs["sample"].isin(["sample1", "sample2"])].copy()
    del adata.obsm["spatial"]
    table = jx.tl.differential_edges(adata, "condition", sample_key="sample")
    assert table[["p", "q"]].isna().all(axis=None)
    assert np.isfinite(table["difference"]).all()
    assert "one sample" in table.attrs["note"]
    assert "one sample" in caplog.text
    del adata.obs["sample"]
    assert jx.tl.differential_edges(adata, "condition")["p"].isna().all()


def test_a_fit_supplies_the_defaults_and_order_changes_nothing(planted):
    expected = jx.tl.variable_edges(planted, sample_key="sample", genes=list(range(20)))
    moved = jx.tl.cssn(
        planted, method="paper", sample_key="sample", genes=list(range(20)), copy=True
    )
    moved = moved[::-1].copy()
    moved.obsm["spatial"] = moved.obsm["spatial"] * 3 - 50
    pd.testing.assert_frame_equal(jx.tl.variable_edges(moved), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groupby": "regions"}, "Did you mean 'region'"),
        ({"groupby": "region", "group": "top"}, "group='top' not found"),
        ({"groupby": "region", "group": "left", "reference": "left"}, "two labels"),
        ({}, "groupby"),
    ],
)
def test_a_bad_comparison_is_explained(planted, options, message):
    with pytest.raises(jx.InputError, match=message):
        jx.tl.differential_edges(planted, **options)


def test_the_commands_write_the_tables(tissue, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jx.tl.cssn(tissue, method="paper")
    jx.write(tissue, "in.h5ad")
    jx.io.write_gmt({"m": ["gene1", "gene2"]}, "m.gmt")
    for line, n_rows in [
        ("variable-edges", 190),
        ("differential-edges --groupby cell_type --group type1", 190),
        ("module-connectivity --list-file m.gmt", 300),
    ]:
        command, *flags = line.split()
        assert main([command, "in.h5ad", "-o", "out.csv", *flags]) == 0
        assert len(pd.read_csv("out.csv")) == n_rows


def test_a_gene_that_is_off_in_a_group_is_not_rewired_there():
    adata = jx.simulate.modular_tissue(n_genes=20, module_size=5, change="none", mean_count=5)
    adata.X = adata.X.toarray()
    adata.X[adata.obs["cell_type"] == "type1", 0] = 0
    for table in (
        jx.tl.differential_edges(adata, "cell_type", group="type1"),
        jx.tl.variable_edges(adata),
    ):
        assert not (table.query("gene_a == 'gene1'")["q"] < 0.01).any()


def test_depth_is_not_taken_from_what_is_left_of_the_genes(counted_tissue):
    jx.tl.cssn(counted_tissue)
    with pytest.raises(jx.InputError, match="Genes were removed"):
        jx.tl.variable_edges(counted_tissue[:, :5])


@pytest.mark.parametrize("n_planted", [0, 3])
@pytest.mark.slow
def test_a_small_panel_whose_make_up_changes_has_no_other_findings(n_planted):
    adata = jx.simulate.null_tissue(
        n_cells=20_000,
        n_genes=30,
        values="poisson",
        mean_count=20,
        mean_change=1,
        n_planted=n_planted,
    )
    varying, between = jx.tl.variable_edges(adata), jx.tl.differential_edges(adata, "region")
    for table, effect in ((varying, "effect"), (between, "difference")):
        assert called(table)[0] == n_planted
        assert called(table)[1] <= 1
        assert (table["p"][n_planted:] < 0.05).mean() < 0.07
        assert table[effect][n_planted:].abs().max() < 0.15


def test_a_module_of_a_third_of_a_small_panel_is_found():
    adata, rng = (
        jx.simulate.null_tissue(n_cells=4000, n_genes=30, n_types=1),
        np.random.default_rng(0),
    )
    level, left = rng.normal(size=adata.shape), adata.obs["region"] == "left"
    level[left, :10] = 0.6 * level[left, :10] + 0.8 * rng.normal(size=(left.sum(), 1))
    adata.X = rng.poisson(10 * np.exp(0.5 * level + rng.normal(0, 0.3, (4000, 1))))
    found = jx.tl.variable_edges(adata, max_q=0.05)
    inside = found["gene_b"].isin(adata.var_names[:10])
    assert inside.sum() == 45
    assert (~inside).sum() <= 5


def wired_counts(level, wiring, seed=0):
    """Two types, whose first ten of 40 genes have these log means and correlations of log rates."""
    adata, rng = jx.simulate.null_tissue(n_cells=2400, n_types=2), np.random.default_rng(seed)
    types = adata.obs["cell_type"].cat.codes.to_numpy()[:, None]
    shared, logs = np.array(wiring)[types], rng.normal(size=adata.shape)
    logs[:, :10] = (1 - shared) ** 0.5 * logs[:, :10] + shared**0.5 * rng.normal(size=(2400, 1))
    logs = 0.6 * logs + np.where(np.arange(40) < 10, np.array(level)[types], 1.5)
    adata.obs["depth"] = rng.lognormal(0, 0.4, 2400)
    adata.X = rng.poisson(adata.obs[["depth"]].to_numpy() * np.exp(logs)).astype(np.float32)
    return adata


@pytest.mark.parametrize(("wiring", "fewest", "most"), [((0.6, 0.6), 0, 1), ((0.8, 0), 40, 48)])
def test_a_change_of_level_is_not_rewiring(wiring, fewest, most):
    adata = wired_counts((0, 1.5), wiring)
    for table in (jx.tl.variable_edges(adata), jx.tl.differential_edges(adata, "cell_type")):
        assert fewest <= (table["q"] < 0.05).sum() <= most


@pytest.mark.slow
def test_variable_markers_neither_pass_for_rewiring_nor_hide_it():
    """A Poisson model would take a fifth of one type's counts for contamination."""
    adata = jx.simulate.null_tissue(
        values="poisson", mean_count=3, n_planted=10, correlation=0.7, seed=4
    )
    found, others = called(jx.tl.variable_edges(adata), n_planted=10)
    assert found >= 5
    assert others <= 1


@pytest.mark.slow
def test_the_order_of_cells_and_the_memory_budget_change_nothing():
    adata = wired_counts((0, 1.5), (0.8, 0))
    shuffled = adata[np.random.default_rng(0).permutation(adata.n_obs)].copy()
    whole, tiled = (
        jx.tl.variable_edges(each, memory_gb=memory).set_index(["gene_a", "gene_b"]).sort_index()
        for each, memory in ((adata, 1), (shuffled, 0.005))
    )
    pd.testing.assert_frame_equal(whole, tiled, atol=2e-3)


def test_the_strongest_finding_of_any_comparison_comes_first(tmp_path, capsys):
    adata = jx.simulate.null_tissue(n_cells=2400)
    last = (adata.obs["cell_type"] == "type4").to_numpy()
    adata.X[last, 1] += adata.X[last, 0]
    table = jx.tl.differential_edges(adata, "cell_type")
    assert table["q"].is_monotonic_increasing
    jx.write(adata, tmp_path / "in.h5ad")
    assert main(["differential-edges", str(tmp_path / "in.h5ad"), "--groupby", "cell_type"]) == 0
    assert capsys.readouterr().out.splitlines()[1].split()[:4] == [
        "type4",
        "rest",
        "gene1",
        "gene2",
    ]


def cs_core(counts, depth):
    """The iteratively reweighted least squares of Su et al. (2023)."""
    depth = depth[:, None]
    mean = (depth * counts).sum(axis=0) / (depth**2).sum()
    variance = (depth**2 * ((counts - depth * mean) ** 2 - depth * mean)).sum(axis=0) / (
        depth**4
    ).sum()
    for _ in range(10):
        expected = depth * mean
        weight = 1 / (expected + expected**2 * np.median(variance / mean**2))
        mean = (weight * depth * counts).sum(axis=0) / (weight * depth**2).sum(axis=0)
        excess = (counts - depth * mean) ** 2 - depth * mean
        variance = (weight**2 * depth**2 * excess).sum(axis=0) / (weight**2 * depth**4).sum(axis=0)
    scaled, weight = weight * depth * (counts - depth * mean), weight * depth**2
    deviation = np.sqrt(np.where(variance > 0, variance, np.nan))
    return np.clip(scaled.T @ scaled / (weight.T @ weight) / np.outer(deviation, deviation), -1, 1)


def test_the_depth_free_correlation_is_that_of_the_rates_and_of_cs_core():
    adata, above = wired_counts((0, 1.5), (0.6, 0.6)), np.triu_indices(40, 1)
    adjusted = jx.tl.depth_free_correlation(adata, "cell_type", size_factor_key="depth")
    plain = jx.tl.depth_free_correlation(adata, "cell_type", size_factor_key="depth", adjust="none")
    for name, cells in adata.obs.groupby("cell_type", observed=True).indices.items():
        oracle = cs_core(adata.X[cells].astype(float), adata.obs["depth"].to_numpy()[cells])
        assert np.abs(plain.loc[name].to_numpy() - oracle)[above].max() < 0.03
        peer = jx.tl.cscore(adata, size_factor_key="depth", fdr=1).correlation(cells[:1])[0]
        np.testing.assert_allclose(peer[above], np.nan_to_num(oracle[above]), atol=1e-3)
        module = adjusted.loc[name].to_numpy()[np.triu_indices(10, 1)]
        assert module.mean() == pytest.approx(np.expm1(0.6 * 0.36) / np.expm1(0.36), abs=0.06)


def test_cs_core_keeps_the_significant_pairs():
    edges = jx.tl.cscore(wired_counts((0, 1.5), (0.6, 0.6)), size_factor_key="depth").adjacency(
        [0]
    )[0]
    assert edges[:10, :10].sum() >= 80
    assert edges[20:, 20:].sum() <= 4


def test_the_depth_free_correlation_needs_counts(planted):
    with pytest.raises(jx.InputError, match="needs counts"):
        jx.tl.depth_free_correlation(planted, sample_key="sample")
