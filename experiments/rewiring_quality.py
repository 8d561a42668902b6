"""The size and power of ``jx.tl.rewiring``: every figure of docs/findings.md."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from common import parser

import jcoexp as jx

N_CELLS, N_GENES, MODULE_SIZE, N_WIRED = 3072, 160, 10, 8
GENES = [f"gene{k}" for k in range(N_GENES)]
MODULES = {f"M{k}": GENES[k * MODULE_SIZE :][:MODULE_SIZE] for k in range(N_GENES // MODULE_SIZE)}
QUIET = {"progress": False}
SEEDS, WEAK_GAIN, CELLS_A_TILE = range(10), 0.1, 50
NULLS = {
    "levels and depth": {"level": 1.0, "depth": 0.3},
    "trends in one group": {"trend": 0.5},
    "samples differ": {"variation": 0.3},
    "not counts": {"counts": False, "level": 1.0, "trend": 0.5},
}
REAL = ["tissues/hypothalamus_counts", "real/starmap_3_slices"]

DESIGNS = {
    "cells": {"groupby": "region", "one_slice": True},
    "paired samples": {"groupby": "region", "sample_key": "sample"},
    "samples": {"groupby": "condition", "sample_key": "sample"},
}


def tissue(
    seed: int,
    design: str,
    *,
    gain: float = 0,
    level: float = 0,
    depth: float = 1,
    trend: float = 0,
    variation: float = 0,
    counts: bool = True,
) -> ad.AnnData:
    """Two types, two regions, and six samples in two conditions. Half of the modules are wired.

    The log rates of a wired module correlate by about 0.4, and its genes load unequally. The second
    group of the ``design`` has that ``depth``, means that differ by ``level`` in the logarithm, and
    a ``trend`` in space that each module's genes share. There the last two modules ``gain`` a
    correlation of log rates. Each sample's wiring has its own ``variation`` in each region.
    """
    rng, cell = np.random.default_rng(seed), np.arange(N_CELLS)
    places = np.random.default_rng(0).uniform(0, 1000, (N_CELLS, 2))
    types, sample, region = cell // 6 % 2, cell % 6, (places[:, 0] > 650).astype(int)
    second = (sample // 3 if design == "samples" else region)[:, None]
    module, n_modules = np.arange(N_GENES) // MODULE_SIZE, len(MODULES)

    share = (module < N_WIRED) * rng.uniform(0.1, 0.7, N_GENES) + gain * second * (
        module >= n_modules - 2
    )
    share = (
        share * np.exp(variation * rng.normal(size=(12, n_modules)))[2 * sample + region][:, module]
    )
    share = share.clip(0, 1)
    latent = np.sqrt(share) * rng.normal(size=(N_CELLS, n_modules))[:, module]
    latent += np.sqrt(1 - share) * rng.normal(size=share.shape)
    waves = np.sin(places @ rng.normal(0, 1 / 250, (2, n_modules)) + rng.uniform(0, 6, n_modules))
    means = rng.normal(0, 0.8, N_GENES) + rng.normal(0, 0.3, (2, N_GENES))[types]
    means = means + second * (level * rng.normal(size=N_GENES) + trend * waves[:, module])
    values = means + 0.6 * latent
    if counts:
        values = rng.poisson(rng.lognormal(0, 0.4, (N_CELLS, 1)) * depth**second * np.exp(values))
    obs = {"cell_type": types, "sample": sample, "region": region, "condition": sample // 3}
    adata = ad.AnnData(values.astype(np.float32), obsm={"spatial": places})
    adata.var_names = GENES
    for name, column in obs.items():
        adata.obs[name] = pd.Categorical(column.astype(str))
    return adata


def called(tables: list[pd.DataFrame], name: str) -> dict[str, float]:
    """The share of the tests that have p < 0.05, and their number."""
    p = pd.concat(tables)["p"].dropna()
    return {name: (p < 0.05).mean(), f"{name}: tests": len(p)}


def null_rates(data: Path) -> pd.DataFrame:
    """In tissues where nothing is rewired."""
    rows = {}
    for design, options in DESIGNS.items():
        for name, change in NULLS.items():
            if design == "cells" and "variation" in change:
                continue
            tissues = [tissue(seed, design, **change) for seed in SEEDS]
            given = [jx.tl.rewiring(each, modules=MODULES, **options, **QUIET) for each in tissues]
            found = [jx.tl.rewiring(each, **options, **QUIET) for each in tissues]
            rows[design, name] = called(given, "modules") | called(found, "directions")
    return pd.DataFrame(rows).T


def shuffled(data: Path) -> pd.DataFrame:
    """Real counts, whose square tiles are dealt to three unequal groups at random.

    The modules are those that scLM finds in the same cells.
    """
    rows = {}
    for name in REAL:
        adata = jx.read(data / f"{name}.h5ad")
        jx.tl.sclm(adata, **QUIET)
        slices = pd.factorize(adata.obs.get("batch", pd.Series(0, adata.obs_names)), sort=True)[0]
        side = int(np.sqrt(adata.n_obs / (slices.max() + 1) / CELLS_A_TILE))
        places = np.asarray(adata.obsm["spatial"])
        places = (places - places.min(axis=0)) / np.ptp(places, axis=0)
        tiles = np.minimum(places * side, side - 1).astype(int) @ [side, 1] + slices * side**2
        given, found = [], []
        for seed in SEEDS[:6]:
            dealt = np.random.default_rng(seed).choice(3, tiles.max() + 1, p=[0.15, 0.35, 0.5])
            adata.obs["dealt"] = dealt[tiles].astype(str)
            given.append(jx.tl.rewiring(adata, "dealt", **QUIET))
            found.append(jx.tl.rewiring(adata, "dealt", n_directions=3, **QUIET))
        rows[name] = called(given, "modules") | called(found, "directions")
    return pd.DataFrame(rows).T


def power(data: Path) -> pd.DataFrame:
    """The share of weakly rewired modules with p < 0.05, beside the tests of their pairs.

    The best pair is the one with the least p, which is multiplied by the number of pairs. The
    highest pair is that of the two most abundant genes, and its p is not adjusted.
    """
    rows = {}
    for design, options in DESIGNS.items():
        found = []
        for seed in range(2 * len(SEEDS)):
            adata = tissue(seed, design, gain=WEAK_GAIN)
            modules = jx.tl.rewiring(adata, modules=MODULES, **options, **QUIET).set_index("module")
            pairs = jx.tl.differential_edges(adata, **options, **QUIET)
            for name in list(MODULES)[-2:]:
                highest = adata.to_df()[MODULES[name]].mean().nlargest(2).index
                own, top = (
                    pairs["p"][pairs["gene_a"].isin(genes) & pairs["gene_b"].isin(genes)]
                    for genes in (MODULES[name], highest)
                )
                found.append([modules["p"][name], own.min() * len(own), top.item()])
        rows[design] = (np.array(found) < 0.05).mean(axis=0)
    return pd.DataFrame(rows, ["module", "best pair", "highest pair"]).T


def starmap(data: Path) -> pd.DataFrame:
    """Egr1, Fos and Arc in domains 2 and 3 against 4: over the slices, and within each."""
    adata, rows = jx.read(data / "real/starmap_3_slices.h5ad"), {}
    three = ["Egr1", "Fos", "Arc"]
    modules = {
        "three": three,
        "ten": [*three, "Egr2", "Egr4", "Fosb", "Fosl2", "Junb", "Npas4", "Btg2"],
    }
    parts = {"all": adata} | {
        k: adata[adata.obs["batch"] == k] for k in adata.obs["batch"].unique()
    }
    for name, part in parts.items():
        table = jx.tl.rewiring(part, "domain", modules, reference="4", **QUIET)
        rows[name] = table[table["group"] != "1"].set_index(["module", "group"]).sort_index()
    return pd.concat(rows, names=["slices"])


PARTS = {part.__name__: part for part in (null_rates, shuffled, power, starmap)}


def main(data: Path, output: Path, only: list[str]) -> None:
    for name in only:
        table = PARTS[name](data)
        print(f"\n{name}\n{table.round(3).to_string()}", flush=True)
        jx.io.write_table(table, output / f"{name}.csv")


if __name__ == "__main__":
    arguments = parser(__doc__, "rewiring_quality")
    arguments.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    main(**vars(arguments.parse_args()))
