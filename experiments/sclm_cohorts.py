"""Figure 2 of Song et al. (2021) on the authors' four cohorts, and their choice of λ by BIC."""

from pathlib import Path

import anndata as ad
import pandas as pd
from common import CONFIGS, parser

import jcoexp as jx


def first_datasets(*, path: Path, n_datasets: int) -> ad.AnnData:
    """The paper's Dn: the first n datasets of a cohort."""
    adata = jx.read(path)
    return adata[adata.obs["batch"].cat.codes < n_datasets].copy()


def main(data: Path, output: Path, with_peers: bool) -> None:
    config, ari, chosen = CONFIGS / "papers" / "sclm_splatter_cohort.toml", {}, {}
    figure, axes = jx.pl.panels(4)
    for number, ax in enumerate(axes, 1):
        name, path = f"cohort {number}", data / "sclm" / f"cohort{number}.h5ad"
        cohort, folder = jx.read(path), output / path.stem
        n_modules, n_datasets = cohort.var["true_module"].nunique(), cohort.obs["batch"].nunique()
        source = {"simulator": first_datasets, "path": str(path)}
        sets = {"data": source, "sweep.data.n_datasets": list(range(1, n_datasets + 1))}

        runs = [jx.run(config, folder, sets | {"sweep.method.n_modules": [n_modules]})]
        if with_peers:
            peers = ["peers:wgcna", "peers:hotspot", "peers:scenic"]
            plain = {"sweep": {"data.n_datasets": sets["sweep.data.n_datasets"], "method": peers}}
            runs.append(jx.run(config, folder / "peers", {"data": source} | plain))
        table = pd.concat([run.table for run in runs])
        ari[name] = table.groupby("method", sort=False)["ari"].mean()
        jx.pl.sweep(table, metric="ari", by=["data.n_datasets", "method"], ax=ax).set_title(name)

        whole = {"data": {"file": str(path)}, "seeds": [0]}
        by_bic = jx.run(CONFIGS / "papers" / "sclm_bic.toml", folder / "bic", whole).best
        chosen[name] = {"true": n_modules, "chosen": by_bic["n_modules"], "ari": by_bic["ari"]}
    jx.pl.save(figure, output / "figure_2.png")
    print("Mean ARI over D1 to Dn\n", pd.DataFrame(ari).round(3).to_string())
    print("\nλ by BIC\n", pd.DataFrame(chosen).round(3).to_string())


if __name__ == "__main__":
    arguments = parser(__doc__, "sclm_cohorts")
    arguments.add_argument("--with-peers", action="store_true", help="run the tools in peers/")
    main(**vars(arguments.parse_args()))
