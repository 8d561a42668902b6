import bz2
import gzip
import lzma
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

import jcoexp as jx
from jcoexp.io.readers import grid

CELLS, GENES = ["cell_1", "cell_2", "cell_3"], ["Gad2", "NA", "SEPT2", "Sst"]
VALUES = np.array([[1.5, 0, 4, 0], [0, 2.25, 0, 0], [1200, 1, -0.5, 7]])
CLEAN = "gene,cell_1,cell_2,cell_3\nGad2,1.5,0,1200\nNA,0,2.25,1\nSEPT2,4,0,-0.5\nSst,0,0,7\n"
SHORT = CLEAN.removeprefix("gene,")
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
R_STYLE = (
    '"cell_1" "cell_2" "cell_3"\n"Gad2" 1.5 0 1200\n"NA" 0 2.25 1\n"SEPT2" 4 0 -0.5\n"Sst" 0 0 7'
)
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200,0"),
    "thousands spaces": EUROPEAN.replace("1200", "1\xa0200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Counts, by cell\n\n" + CLEAN,
    "padded title": "Counts;;;\n;;;\n" + EUROPEAN,
    "title over a short header": "Counts\n" + SHORT,
    "comments": "# made today\n# by a, b\n" + CLEAN,
    "blank rows": CLEAN.replace("\nNA", "\n\n  \n,,,\nNA") + ",,,\n",
    "short header": SHORT,
    "short header saved again": SHORT.replace("cell_3", "cell_3,"),
    "write.table": R_STYLE,
    "write.csv2": '""' + EUROPEAN.removeprefix("gene").replace("NA", '"NA"'),
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",1200", ', "1,200"').replace(",cell_2", ', "cell_2"'),
    "aligned with spaces": R_STYLE.replace(" ", "   ").replace("\n", " \n  "),
    "empty fields after some rows": CLEAN.replace("1200", "1200,,").replace("-0.5", "-0.5,"),
    "empty columns": "," + CLEAN.replace("\n", ",\n,"),
    "total": CLEAN + "Total,5.5,2.25,1207.5\n",
    "transposed": pd.DataFrame(VALUES, CELLS, GENES).to_csv(),
    "counted rows": pd.DataFrame(VALUES, CELLS, GENES).reset_index(names="cell_id").to_csv(),
}


