"""The manual's shell commands run, on small files of the names that they use."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jcoexp as jx
from jcoexp.cli import main
from tests.test_docs import PAGES, ROOT, blocks

pytestmark = pytest.mark.slow


def commands(page):
    text = "\n".join(text for kind, text in blocks(page) if kind == "sh")
    lines = re.findall(r"^jcoexp (.*)", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines if "--device gpu" not in line]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    adata = jx.simulate.modular_tissue(
        n_cells=960, n_genes=30, n_types=2, change="none", mean_count=10, module_size=6, truth=False
    )
    adata.var_names = ["Pak3", "Grpr", "Gabra1", "Syt2", *adata.var_names[4:]]
    number = np.arange(adata.n_obs) % 8
    adata.obs = adata.obs.assign(
        batch=pd.Categorical(number.astype(str)),
        domain=pd.Categorical(np.where(adata.obsm["spatial"][:, 0] > 300, "a", "b")),
        percent_mito=rng.random(adata.n_obs),
        phase=pd.Categorical(rng.choice(["G1", "S"], adata.n_obs)),
        age=rng.uniform(20, 80, 8)[number],
        sex=pd.Categorical((number % 2).astype(str)),
        site=pd.Categorical((number // 4).astype(str)),
        time=rng.exponential(size=adata.n_obs),
        event=1,
    )
    for name in ("patient1", "patient2"):
        jx.write(adata, folder / f"{name}.h5ad")
    for name in ("xenium_run", "patient1", "patient2", "merscope_region"):
        (folder / name).mkdir()
        adata.to_df().rename_axis("cell").to_csv(folder / name / "cell_by_gene.csv")
        places = pd.DataFrame(adata.obsm["spatial"], adata.obs_names, ["x", "y"]).rename_axis(
            "cell"
        )
        places.to_csv(folder / name / "cell_metadata.csv")
    adata.to_df().to_csv(folder / "counts.csv.gz")
    places.to_csv(folder / "xy.csv")
    adata.obs[["cell_type"]].to_csv(folder / "types.csv")
    jx.write(adata, folder / "tissue.zarr")
    jx.tl.cssn(adata)
    jx.tl.sclm(adata)
    jx.write(adata, folder / "fitted.h5ad")
    jx.io.write_gmt(jx.get.gene_lists(adata), folder / "sets.gmt")
    jx.io.write_table(jx.tl.rewiring(adata, "domain"), folder / "rewiring.csv")
    shutil.copytree(ROOT / "configs", folder / "configs")
    jx.run(ROOT / "configs" / "quick_sweep.toml", folder / "results" / "quick_sweep")
    return folder


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.stem)
def test_they_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    for _, text in blocks(page):
        if named := re.match(r"# file: (\S+)", text):
            Path(named[1]).write_text(text, "utf-8")
    for words in commands(page):
        for name in re.findall(r"[\w.]+\.(?:h5ad|gmt)\b", " ".join(words)):
            if not Path(name).exists():
                shutil.copy("sets.gmt" if name.endswith(".gmt") else "fitted.h5ad", name)
        assert main(words) == 0, shlex.join(words)
