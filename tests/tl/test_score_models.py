"""`compare_scores` against SciPy's t-tests and least squares on a full design matrix."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jcoexp as jx
from jcoexp.cli import main

ARMS = {"groupby": "arm", "reference": "ctrl"}
RESULTS = ["effect", "lower", "upper", "p"]


def study(n_modules=3):
    """Eight donors in two arms and two types. The first module rises with stim in T cells."""
    rng, n_cells = np.random.default_rng(0), 640
    sample = rng.integers(16, size=n_cells)
    donor, stim, is_t = sample // 2, sample % 2, rng.random(n_cells) < 0.5
    columns = {
        "sample": sample.astype(str),
        "donor": donor.astype(str),
        "arm": np.where(stim, "stim", "ctrl"),
        "cell_type": np.where(is_t, "T", "B"),
        "sex": np.where(donor % 3, "f", "m"),
        "age": rng.uniform(20, 80, 8)[donor],
        "quality": rng.normal(size=16)[sample],
    }
    adata = ad.AnnData(np.zeros((n_cells, 2)), pd.DataFrame(columns).rename(index=str))
    scores = rng.normal(size=(n_cells, n_modules))
    scores += rng.normal(size=(8, n_modules))[donor] + rng.normal(0, 0.3, (16, n_modules))[sample]
    scores[:, 0] += 3 * stim * is_t
    adata.obsm["sclm_scores"] = pd.DataFrame(scores, adata.obs_names).add_prefix("M")
    return adata


def sample_means(adata):
    """Each sample's mean scores, and its annotations."""
    by = adata.obs["sample"]
    return adata.obsm["sclm_scores"].groupby(by).mean(), adata.obs.groupby(by).first()


def least_squares(y, columns):
    """Of the first column, by the normal equations."""
    design = pd.get_dummies(columns, drop_first=True).assign(one=1).to_numpy(float)
    inverse, freedom = np.linalg.inv(design.T @ design), len(design) - design.shape[1]
    beta = inverse @ design.T @ y.to_numpy()
    error = np.sqrt(inverse[0, 0] * ((y.to_numpy() - design @ beta) ** 2).sum(axis=0) / freedom)
    interval = stats.t.interval(0.95, freedom, beta[0], error)
    return np.transpose([beta[0], *interval, 2 * stats.t.sf(np.abs(beta[0]) / error, freedom)])


@pytest.mark.parametrize("pair_key", ["donor", None])
def test_each_type_gets_scipys_t_test(pair_key):
    adata = study()
    table = jx.tl.compare_scores(adata, **ARMS, within="cell_type", pair_key=pair_key)
    for kind, rows in table.sort_values("module").groupby("within"):
        means, about = sample_means(adata[adata.obs["cell_type"] == kind])
        means = means.set_index(about["donor"]).groupby(about["arm"].to_numpy())
        sides = [means.get_group(arm).sort_index().to_numpy() for arm in ("stim", "ctrl")]
        test = stats.ttest_rel(*sides) if pair_key else stats.ttest_ind(*sides, equal_var=False)
        expected = (sides[0] - sides[1]).mean(axis=0), *test.confidence_interval(), test.pvalue
        np.testing.assert_allclose(rows[RESULTS], np.transpose(expected))
    np.testing.assert_allclose(table["q"], stats.false_discovery_control(table["p"]))
    assert table["p"].is_monotonic_increasing
    assert table.loc[0, ["within", "module"]].tolist() == ["T", "M0"]


@pytest.mark.parametrize(
    ("design", "columns"),
    [
        (ARMS | {"covariates": ["age", "sex"]}, ["arm", "age", "sex"]),
        (
            ARMS | {"covariates": ["quality", "sex"], "pair_key": "donor"},
            ["arm", "quality", "donor"],
        ),
        ({"trait": "quality", "covariates": ["arm"]}, ["quality", "arm"]),
        ({"trait": "quality", "pair_key": "donor"}, ["quality", "donor"]),
    ],
)
def test_models_are_least_squares_on_the_samples_means(design, columns):
    adata = study()
    means, about = sample_means(adata)
    about["arm"] = about["arm"] == "stim"
    table = jx.tl.compare_scores(adata, **design).sort_values("module")
    np.testing.assert_allclose(table[RESULTS], least_squares(means, about[columns]))


