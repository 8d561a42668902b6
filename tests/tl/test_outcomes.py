import warnings

import numpy as np
import pytest
from lifelines.statistics import logrank_test
from scipy import stats

import jcoexp as jx


@pytest.fixture
def bulk(fitted):
    """Logged samples whose hazard rises with M2. The first five have no outcome."""
    cohort = jx.simulate.planted_modules(n_datasets=1, n_cells=205, n_genes=60, n_modules=0)
    generator = np.random.default_rng(0)
    risk = generator.standard_normal(205)
    cohort.X = generator.normal(8, 1, cohort.shape) + np.outer(risk, fitted.var["module"] == "M2")
    cohort.obs["time"] = generator.exponential(np.exp(-risk))
    cohort.obs["event"] = np.where(np.arange(205) < 5, np.nan, generator.random(205) < 0.7)
    return cohort


def test_the_extremes_are_tested_as_lifelines_and_scipy_do(fitted, bulk, caplog):
    table = jx.tl.survival(fitted, bulk=bulk)
    assert "5 samples with no outcome" in caplog.text
    known = bulk[5:]
    for module, genes in jx.get.gene_lists(fitted).items():
        order = stats.zscore(known[:, genes].X).mean(axis=1).argsort()
        high, low = known.obs.iloc[order[-60:]], known.obs.iloc[order[:60]]
        rows = table[table["module"] == module]
        with warnings.catch_warnings(action="ignore"):  # lifelines 0.30.0 on pandas 3
            test = logrank_test(high["time"], low["time"], high["event"], low["event"])
        assert rows["p"].iloc[0] == pytest.approx(test.p_value)
        data = [stats.CensoredData.right_censored(g["time"], g["event"] == 0) for g in (high, low)]
        assert rows["p"].iloc[0] == pytest.approx(stats.logrank(*data).pvalue)
        curve = rows[rows["group"] == "high"]
        expected = stats.ecdf(data[0]).sf.evaluate(curve["time"])
        np.testing.assert_allclose(curve["survival"], expected, atol=1e-12)
    assert set(table.loc[table["q"] < 0.001, "module"]) == {"M2"}
    assert set(table["no_outcome"]) == {5}
    assert table["p"].is_monotonic_increasing


def test_a_module_with_too_few_genes_is_refused(fitted, bulk, caplog):
    thin = bulk[:, ~bulk.var_names.isin(jx.get.gene_lists(fitted)["M1"][2:])]
    with pytest.raises(jx.InputError, match=r"too few of the genes of M1 \(2 of"):
        jx.tl.survival(fitted, bulk=thin, module="M1")
    assert jx.tl.survival(fitted, bulk=thin, curves=False)["module"].tolist() == ["M2", "M3"]
    assert "not tested" in caplog.text


def test_events_in_words_need_their_value(fitted, bulk):
    expected = jx.tl.survival(fitted, bulk=bulk, module="M2")
    bulk.obs["event"] = bulk.obs["event"].map({0: "Alive", 1: "Dead"})
    with pytest.raises(jx.InputError, match="event_value"):
        jx.tl.survival(fitted, bulk=bulk)
    assert jx.tl.survival(fitted, bulk=bulk, module="M2", event_value="Dead").equals(expected)


def test_one_table_may_hold_genes_and_outcomes(fitted, bulk, tmp_path):
    bulk.to_df().join(bulk.obs[["time", "event"]]).to_csv(tmp_path / "cohort.csv")
    tables = [jx.tl.survival(fitted, bulk=b, curves=False) for b in (bulk, tmp_path / "cohort.csv")]
    np.testing.assert_allclose(tables[0]["p"], tables[1]["p"], rtol=1e-4)


def test_negative_times_are_refused(fitted, bulk):
    bulk.obs["time"] *= np.where(np.arange(205) == 9, -1, 1)
    with pytest.raises(jx.InputError, match="negative or no number"):
        jx.tl.survival(fitted, bulk=bulk)


def test_melanoma_covers_cytotoxic_genes_and_not_interferon_ones(shared):
    lists = {
        "cytotoxic": ["NKG7", "GZMB", "GNLY", "CCL5", "PRF1", "CST7", "APOBEC3G", "B2M"],
        "interferon": ["ISG15", "RSAD2", "TNFSF10", "IFIT1", "CXCL11", "IFIT3", "LY6E", "OAS1"],
    }
    cohort = jx.read(shared / "real" / "tcga_melanoma.h5ad")
    (row,) = jx.tl.survival(cohort, lists=lists, curves=False).itertuples()
    assert (row.module, row.no_outcome) == ("cytotoxic", 14)
    assert row.median_high > row.median_low
    assert row.p < 0.001