@pytest.fixture
def file(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def assert_clean(adata):
    assert (list(adata.obs_names), list(adata.var_names)) == (CELLS, GENES)
    np.testing.assert_array_equal(adata.to_df(), VALUES)


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_one_result(file, way):
    assert_clean(jx.read(file(SAVED[way])))


def test_compressed_tables(file, tmp_path):
    for suffix, module in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        assert_clean(jx.read(file(module.compress(CLEAN.encode()), f"table.csv.{suffix}")))
    with zipfile.ZipFile(tmp_path / "table.csv.zip", "w") as archive:
        archive.writestr("table.csv", CLEAN)
    assert_clean(jx.read(tmp_path / "table.csv.zip"))
    with pytest.raises(jx.InputError, match="cannot be read"):
        jx.read(file(gzip.compress(CLEAN.encode())[:-20], "cut.csv.gz"))


def test_a_workbook_with_its_coordinates_and_labels(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "all.xlsx"
    book.active.append(["Notes"])
    sheets = {
        "Counts": [
            ["A title"],
            [],
            [None, *GENES],
            *([c, *v] for c, v in zip(CELLS, VALUES, strict=True)),
        ],
        "Coordinates": [["cell", "x", "y"], *([cell, k, 1.125] for k, cell in enumerate(CELLS))],
        "Labels": [["cell", "cell_type"], ["cell_3", 12], ["cell_2", "T"], ["cell_1", "T reg"]],
    }
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    with pytest.raises(jx.InputError, match=r"'Counts', 'Coordinates', 'Labels'. Pass sheet="):
        jx.read(path)
    adata = jx.read(path, sheet="Counts", coordinates=path, labels=path)
    assert_clean(adata)
    assert adata.obsm["spatial"].tolist() == [[0, 1.125], [1, 1.125], [2, 1.125]]
    assert list(adata.obs["cell_type"]) == ["T reg", "T", "12"]


def test_an_unclear_orientation_is_asked_for_or_taken_from_other_tables(file):
    path = file(",a,b\nu,1,2\nv,3,4\nw,5,6\n")
    with pytest.raises(jx.InputError, match="Pass genes_in='rows' or genes_in='columns'"):
        jx.read(path)
    assert list(jx.read(path, genes_in="rows").obs_names) == ["a", "b"]
    assert list(jx.read(path, genes_in="columns").obs_names) == ["u", "v", "w"]
    assert jx.read(path, labels=file("id,kind\nb,T\na,B\n", "l.csv")).shape == (2, 3)


def test_gene_names_outrank_a_corner_that_names_the_header(file):
    adata = jx.read(file("Cell\tCy72_H02\tCy71_D08\nRPS11\t9\t8\nCD3\t0\t1\nELMO2\t0\t0\n"))
    assert list(adata.obs_names) == ["Cy72_H02", "Cy71_D08"]


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [("1,200", 1200, 1.2), ("1.200", 1.2, 1200)],
)
def test_a_mark_that_could_be_either_is_asked_for(file, text, point, comma):
    path = file(f"cell;A;B\nu;{text};0\nv;3;4\n")
    with pytest.raises(jx.InputError, match=f"'{text}' in line 2, column 'A'.*decimal='comma'"):
        jx.read(path)
    assert jx.read(path, decimal="point").X[0, 0] == np.float32(point)
    assert jx.read(path, decimal="comma").X[0, 0] == np.float32(comma)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("gene,a,b\n", "no rows"),
        (CLEAN.replace("2.25", "#DIV/0!"), "'#DIV/0!' in line 3, column 'cell_2'"),
        (EUROPEAN.replace("2,25", "2.25"), "no number"),
        (CLEAN[:-3], "Line 5 .* 3 fields where the table has 4"),
        (CLEAN.replace("1200", "1,200"), "Line 2 .* 5 fields"),
        (CLEAN.replace("Sst", '"Sst'), "Line 5 .* not closed"),
        (CLEAN.replace("2.25,1", '2.25,"1'), "Line 3 .* not closed"),
        (CLEAN.replace("cell_2", '"cell_2'), "Line 1 .* not closed"),
        (CLEAN.replace("Sst", "Gad2"), "duplicate gene names: 'Gad2'.*unique_genes=True"),
        ("cell,A,B\n1.1E+17,1,2\n1.1E+17,3,4\n", "spreadsheet has rounded the ids"),
        (CLEAN.partition("\n")[2], "no header"),
        ("Actb,Gad2\n1,2\n3,4\n", "may hold ids or expression"),
        ("cell,type\nu,T\nv,B\n", "no column of expression"),
        (CLEAN.encode("utf-16"), "encoding='utf-16'"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(file, text, message):
    with pytest.raises(jx.InputError, match=message):
        jx.read(file(text))


def test_the_remedies_that_messages_name_work(file):
    assert_clean(jx.read(file(CLEAN.encode("utf-16")), encoding="utf-16"))
    adata = jx.read(file(CLEAN.replace("Sst", "Gad2")), unique_genes=True)
    assert list(adata.var_names) == ["Gad2", "NA", "SEPT2", "Gad2-1"]


def test_damage_that_can_be_read_is_reported(file, caplog):
    adata = jx.read(file(CLEAN.replace("SEPT2", "2-Sep").replace("2.25", "")))
    assert np.isnan(adata.to_df().loc["cell_2", "NA"])
    assert "into dates: '2-Sep'" in caplog.text
    assert "1 missing or infinite values, in the genes 'NA'" in caplog.text


def test_annotations_among_the_genes_are_no_genes(file):
    header = (
        "Cell_ID,Animal_ID,Bregma,Centroid_X,Centroid_Y,Cell_class,Ace2,Blank_1,Sst,Gad1,Fos,Vip"
    )
    adata = jx.read(
        file(f"{header}\n007,1,0.26,-3.5,2,OD 1,1,9,0,0,0,0\n7,1,0.21,4,5.5,T,0,9,2,0,0,0\n")
    )
    assert list(adata.obs_names) == ["007", "7"]
    assert list(adata.var_names) == ["Ace2", "Sst", "Gad1", "Fos", "Vip"]
    assert adata.obs.to_dict("list") == {
        "Animal_ID": ["1", "1"],
        "Bregma": [0.26, 0.21],
        "Cell_class": ["OD 1", "T"],
    }
    assert adata.obsm["spatial"].tolist() == [[-3.5, 2], [4, 5.5]]
    assert list(adata.uns["features_left_out"]) == ["Blank_1"]
    adata = jx.read(file(CLEAN + "x,1,2,3\ny,4,5,6\n"))
    assert_clean(adata)
    assert adata.obsm["spatial"].tolist() == [[1, 4], [2, 5], [3, 6]]


@pytest.mark.parametrize(
    "text",
    [
        "id,x,y\ncell_3,5,6.5\nother,0,0\ncell_1,1,2\ncell_2,3,4\n",
        "cell_3,5,6.5\ncell_1,1,2\ncell_2,3,4\n",
        '"X";"Y"\n"cell_3";5;6,5\n"cell_1";1;2\n"cell_2";3;4\n',
        "Places\n\nY (µm)\tarea\tX (µm)\twho\n6.5\t9\t5\tcell_3\n2\t9\t1\tcell_1\n4\t9\t3\tcell_2\n",
        ",cell,left,top\n0,cell_3,5,6.5\n1,cell_1,1,2\n2,cell_2,3,4\n",
    ],
)
def test_coordinates_are_joined_by_id(file, text):
    adata = jx.read(file(CLEAN), coordinates=file(text, "xy.txt"))
    assert adata.obsm["spatial"].tolist() == [[1, 2], [3, 4], [5, 6.5]]


def test_a_count_of_rows_is_not_taken_for_numeric_ids(file):
    table = file("cell,A,B\n1,1,0\n2,0,1\n3,1,1\n")
    labels = file('"","cell_id","type"\n"1",3,"c"\n"2",1,"a"\n"3",2,"b"\n', "l.csv")
    assert list(jx.read(table, labels=labels).obs["type"]) == ["a", "b", "c"]


def test_ids_that_r_has_respelled_still_match(file):
    table = file("AAAC.1,X12\nGad2,1,2\nSst,3,4\n")
    adata = jx.read(
        table, labels=file("12,T\nAAAC-1,B\n".replace("12,T", "id,type\n12,T"), "l.csv")
    )
    assert list(adata.obs["type"]) == ["B", "T"]


def test_labels_stay_text_and_gaps_are_reported(file, caplog):
    labels = file("cell,Cell Type,cluster,age\ncell_1,NA,1.1,3\ncell_2,T,1.10,4\n", "l.csv")
    obs = jx.read(file(CLEAN), labels=labels).obs
    assert list(obs["cluster"][:2]) == ["1.1", "1.10"]
    assert list(obs["cell_type"].isna()) == [True, False, True]
    np.testing.assert_array_equal(obs["age"], [3, 4, np.nan])
    assert "no row for 1 cells: 'cell_3'" in caplog.text
    assert "pass missing=''" in caplog.text
    assert jx.read(file(CLEAN), labels=labels, missing="").obs["cell_type"].iloc[0] == "NA"


def test_a_cell_with_no_position_is_left_out(file):
    adata = jx.read(
        file(CLEAN), coordinates=file("id,x,y,z\ncell_3,1,2,3\ncell_1,4,5,6\n", "c.csv")
    )
    assert adata.obsm["spatial"].tolist() == [[4, 5, 6], [1, 2, 3]]
    assert list(adata.uns["cells_left_out"]) == ["cell_2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x,y\nu,1,2\n", "cells' ids, which are 'cell_1'.*'id' has 'u'"),
        ("id,x,y\ncell_1,1,2\ncell_1,3,4\n", "several rows for 'cell_1'"),
        ("id,a,b,c\ncell_1,1,2,3\n", "Name them x, y"),
    ],
)
def test_coordinates_that_cannot_be_joined(file, text, message):
    with pytest.raises(jx.InputError, match=message):
        jx.read(file(CLEAN), coordinates=file(text, "xy.csv"))


