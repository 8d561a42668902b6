import typing

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import jcoexp as jx
from jcoexp.cli.analyses import Plot

ODD = r"$\undefined$"
ARGUMENTS = {
    "degree": [ODD],
    "degree_violins": [ODD],
    "edge": [ODD, "gene2"],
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
    return adata


@pytest.mark.parametrize("name", PLOTS)
def test_every_plot_draws_on_ax_and_returns_it(odd, name):
    tables = {
        "enrichment": lambda: jx.tl.enrich(odd, gene_sets={ODD: list(odd.var_names[:30])}),
        "survival": lambda: jx.tl.survival(odd, module="M1"),
        "module_similarity": lambda: jx.tl.compare_modules(odd, others={ODD: odd}),
        "module_dendrogram": lambda: jx.tl.compare_modules(odd, others={ODD: odd}),
        "roc": lambda: {ODD: pd.DataFrame({"fpr": [0.2], "tpr": [0.7]})},
        "sweep": lambda: pd.DataFrame({"prior": [ODD, "other"], "auc": [0.6, 0.7]}),
    }
    options = {"metric": "auc", "by": "prior"} if name == "sweep" else {}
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
        ("enrichment", [], "takes the table of jx.tl.enrich"),
    ],
)
def test_bad_input(fitted, name, arguments, message):
    with pytest.raises(jx.InputError, match=message):
        drawn(getattr(jx.pl, name), fitted, *arguments)
