import typing

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex, to_rgb

import jcoexp as jx
from jcoexp.cli import main
from jcoexp.cli.analyses import Plot

ODD = r"$\undefined$"
ARGUMENTS = {
    "degree": [ODD],
    "degree_violins": [ODD],
    "edge": [ODD, "gene2"],
    "hub_network": ["M1"],
    "module": ["M1"],
    "score_violins": ["M1"],
    "values": ["time"],
}
PLOTS = sorted(set(jx.pl.__all__) - {"panels", "save"})


def drawn(plot, *args, **options):
    _, (ax,) = jx.pl.panels(1)
    assert plot(*args, ax=ax, **options) is ax
    return ax


@pytest.fixture(scope="module")
def odd(fitted_once):
    """With labels that matplotlib would fail to read as mathematics."""
    adata = fitted_once.copy()
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories(lambda name: name + ODD)
    adata.var_names = [ODD, *adata.var_names[1:]]
    adata.obs["time"], adata.obs["event"] = np.arange(300.0), 1
    jx.tl.cssn(adata, method="paper", sample_key="batch")
    adata.obs["cssn_foreign_share"] = np.linspace(0, 0.05, 300)
    return adata


def rewiring_table(groups):
    """Module A rises in the first group and falls in the second. Nothing else passes."""
    table = pd.DataFrame(
        {
            "module": ["A", "A", "B", "A"],
            "group": [groups[k] for k in (0, 1, 0, 2)],
            "reference": "rest",
            "effect": [0.04, -0.02, 0.3, 0.25],
            "q": [1e-4, 0.01, 0.2, 0.6],
        }
    )
    table = table.assign(lower=table["effect"] - 0.01, upper=table["effect"] + 0.02)
    table.attrs = {"modules": {"A": [ODD, "gene2"], "B": ["gene3"]}, "groupby": "cell_type"}
    return table


def names(ticks):
    return [tick.get_text() for tick in ticks]


@pytest.mark.parametrize("name", PLOTS)
def test_every_plot_draws_on_ax_and_returns_it(odd, name):
    tables = {
        "enrichment": lambda: jx.tl.enrich(odd, gene_sets={ODD: list(odd.var_names[:30])}),
        "rewiring": lambda: rewiring_table(odd.obs["cell_type"].cat.categories),
        "survival": lambda: jx.tl.survival(odd, module="M1"),
        "module_similarity": lambda: jx.tl.compare_modules(odd, others={ODD: odd}),
        "module_dendrogram": lambda: jx.tl.compare_modules(odd, others={ODD: odd}),
        "roc": lambda: {ODD: pd.DataFrame({"fpr": [0.2], "tpr": [0.7]})},
        "sweep": lambda: pd.DataFrame({"prior": [ODD, "other"], "auc": [0.6, 0.7]}),
        "comparison": lambda: pd.DataFrame(
            {"dataset": [ODD, "b"], "setting": ODD, "metric": "auc", "mean": 0.6, "margin": 0.1}
        ).assign(difference=np.nan),
    }
    options = {"metric": "auc", "by": "prior"} if name == "sweep" else {}
    if name == "comparison":
        options = {"metric": "auc"}
    if name == "rewired_module":
        options = {"table": tables["rewiring"]()}
    data = tables[name]() if name in tables else odd
    ax = drawn(getattr(jx.pl, name), data, *ARGUMENTS.get(name, []), **options)
    assert ax.has_data()
    ax.get_figure(root=True).set_layout_engine("none")
    ax.get_figure(root=True).draw_without_rendering()


def test_the_command_offers_every_plot():
    assert sorted(name.replace("-", "_") for name in typing.get_args(Plot)) == PLOTS


def test_with_no_ax_a_plot_is_a_pyplot_figure(fitted):
    assert jx.pl.types(fitted).figure is pyplot.gcf()
    pyplot.close()


def test_each_cell_has_its_own_value_at_its_own_place(fitted):
    cells = np.flatnonzero(fitted.obs["batch"] == "batch2")[::-1]
    (points,) = drawn(jx.pl.edge, fitted[::-1], "gene1", "gene2", sample="batch2").collections
    shown = np.column_stack([points.get_offsets(), points.get_array()])
    values = jx.get.networks(fitted).edge("gene1", "gene2", cells)
    expected = np.column_stack([fitted.obsm["spatial"][cells], values])
    np.testing.assert_allclose(np.unique(shown, axis=0), np.unique(expected, axis=0), atol=1e-6)


def test_slices_stand_side_by_side(fitted):
    (points,) = drawn(jx.pl.types, fitted, "batch").collections
    places = pd.DataFrame(points.get_offsets().data).groupby(points.get_array().data)
    low, high = places.min().to_numpy(), places.max().to_numpy()
    overlapping = (low[:, None] < high[None]).all(axis=2) & (high[:, None] > low[None]).all(axis=2)
    np.testing.assert_array_equal(overlapping, np.eye(4, dtype=bool))


