import numpy as np
import openpyxl
import pandas as pd
import pytest

import jcoexp as jx
from jcoexp.io import table_writer

NAMES = ["SEPT2", "NA", "007", "=1+1", "@x", "-1", 'a,"b"']
TABLE = pd.DataFrame(
    {"score": np.linspace(-1.5, 1.5, 7), "n": range(7), "label": pd.Categorical(NAMES)},
    pd.Index(NAMES, name="gene"),
)


def test_a_worksheet_has_text_as_text_and_numbers_as_numbers(tmp_path):
    jx.io.write_table(TABLE.assign(gap=np.nan, genes=[["A", "B"]] * 7), tmp_path / "t.xlsx")
    header, *rows = openpyxl.load_workbook(tmp_path / "t.xlsx").active.iter_rows()
    assert [cell.value for cell in header] == ["gene", "score", "n", "label", "gap", "genes"]
    assert [(row[0].value, row[0].data_type) for row in rows] == [(name, "s") for name in NAMES]
    assert [cell.value for cell in rows[0]] == ["SEPT2", -1.5, 0, "SEPT2", None, "A, B"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".csv.gz"])
def test_delimited_text_holds_no_formula(tmp_path, suffix):
    jx.io.write_table(TABLE, path := tmp_path / f"t{suffix}")
    again = pd.read_csv(path, sep="\t" if "tsv" in suffix else ",", keep_default_na=False)
    assert list(again["label"]) == ["SEPT2", "NA", "007", "'=1+1", "'@x", "-1", 'a,"b"']
    assert list(again["score"]) == list(TABLE["score"])
    jx.io.write_table(TABLE[["score", "n"]], path)
    assert list(jx.read(path, genes_in="rows").var_names) == NAMES


def test_parquet_is_exact(tmp_path):
    jx.io.write_table(TABLE.reset_index(), tmp_path / "t.parquet")
    again = pd.read_parquet(tmp_path / "t.parquet")
    assert again.to_dict("list") == TABLE.reset_index().to_dict("list")


def test_a_refused_table_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "t.xlsx").write_text("earlier")
    with pytest.raises(jx.InputError, match="cell holds"):
        jx.io.write_table(pd.DataFrame({"text": ["x" * 40_000]}), path)
    monkeypatch.setattr(table_writer, "SHEET_ROWS", 6)
    with pytest.raises(jx.InputError, match=r"Write \.csv or \.parquet"):
        jx.io.write_table(TABLE, path)
    with pytest.raises(jx.InputError, match="must end in"):
        jx.io.write_table(TABLE, tmp_path / "t.json")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_parquet_keeps_times(tmp_path):
    times = {"wait": pd.to_timedelta([1, 2], "D"), "at": pd.date_range("2020", periods=2, tz="CET")}
    times["gene"] = ["a", "b"]
    jx.io.write_table(pd.DataFrame(times), tmp_path / "times.parquet")
    assert jx.io.read_table(tmp_path / "times.parquet").equals(pd.DataFrame(times))
