import pytest

import jcoexp as jx


def test_published_habits_are_read(tmp_path):
    lines = [
        "\ufeff# a comment",
        "",
        "GO:0001\tgrowth\tNA\tSst \t\tNA",
        'B (x, y)\t\tTP53,1.0\t"MYC,-2e-3"\t18S,-28S\t\t',
        "GO:0001\tgrowth\tVip",
        "empty\tno genes",
    ]
    (path := tmp_path / "sets.gmt").write_bytes("\r\n".join(lines).encode())
    expected = {"GO:0001": ["NA", "Sst", "Vip"], "B (x, y)": ["TP53", "MYC", "18S,-28S"]}
    assert jx.io.read_gmt(path) == expected
    assert list(jx.io.read_gmt(path, described=True)) == ["growth (GO:0001)", "B (x, y)"]
    for name in ("again.gmt", "again.gmt.gz"):
        jx.io.write_gmt(expected, tmp_path / name)
        assert jx.io.read_gmt(tmp_path / name) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "no gene set"), (b"A,na,X,Y\n", "Line 1 .* tabs"), (b"\xff\xfeA\x00", "not UTF-8")],
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "sets.gmt").write_bytes(content)
    with pytest.raises(jx.InputError, match=message):
        jx.io.read_gmt(tmp_path / "sets.gmt")


def test_a_name_that_would_break_the_file_is_refused(tmp_path):
    with pytest.raises(jx.InputError, match="cannot hold"):
        jx.io.write_gmt({"M1": ["A\tB"]}, tmp_path / "sets.gmt")


def test_real_collections(shared):
    hallmark = jx.io.read_gmt(shared / "genesets" / "h.all.v7.0.symbols.gmt")
    assert (len(hallmark), len(hallmark["HALLMARK_HYPOXIA"])) == (50, 200)
    mouse = jx.io.read_gmt(shared / "genesets" / "GO_BP_Mus_musculus_GeneSymbol.gmt")
    assert "Endog" in mouse["GO:0000002"]