def test_many_cells_are_an_image():
    places = np.random.default_rng(0).random((60_000, 2))
    obs = pd.DataFrame({"x": places[:, 0]}, np.arange(60_000).astype(str))
    ax = drawn(jx.pl.values, ad.AnnData(obs=obs, obsm={"spatial": places}), "x")
    assert not ax.collections
    assert (np.diff(ax.images[0].get_array().mean(axis=0)) > 0).all()


def test_many_labels_have_colours_that_differ(fitted):
    fitted.obs["cluster"] = pd.Categorical(np.arange(300) % 30)
    patches = drawn(jx.pl.values, fitted, "cluster").get_legend().get_patches()
    shades = np.array([to_rgb(patch.get_facecolor()) for patch in patches])
    assert len(shades) == 30
    distance = np.linalg.norm(shades[16:, None] - shades, axis=2)
    assert np.sort(distance)[:, 1].min() > 0.15  # the steps of viridis would be 0.05


def test_a_label_has_the_same_colour_in_every_slice(fitted):
    whole, one = (drawn(jx.pl.types, fitted, "batch", sample=k) for k in (None, "batch3"))
    (patch,) = one.get_legend().get_patches()
    assert patch.get_facecolor() == whole.get_legend().get_patches()[2].get_facecolor()


def test_weak_correlations_are_pale(fitted, monkeypatch):
    weak = pd.Series(np.linspace(0.087, 0.089, 300), fitted.obs_names)
    monkeypatch.setattr(jx.get.Networks, "edge", lambda *_: weak)
    (points,) = drawn(jx.pl.edge, fitted, "gene1", "gene2").collections
    assert points.get_clim() == (-0.3, 0.3)
    assert points.to_rgba(weak)[:, :3].min() > 0.5
    (points,) = drawn(jx.pl.values, fitted, weak).collections
    assert np.abs(points.norm(weak.to_numpy()) - 0.5).max() < 0.02


def test_foreign_shares_are_on_a_scale_from_zero(odd):
    ax = drawn(jx.pl.foreign_share, odd)
    (points,) = ax.collections
    np.testing.assert_allclose(np.sort(points.get_array()), odd.obs["cssn_foreign_share"])
    assert points.get_clim() == (0, 0.2)
    assert "2.5%" in ax.get_title()


@pytest.mark.parametrize("most", [60, 10])
def test_a_networks_heat_map_names_the_right_rows(fitted, monkeypatch, most):
    monkeypatch.setattr("jcoexp.pl.networks.MAX_NAMES", most)
    ax = drawn(jx.pl.network_heatmap, fitted, 7)
    genes, rows = names(ax.get_yticklabels()), ax.get_yticks()
    assert len(genes) == 60 if most == 60 else 20 <= len(genes) <= 30
    shown = ax.images[0].get_array().filled(1)[np.ix_(rows, rows)]
    np.testing.assert_allclose(shown, jx.get.networks(fitted).correlation(7, genes)[0], atol=1e-6)


def test_heat_maps_of_modules_name_their_hubs(fitted):
    hubs = {genes[0] for genes in jx.get.gene_lists(fitted).values()}
    assert hubs <= set(names(drawn(jx.pl.module_heatmap, fitted).get_yticklabels()))
    ax = drawn(jx.pl.latent, fitted)
    z = jx.get.modules(fitted).filter(regex=r"^z\d+$").loc[names(ax.get_yticklabels())]
    assert hubs <= set(z.index)
    np.testing.assert_array_equal(ax.images[0].get_array()[ax.get_yticks()], z)


def test_a_hub_network_has_its_hubs_and_their_correlations(fitted):
    ax = drawn(jx.pl.hub_network, fitted, "M2", n_genes=4)
    hubs, (lines, points) = jx.get.gene_lists(fitted)["M2"][:4], ax.collections
    assert names(ax.texts) == hubs
    np.testing.assert_allclose(points.get_offsets(), [[0, 1], [1, 0], [0, -1], [-1, 0]], atol=1e-9)

    depth, batch = (
        fitted.to_df().to_numpy(float).sum(axis=1)[:, None],
        pd.get_dummies(fitted.obs["batch"]),
    )
    values = np.log1p(fitted.to_df()[hubs].to_numpy() / depth * np.median(depth))
    design = np.hstack([batch.to_numpy() * np.log(depth) ** k for k in range(3)])
    residuals = values - design @ np.linalg.lstsq(design, values)[0]
    expected = np.corrcoef(residuals.T)[np.triu_indices(4, 1)]
    widths = np.array(lines.get_linewidths())
    np.testing.assert_allclose(widths / widths.max(), expected / expected.max(), atol=1e-4)
    assert names(ax.get_legend().texts) == [f"r = {expected.max():.2f}"]


