"""cNMF, given the numbers of programs and starts. See ``peers._ran`` for the files."""

import sys

import numpy as np
import scanpy as sc
from cnmf import cNMF

n_programs, n_starts = map(int, sys.argv[1:])
adata = sc.read_mtx("counts.mtx")
adata.var_names = genes = "g" + adata.var_names
adata.obs_names = cells = "c" + adata.obs_names
adata = adata[adata.X.getnnz(axis=1) > 0, adata.X.getnnz(axis=0) > 0].copy()
adata.write_h5ad("counts.h5ad")
np.savetxt("genes.txt", adata.var_names, "%s")

model = cNMF(output_dir=".", name="fit")
model.prepare("counts.h5ad", [n_programs], n_iter=n_starts, seed=0, genes_file="genes.txt")
model.factorize()
model.combine()
model.consensus(n_programs, density_threshold=0.5, show_clustering=False)
usage, scores = model.load_results(n_programs, density_threshold=0.5)[:2]
np.savetxt("scores.txt", scores.reindex(genes, fill_value=0))
np.savetxt("usage.txt", usage.reindex(cells, fill_value=0))
