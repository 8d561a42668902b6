import numpy as np
import pandas as pd
import pytest

import jcoexp as jx
from jcoexp.tl.modules.comparison import weighted_jaccard


def test_weighted_jaccard():
    weights = np.array([[1, 0.5, 0], [0.5, 0.5, 1], [0, 0, 0]])
    np.testing.assert_allclose(weighted_jaccard(weights), [[1, 0.4, 0], [0.4, 1, 0], [0, 0, 0]])


def test_specific_modules_and_common_programs(fitted, tmp_path):
    first, second = fitted[:150].copy(), fitted[150:, ::-1].copy()
    second.var["module"] = pd.Categorical(second.var["module"].map({"M1": "M2", "M2": "M1"}))
    third = second.var_names.isin(jx.get.gene_lists(fitted)["M3"])
    second.X = second.X.toarray()
    for batch in second.obs.groupby("batch", observed=True).indices.values():
        block = np.ix_(batch, third)
        second.X[block] = np.random.default_rng(0).permuted(second.X[block], axis=0)
    jx.write(second, tmp_path / "normal.h5ad")
    table = jx.tl.compare_modules(first, others=tmp_path / "normal.h5ad", label="tumour")
    table = table.set_index(table["fit"] + " " + table["module"])

    assert table.index[table["specific"]].tolist() == ["tumour M3"]
    assert table.loc["tumour M1", "nearest"] == "normal M2"
    assert table["program"].fillna("").tolist() == ["P1", "P2", "", "P2", "P1"]
    assert table["common"].tolist() == [True, True, False, True, True]
    shared = table.loc["tumour M1", "program_genes"].split(", ")
    assert set(shared) == set(jx.get.gene_lists(fitted)["M1"])


def test_a_module_that_another_fit_did_not_measure_is_named(fitted, caplog):
    table = jx.tl.compare_modules(fitted, others=fitted[:, fitted.var["module"] != "M1"])
    assert table["module"].tolist() == ["M2", "M3", "M2", "M3"]
    assert "'this M1'" in caplog.text


def test_fits_with_other_gene_names_are_refused(fitted):
    other = fitted.copy()
    other.var_names = other.var_names.str.upper()
    with pytest.raises(jx.InputError, match="one kind of gene name"):
        jx.tl.compare_modules(fitted, others=other)