def test_bulk_rows_are_paired_too():
    means, about = sample_means(study())
    bulk = ad.AnnData(np.zeros((16, 2)), about.rename_axis(None))
    bulk.obsm["sclm_scores"] = means.rename_axis(None)
    table = jx.tl.compare_scores(bulk, **ARMS, pair_key="donor", per_cell=True)
    expected = jx.tl.compare_scores(study(), **ARMS, pair_key="donor")
    np.testing.assert_allclose(table[RESULTS], expected[RESULTS])


@pytest.mark.parametrize(
    "design",
    [
        ARMS | {"pair_key": "donor", "covariates": ["quality"]},
        {"trait": "age", "sample_key": "donor", "covariates": ["sex"]},
    ],
)
def test_a_twentieth_of_null_modules_pass(design):
    table = jx.tl.compare_scores(study(2000), **design, within="cell_type")
    assert (table["p"] < 0.05).mean() == pytest.approx(0.05, abs=0.015)  # three standard errors


def test_a_type_with_too_few_samples_leaves_the_others_tested(caplog):
    adata = study()
    adata.obs.loc[adata.obs_names[adata.obs["arm"] == "stim"][:3], "cell_type"] = "rare"
    table = jx.tl.compare_scores(adata, **ARMS, within="cell_type", pair_key="donor")
    assert table["p"].isna().tolist() == [False] * 6 + [True] * 3
    assert "no p-values for 'rare stim'" in caplog.text


def test_means_of_few_cells_can_be_left_out():
    adata = study()
    kept = adata.obs.groupby("arm")["sample"].value_counts().ge(40).groupby("arm").sum()
    table = jx.tl.compare_scores(adata, **ARMS, min_cells=40)
    assert table.loc[0, ["n_reference", "n"]].tolist() == kept.tolist() != [8, 8]


def test_a_constant_score_has_no_p_value():
    adata = study()
    adata.obsm["sclm_scores"]["M1"] = 0.1
    table = jx.tl.compare_scores(adata, **ARMS)
    assert table.loc[table["p"].isna(), "module"].tolist() == ["M1"]


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (ARMS | {"covariates": ["dose"]}, "confounded"),
        ({"trait": "age", "sample_key": "donor", "covariates": ["donor"]}, "saturated"),
        ({"groupby": "sex", "pair_key": "donor"}, "as sample_key in place of pair_key"),
        ({"trait": "age", "pair_key": "donor"}, "as sample_key in place of pair_key"),
        ({"trait": "quality", "sample_key": "donor"}, "varies within the samples"),
        ({"trait": "arm"}, "no finite number"),
        (ARMS | {"within": "arm"}, "two roles"),
        (ARMS | {"trait": "age"}, "either groupby"),
        ({}, "either groupby"),
    ],
)
def test_a_design_that_cannot_be_fitted_says_why(design, message):
    adata = study()
    adata.obs["dose"] = 5.0 * (adata.obs["arm"] == "stim")
    with pytest.raises(jx.InputError, match=message):
        jx.tl.compare_scores(adata, **design)


def test_the_command_prints_the_strongest_row_first(tmp_path, capsys):
    jx.write(study(), path := tmp_path / "study.h5ad")
    flags = "--groupby arm --reference ctrl --within cell_type --pair-key donor --covariates age,quality"
    assert main(["compare-scores", str(path), *flags.split()]) == 0
    assert capsys.readouterr().out.splitlines()[1].split()[:4] == ["T", "stim", "ctrl", "M0"]
