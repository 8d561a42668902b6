import pooch
import pytest

import jcoexp as jx


@pytest.mark.parametrize("name", jx.datasets.DATASETS)
def test_the_authors_files_are_read(shared, monkeypatch, name):
    monkeypatch.setenv("JCOEXP_DATA_DIR", str(shared / "cssn" / "original"))
    found, expected = getattr(jx.datasets, name)(), jx.read(shared / "cssn" / f"{name}.h5ad")
    assert (found.X == expected.X).all()
    assert (found.obsm["spatial"] == expected.obsm["spatial"]).all()
    assert list(found.var_names) == list(expected.var_names)
    assert list(found.obs["cell_type"]) == list(expected.obs["cell_type"])


def test_a_download_that_differs_is_refused(tmp_path, monkeypatch):
    def download(self, url, output_file, pooch):
        assert "e54c5820d3df3a1e46a631f41e83c945ebbffd12/Real_Application_human/data.RData" in url
        with open(output_file, "wb") as file:  # noqa: PTH123
            file.write(b"something else")

    monkeypatch.setenv("JCOEXP_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", download)
    with pytest.raises(jx.InputError, match=r"SHA256.*does not match(.|\n)*JCOEXP_DATA_DIR"):
        jx.datasets.merfish_u2os()
    assert not list(tmp_path.iterdir())