def test_rows_and_line_numbers_do_not_depend_on_the_blocks(file, monkeypatch):
    monkeypatch.setattr(grid, "BLOCK_CHARACTERS", 16)
    text = "cell,note,A,B\n" + "".join(f'c{k},"a,\nb",{k},1{"," * (k % 3)}\n' for k in range(40))
    adata = jx.read(file(text))
    assert adata.to_df()["A"].to_dict() == {f"c{k}": k for k in range(40)}
    assert set(adata.obs["note"]) == {"a,\nb"}
    text = "Title\n\ncell,A,B\n" + "".join(f"c{k},{k},1\n\n" for k in range(40))
    with pytest.raises(jx.InputError, match="'one' in line 84, column 'B'"):
        jx.read(file(text + "last,0,one\n"))


def test_numbers_in_doubt_among_labels_are_reported(file, caplog):
    labels = file('cell,depth\ncell_1,"2,494"\ncell_2,980\n', "l.csv")
    assert jx.read(file(CLEAN), labels=labels).obs["depth"].iloc[0] == "2,494"
    assert "Read the column 'depth' as text" in caplog.text
    assert jx.read(file(CLEAN), labels=labels, decimal="point").obs["depth"].iloc[0] == 2494


def test_a_large_table_is_read_in_blocks_and_stays_sparse(file, monkeypatch):
    counts = np.random.default_rng(0).poisson(0.02, (4000, 400))
    text = "cell," + ",".join(f"g{k}" for k in range(400)) + "\n"
    path = file(
        text + "".join(f"{k},{','.join(map(str, row))}\n" for k, row in enumerate(counts.tolist()))
    )
    monkeypatch.setattr(grid, "BLOCK_CHARACTERS", 2**16)
    jx.read(file(CLEAN, "imports.csv"))
    tracemalloc.start()
    adata = jx.read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sparse.issparse(adata.X)
    np.testing.assert_array_equal(adata.X.toarray(), counts)
    assert peak < 2 * counts.size  # half of what it would take dense, in float32
