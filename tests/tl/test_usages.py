"""Programs in the analyses, plots and exports, and their usages in new data."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jcoexp as jx
from jcoexp.cli import main
from jcoexp.runs.outcome import Outcome
from jcoexp.runs.steps import plan_steps, run_steps

NAMES = ["P1", "P2", "P3"]


def unfitted(adata):
    return ad.AnnData(adata.X.toarray(), adata.obs[["batch"]], adata.var[[]])


def drawn(plot, *args, **options):
    return plot(*args, ax=jx.pl.panels(1)[1][0], **options)


def error(found, expected):
    """The largest root mean square difference of a program."""
    return np.sqrt(((found - expected) ** 2).mean(skipna=False)).max(skipna=False)


@pytest.fixture
def signed(fitted):
    """Two members of P2 fall."""
    falling = jx.get.programs(fitted).gene_lists()["P2"][:2]
    fitted.varm["sclm_z"][fitted.var_names.get_indexer(falling), 1] *= -1
    assert jx.get.programs(fitted).gene_lists()["P2_down"][:2] == falling
    return fitted


def test_the_fits_own_cells_get_their_usages_in_any_order_of_genes(fitted):
    new = unfitted(fitted[:, ::-1])
    coverage = jx.tl.score_programs(new, fitted)
    assert coverage["coverage"].to_dict() == dict.fromkeys(NAMES, 1)
    assert error(new.obsm["sclm_usage"], fitted.obsm["sclm_usage"]) < 0.05
    with pytest.raises(jx.InputError, match="use='programs'"):
        jx.tl.compare_scores(new, groupby="batch")


def test_a_treated_dataset_shows_in_the_usage_of_its_program(fitted):
    new, programs = unfitted(fitted), jx.get.programs(fitted)
    treated = (new.obs["batch"] == "batch2").to_numpy()
    kept = np.exp(-programs.loadings["P2"].to_numpy())
    counts = new.X[treated].astype(int)
    new.X[treated] = np.random.default_rng(0).binomial(counts, kept / kept.max())
    jx.tl.score_programs(new, fitted)
    change = (new.obsm["sclm_usage"] - programs.usage).groupby(treated).mean()
    np.testing.assert_allclose(change, [[0, 0, 0], [0, -1, 0]], atol=0.1)


def test_a_program_with_no_gene_is_missing_and_the_others_stand(fitted, caplog):
    new, programs = unfitted(fitted), jx.get.programs(fitted)
    new.X[:, new.var_names.isin(programs.members()["P3"])] = 0
    coverage = jx.tl.score_programs(new, fitted)
    assert coverage.loc["P3"].tolist() == [len(programs.members()["P3"]), 0, 0]
    assert "genes of 'P3'" in caplog.text
    usage = new.obsm["sclm_usage"]
    assert usage["P3"].isna().all()
    assert usage[["P1", "P2"]].corrwith(programs.usage[["P1", "P2"]]).min() > 0.97
    table = jx.tl.compare_scores(new, groupby="batch", use="programs", per_cell=True)
    assert set(table["module"]) == {"P1", "P2"}


def test_covariates_are_matched_by_label_and_allowed_for(fitted):
    """The covariate thins the genes of P1, and the new data list its labels in another order."""
    new, programs = unfitted(fitted), jx.get.programs(fitted)
    low = np.arange(300) % 2 == 1
    kept = np.where(new.var_names.isin(programs.members()["P1"]), 0.5, 1)
    new.X[low] = np.random.default_rng(0).binomial(new.X[low].astype(int), kept)
    fitted.obs["arm"] = np.where(low, "b", "a")
    new.obs["arm"] = pd.Categorical(fitted.obs["arm"], ["b", "a"])
    fitted.uns["sclm"]["settings"]["covariates"], fitted.uns["sclm"]["covariates"] = (
        "arm",
        ["arm=b"],
    )
    fitted.varm["sclm_effects"] = np.log(kept)[:, None]
    fitted.varm["sclm_baseline"] += np.log(kept)[:, None] / 2
    jx.tl.score_programs(new, fitted)
    change = (new.obsm["sclm_usage"] - programs.usage).groupby(low).mean()
    np.testing.assert_allclose(change, 0, atol=0.1)


def test_size_factors_hold_the_depth(fitted):
    new = unfitted(fitted)
    new.obs["size"] = np.exp(fitted.obs["sclm_alpha"])
    jx.tl.score_programs(new, fitted, size_factor_key="size")
    assert error(new.obsm["sclm_usage"], fitted.obsm["sclm_usage"]) < 0.05
    deep = np.arange(300) % 2 == 1
    new.obs["size"] *= np.where(deep, 3, 1)
    jx.tl.score_programs(new, fitted, size_factor_key="size")
    assert (new.obsm["sclm_usage"].groupby(deep).mean().diff().iloc[1] < -0.5).all()


def test_another_fit_is_kept(fitted):
    other, before = fitted.copy(), fitted.obsm["sclm_usage"].copy()
    other.uns["sclm"]["programs"]["unit"] = 2 * other.uns["sclm"]["programs"]["unit"]
    with pytest.raises(jx.InputError, match="key_added"):
        jx.tl.score_programs(fitted, other)
    jx.tl.score_programs(fitted, other, key_added="atlas")
    assert fitted.obsm["sclm_usage"].equals(before)
    assert error(fitted.obsm["atlas_usage"], before / 2) < 0.025


def test_data_that_cannot_be_scored_are_refused(fitted):
    new = unfitted(fitted)
    with pytest.raises(jx.InputError, match="too few to fit usages"):
        jx.tl.score_programs(new[:, jx.get.programs(fitted).members()["P1"][:2]].copy(), fitted)
    with pytest.raises(jx.InputError, match="negative values"):
        jx.tl.score_programs(ad.AnnData(stats.zscore(np.sqrt(new.X + 0.3)), var=new.var), fitted)
    new.var_names = new.var_names.str.upper()
    with pytest.raises(jx.InputError, match="same kind"):
        jx.tl.score_programs(new, fitted)


@pytest.mark.parametrize("none_found", [False, True])
def test_a_result_without_programs_is_refused(fitted, none_found, tmp_path):
    record = fitted.uns["sclm"]
    about, usage = record.pop("programs"), fitted.obsm.pop("sclm_usage")
    if none_found:
        record["programs"] = {name: values[:0] for name, values in about.items()}
        fitted.obsm["sclm_usage"] = usage[[]]
    for call in [
        lambda: jx.tl.score_programs(unfitted(fitted), fitted),
        lambda: jx.tl.compare_scores(fitted, groupby="batch", use="programs"),
        lambda: jx.tl.enrich(fitted, gene_sets={"a": ["gene1"]}, use="programs"),
        lambda: jx.tl.survival(fitted, module="P1"),
        lambda: jx.io.write_modules(fitted, tmp_path / "a.gmt", use="programs"),
        lambda: drawn(jx.pl.programs, fitted),
        lambda: drawn(jx.pl.module, fitted, "P1"),
    ]:
        with pytest.raises(jx.InputError, match="has no programs"):
            call()


def test_usages_are_compared_and_clustered(fitted):
    usage = fitted.obsm["sclm_usage"]
    table = jx.tl.compare_scores(fitted, groupby="cell_type", use="programs")
    table = table.sort_values(["group", "module"])
    means = usage.groupby(fitted.obs["cell_type"], observed=True).mean()
    np.testing.assert_allclose(table["mean"], means.to_numpy().ravel())

    of_modules = jx.tl.cluster_markers(fitted.copy())
    states = jx.tl.module_clusters(fitted, use="programs", resolution=1)
    np.testing.assert_array_equal(states[NAMES], usage)
    assert jx.tl.cluster_markers(fitted).equals(
        jx.tl.cluster_markers(fitted, groupby="sclm_cluster")
    )
    assert jx.tl.cluster_markers(fitted, use="modules").equals(of_modules)
    assert fitted.obs["sclm_cluster"].tolist() == states["cluster"].tolist()
    assert drawn(jx.pl.umap, fitted).get_title() == "Clusters of program usages"
    (points,) = drawn(jx.pl.umap, fitted, "P2").collections
    np.testing.assert_array_equal(np.sort(points.get_array()), np.sort(usage["P2"]))


def test_analyses_of_lists_take_the_rising_and_the_falling_members(signed):
    lists = jx.get.programs(signed).gene_lists()
    for analysis, name in [
        (lambda **given: jx.tl.enrich(signed, gene_sets=lists, **given), "lists"),
        (
            lambda modules=signed, **given: jx.tl.module_preservation(signed, modules, **given),
            "modules",
        ),
        (lambda **given: jx.tl.module_connectivity(signed, **given), "modules"),
    ]:
        assert analysis(use="programs").equals(analysis(**{name: lists}))
        with pytest.raises(jx.InputError, match="use='programs'"):
            analysis(use="programs", **{name: lists})
    table = jx.tl.compare_modules(signed, others=signed, use="programs")
    assert table["module"].tolist() == 2 * list(lists)
    assert table["program"].tolist() == 2 * [f"B{k + 1}" for k in range(len(lists))]


def test_survival_follows_the_usage_in_counts(fitted):
    bulk, usage = unfitted(fitted), fitted.obsm["sclm_usage"]
    within = usage["P2"] - usage["P2"].groupby(bulk.obs["batch"], observed=True).transform("mean")
    time = np.random.default_rng(0).exponential(np.exp(-2 * within))
    for each in (bulk, fitted):
        each.obs["time"], each.obs["event"] = time, 1
    for cohort in (bulk, None):
        table = jx.tl.survival(fitted, bulk=cohort, use="programs", curves=False)
        assert table.loc[table["q"] < 1e-4, "module"].tolist() == ["P2"]
        assert table["median_high"][0] < table["median_low"][0] / 5
    high = jx.tl.survival(fitted, module="P2").query("group == 'high' and events > 0")
    np.testing.assert_allclose(high["time"], np.sort(time[usage["P2"].argsort()[-90:]]))


def test_survival_weights_logged_values_by_signed_loadings(signed):
    generator, programs = np.random.default_rng(0), jx.get.programs(signed)
    bulk = ad.AnnData(generator.normal(8, 1, (100, 60)), var=signed.var[[]])
    bulk.obs["time"], bulk.obs["event"] = generator.exponential(size=100), 1
    genes = programs.members()["P2"]
    score = stats.zscore(bulk[:, genes].X) @ programs.loadings.loc[genes, "P2"].to_numpy()
    high = jx.tl.survival(signed, bulk=bulk, module="P2").query("group == 'high' and events > 0")
    np.testing.assert_allclose(high["time"], np.sort(bulk.obs["time"].iloc[score.argsort()[-30:]]))


def test_plots_show_usages_and_loadings(signed):
    programs = jx.get.programs(signed)
    (points,) = drawn(jx.pl.module, signed, "P3").collections
    np.testing.assert_array_equal(np.sort(points.get_array()), np.sort(programs.usage["P3"]))
    assert drawn(jx.pl.score_violins, signed, "P3").get_xlabel() == "usage"
    means = programs.usage.groupby(signed.obs["batch"], observed=True).mean()
    (image,) = drawn(jx.pl.score_means, signed, use="programs").images
    np.testing.assert_allclose(image.get_array(), means.T)

    ax = drawn(jx.pl.programs, signed, "P2", n_genes=6)
    genes = [label.get_text() for label in ax.get_yticklabels()]
    assert set(genes) == set(programs.loadings["P2"].abs().nlargest(6).index)
    loading, sd = programs.loadings.loc[genes, "P2"], programs.sd.loc[genes, "P2"]
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends.T, [loading - 1.96 * sd, loading + 1.96 * sd])
    with pytest.raises(jx.InputError, match="'P1', 'P2', 'P3'"):
        drawn(jx.pl.programs, signed, "P9")


def test_exports_hold_the_programs_and_names_stay_text(signed, tmp_path):
    signed.var_names = [f"={name}" if k % 2 else f"0{k}" for k, name in enumerate(signed.var_names)]
    programs = jx.get.programs(signed)
    jx.io.write_modules(signed, tmp_path / "a.gmt", use="programs")
    assert jx.io.read_gmt(tmp_path / "a.gmt") == programs.gene_lists()
    jx.io.write_modules(signed, tmp_path / "a.xlsx", use="programs")
    members = jx.io.read_table(tmp_path / "a.xlsx")
    assert members.groupby("group")["gene"].agg(list).to_dict() == programs.gene_lists()
    expected = [programs.loadings.loc[row.gene, row.program] for row in members.itertuples()]
    np.testing.assert_allclose(members["loading"], expected)
    for name, expected in programs._asdict().items():
        jx.io.write_modules(signed, tmp_path / "a.csv", table=name)
        table = jx.io.read_table(tmp_path / "a.csv")
        assert table.iloc[:, 0].tolist() == expected.index.tolist()
        np.testing.assert_allclose(table[expected.columns], expected)
    with pytest.raises(jx.InputError, match="GMT holds gene sets"):
        jx.io.write_modules(signed, tmp_path / "a.gmt", table="usage")


def test_commands_and_configs(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jx.write(fitted, "fit.h5ad")
    jx.write(unfitted(fitted), "new.h5ad")
    for command in [
        "score-programs new.h5ad --fitted fit.h5ad -o new.csv",
        "score-programs new.h5ad --fitted fit.h5ad -o scored.h5ad",
        "compare-scores scored.h5ad --groupby batch --use programs -o changes.csv",
        "export modules fit.h5ad --table usage -o fit.csv",
        "plot programs fit.h5ad P1,P3 -o programs.svg",
    ]:
        assert main(command.split()) == 0
    assert main(["score-programs", "new.h5ad", "--fitted", "fit.h5ad", "-o", "fit.h5ad"]) == 1
    new, stored = (jx.io.read_table(name).set_index("cell") for name in ("new.csv", "fit.csv"))
    assert error(new, stored) < 0.05
    means = new.groupby(fitted.obs["batch"], observed=True).mean().to_numpy().ravel()
    order = ["group", "module"]
    np.testing.assert_allclose(jx.io.read_table("changes.csv").sort_values(order)["mean"], means)
    figure = Path("programs.svg").read_text("utf-8")
    assert [f"<!-- {name} -->" in figure for name in NAMES] == [True, False, True]

    analyses = [
        {"name": "score_programs", "fitted": "fit.h5ad"},
        {"name": "compare_scores", "groupby": "batch", "use": "programs"},
    ]
    run_steps(
        plan_steps(analyses, [], {}), Outcome(unfitted(fitted), "none", {}, None, {}), tmp_path
    )
    saved = jx.io.read_table("compare_scores.csv").sort_values(order)
    np.testing.assert_allclose(saved["mean"], means)
