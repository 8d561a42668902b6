import pytest

BASE = """
metrics = ["edge_error"]
progress = false

[data]
simulator = "paper_tissue"
n_cells = 300
n_genes = 20
n_types = 3

[method]
name = "cssn"
method = "paper"
"""


@pytest.fixture
def config(tmp_path, monkeypatch):
    """Write a config that extends a small base, in a folder that is not the working one."""
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "configs").mkdir()
    (folder / "base.toml").write_text(BASE)

    def write(text="", **modules):
        for name, code in modules.items():
            (folder / f"{name}.py").write_text(code)
        (folder / "run.toml").write_text(f'extends = "base.toml"\n{text}')
        return folder / "run.toml"

    return write
