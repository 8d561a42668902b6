"""Scores and preservation of modules, in Python and on the command line."""

import numpy as np
import pandas as pd
import pytest

import jcoexp as jx
from jcoexp.cli import main


@pytest.fixture
def planted():
    adata = jx.simulate.planted_modules(n_cells=100, n_genes=150, n_modules=3, strength=0.6)
    truth = adata.var["true_module"]
    return adata, {f"M{k}": truth.index[truth == k].tolist() for k in range(3)}


def test_a_score_is_the_mean_of_standardised_genes(planted):
    adata, lists = planted
    counts = adata.to_df().astype(float)
    depth = counts.sum(axis=1)
    rates = counts.div(depth / depth.median(), axis=0)
    standard = (rates - rates.mean()) / rates.std(ddof=0)
    expected = pd.DataFrame({name: standard[genes].mean(axis=1) for name, genes in lists.items()})
    jx.tl.score_modules(adata, lists)
    np.testing.assert_allclose(adata.obsm["sclm_scores"], expected, atol=1e-6)
    adata.X = np.log1p(rates.to_numpy())
    jx.tl.score_modules(adata, lists)
    np.testing.assert_allclose(adata.obsm["sclm_scores"], expected, atol=1e-6)


def test_scores_keep_the_differences_between_datasets_unless_centred(planted):
    adata, lists = planted
    counts = adata.X.toarray()
    counts[:100, adata.var_names.isin(lists["M2"])] *= 4
    adata.X = counts
    for center_by, gap in ((None, pytest.approx(1, abs=0.3)), ("batch", pytest.approx(0))):
        jx.tl.score_modules(adata, lists, center_by=center_by)
        score = adata.obsm["sclm_scores"]["M2"].to_numpy()
        assert score[:100].mean() - score[100:].mean() == gap


def test_missing_genes_are_reported(planted, caplog):
    adata, lists = planted
    part = adata[:, ~adata.var_names.isin(lists["M0"][10:] + lists["M2"])].copy()
    assert jx.tl.score_modules(part, lists)["found"].tolist() == [10, len(lists["M1"]), 0]
    assert "'M0', 'M2'" in caplog.text.replace(" and", ",")
    assert part.obsm["sclm_scores"].isna().all().tolist() == [False, False, True]
    assert jx.tl.module_preservation(part, lists)["q"].isna().tolist() == [False, False, True]
    with pytest.raises(jx.InputError, match="none of the modules' genes"):
        jx.tl.score_modules(part, {"other": ["ENSG1"]})


def test_only_the_modules_that_hold_together_are_preserved(planted):
    adata, lists = planted
    counts, generator = adata.X.toarray(), np.random.default_rng(0)
    depth = counts.sum(axis=1, keepdims=True)
    broken = adata.var_names.isin(lists["M1"])
    shares = generator.permuted((counts / depth)[:, broken], axis=0)
    counts[:, broken] = generator.poisson(shares * depth)
    adata.X = counts
    table = jx.tl.module_preservation(adata, lists, n_permutations=199)
    assert (table["q"] < 0.05).tolist() == [True, True, False]
    assert table.index[-1] == "M1"
    assert table["z"].is_monotonic_decreasing
    assert table["p"].min() == 1 / 200
    reordered = adata[::-1].copy()[:, ::-1].copy()
    pd.testing.assert_frame_equal(
        jx.tl.module_preservation(reordered, lists, n_permutations=199), table
    )


def test_abundance_depth_and_batch_do_not_pass_for_preservation():
    adata = jx.simulate.planted_modules(
        n_cells=100, n_genes=600, n_modules=0, means=(0.1, 100), depth_spread=0.8, batch_effect=0.6
    )
    alike = adata.var_names[np.argsort(adata.X.toarray().mean(axis=0))].to_numpy().reshape(60, 10)
    p = jx.tl.module_preservation(adata, dict(enumerate(alike)), n_permutations=99)["p"]
    assert (p <= 0.05).sum() <= 8  # 3 are expected, with a standard deviation of 1.7
    assert p.mean() == pytest.approx(0.5, abs=0.12)


def test_the_commands_give_the_tables_of_python(planted, fitted, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    adata, lists = planted
    jx.write(adata, "new.h5ad")
    jx.write(fitted, "fit.h5ad")
    jx.io.write_gmt(lists, "sets.gmt")

    assert (
        main(
            [
                "score-modules",
                "new.h5ad",
                "--modules",
                "fit.h5ad",
                "-o",
                "s.csv",
                "--center-by",
                "batch",
            ]
        )
        == 0
    )
    jx.tl.score_modules(adata, fitted, center_by="batch")
    np.testing.assert_allclose(pd.read_csv("s.csv", index_col="cell"), adata.obsm["sclm_scores"])
    command = "module-preservation new.h5ad --modules sets.gmt --n-permutations 19 -o p.csv"
    assert main(command.split()) == 0
    expected = jx.tl.module_preservation(adata, lists, n_permutations=19)
    np.testing.assert_allclose(pd.read_csv("p.csv", index_col="module"), expected)
    assert main(["score-modules", "new.h5ad", "-o", "t.csv"]) == 1
    assert "no sclm result" in capsys.readouterr().err