def test_programs_show_their_loadings_and_usages(fitted):
    found = jx.get.programs(fitted)
    ax = drawn(jx.pl.programs, fitted, "P2", n_genes=5)
    genes = names(ax.get_yticklabels())
    assert set(genes) == set(found.members()["P2"][:5])
    np.testing.assert_allclose(ax.collections[1].get_offsets()[:, 0], found.loadings["P2"][genes])

    ax = drawn(jx.pl.usages, fitted, "batch")
    assert names(ax.get_xticklabels()) == [f"batch{k}" for k in (1, 2, 3, 4)]
    assert names(ax.get_yticklabels())[1].startswith(f"P2 {found.loadings['P2'].idxmax()}, ")
    third = np.split(ax.images[0].get_array().data, 4, axis=1)[2].T
    expected = found.usage[fitted.obs["batch"] == "batch3"]
    np.testing.assert_array_equal(np.unique(third, axis=0), np.unique(expected, axis=0))


def test_effects_are_drawn_with_their_intervals_and_grey_unless_they_pass():
    table = rewiring_table([2, 3, 4])
    ax = drawn(jx.pl.rewiring, table)
    lines, points = ax.collections
    assert names(ax.get_yticklabels()) == ["A in 2", "A in 3", "B in 2", "A in 4"]
    assert ax.get_title() == "2 of 4 tests have q < 0.05"
    np.testing.assert_allclose(np.array(lines.get_segments())[..., 0], table[["lower", "upper"]])
    assert list(map(to_hex, points.get_facecolor())) == ["#d55e00", "#0072b2", *["#999999"] * 2]


def test_a_rewired_module_is_coloured_only_where_it_passes(fitted):
    groups, cells = fitted.obs["cell_type"], (fitted.obs["batch"] == "batch1").to_numpy()
    table = rewiring_table(groups.cat.categories)
    ax = drawn(jx.pl.rewired_module, fitted, table=table, sample="batch1")
    points = ax.collections[-1]
    shown = np.column_stack([points.get_offsets(), points.get_array()]).data
    shown = shown[~np.ma.getmaskarray(points.get_array())]
    expected = np.column_stack(
        [fitted.obsm["spatial"], np.choose(groups.cat.codes, [4, -2, 0]) / 100]
    )
    expected = expected[cells & (expected[:, 2] != 0)]
    np.testing.assert_allclose(np.unique(shown, axis=0), np.unique(expected, axis=0))
    assert points.get_clim() == (-0.1, 0.1)
    legend = ["type1: +0.04, q = 0.0001", "type2: -0.02, q = 0.01", "no evidence of change"]
    assert names(ax.get_legend().texts) == legend


def test_the_command_maps_a_module_from_a_table_in_a_file(fitted, tmp_path, capsys):
    fitted.obs["domain"] = fitted.obs["cell_type"].cat.codes
    data, table, figure = (str(tmp_path / name) for name in ("a.h5ad", "a.csv", "a.png"))
    jx.write(fitted, data)
    jx.io.write_table(rewiring_table([0, 1, 2]), table)
    command = ["plot", "rewired-module", data, "A", "--table", table, "-o", figure]
    assert main(command) != 0
    assert "--groupby" in capsys.readouterr().err
    assert main([*command, "--groupby", "domain"]) == 0
    assert main(["plot", "rewiring", table, "-o", figure]) == 0


def test_the_choice_of_the_published_model_is_by_bic(fitted):
    fitted.uns["sclm"]["choice"] = {"n_modules": [2, 3, 4], "bic": [9.0, 5.0, 6.0]}
    ax = drawn(jx.pl.model_choice, fitted)
    assert ax.get_ylabel() == "BIC"
    assert ax.lines[0].get_xydata().tolist() == [[2, 9], [3, 5], [4, 6]]


def test_a_roc_states_its_area():
    ax = drawn(jx.pl.roc, pd.DataFrame({"fpr": [0.2], "tpr": [0.7]}))
    assert ax.get_legend().texts[0].get_text() == "AUC 0.750"


def test_the_best_setting_is_starred():
    table = pd.DataFrame({"d": [1, 1, 2, 2], "error": [5, 1, 2, 2.5]})
    ax = drawn(jx.pl.sweep, table, metric="error", by="d", higher_is_better=False)
    assert ax.get_title() == "Best: 2.25 at d 2"


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("degree", ["Gene1"], "Did you mean 'gene1'"),
        ("module", ["M9"], "'M1', 'M2', 'M3'"),
        ("hub_network", ["M9"], "'M1', 'M2', 'M3'"),
        ("foreign_share", [], "not adjusted for contamination"),
        ("rewiring", [], "takes the table of jx.tl.rewiring"),
        ("enrichment", [], "takes the table of jx.tl.enrich"),
    ],
)
def test_bad_input(fitted, name, arguments, message):
    with pytest.raises(jx.InputError, match=message):
        drawn(getattr(jx.pl, name), fitted, *arguments)
