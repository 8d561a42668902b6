"""pySCENIC, given a seed, its regulators and any motif files. See ``peers._ran`` for the files."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from arboreto.core import SGBM_KWARGS, infer_partial_network
from pyscenic.utils import modules_from_adjacencies
from scipy import io

seed, chosen, *motif_files = sys.argv[1:]
genes = Path("genes.txt").read_text("utf-8").splitlines()
counts = io.mmread("counts.mtx").toarray()
values = pd.DataFrame(
    np.log1p(1e4 * counts / np.maximum(counts.sum(1, keepdims=True), 1)), columns=genes
)
if chosen.isdecimal():
    regulators = values.var().nlargest(int(chosen)).index.tolist()
else:
    regulators = values.columns.intersection(Path(chosen).read_text("utf-8-sig").split()).tolist()

# This is GRNBoost2's own step for one target. Calling it here needs no Dask cluster.
given = "GBM", SGBM_KWARGS, values[regulators].to_numpy(), regulators
links = pd.concat(
    infer_partial_network(*given, gene, values[gene].to_numpy(), seed=int(seed)) for gene in genes
)
modules = modules_from_adjacencies(links, values)
if motif_files:
    from ctxcore.rnkdb import FeatherRankingDatabase
    from pyscenic.prune import df2regulons, prune2df

    databases = [FeatherRankingDatabase(file, Path(file).stem) for file in motif_files[1:]]
    pruned = prune2df(
        databases, modules, motif_files[0], client_or_address="custom_multiprocessing"
    )
    modules = df2regulons(pruned)

members = {(each.transcription_factor, gene) for each in modules for gene in each.genes}
links = links[[pair in members for pair in zip(links["TF"], links["target"], strict=True)]]
best = links.sort_values("importance").groupby("target")["TF"].last()
np.savetxt("modules.txt", pd.factorize(best.reindex(genes))[0], "%d")
