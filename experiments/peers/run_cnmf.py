"""cNMF, given the numbers of programs and starts. See ``peers._labels`` for the files."""

import sys

import numpy as np
import scanpy as sc
from cnmf import cNMF

n_programs, n_starts = map(int, sys.argv[1:])
adata = sc.read_mtx("counts.mtx")
adata.var_names = genes = "g" + adata.var_names
adata = adata[:, adata.X.getnnz(axis=0) > 0].copy()
adata.write_h5ad("counts.h5ad")
np.savetxt("genes.txt", adata.var_names, "%s")

model = cNMF(output_dir=".", name="fit")
model.prepare("counts.h5ad", [n_programs], n_iter=n_starts, seed=0, genes_file="genes.txt")
model.factorize()
model.combine()
model.consensus(n_programs, density_threshold=0.5, show_clustering=False)
scores = model.load_results(n_programs, density_threshold=0.5)[1]
np.savetxt("modules.txt", scores.idxmax(axis=1).reindex(genes, fill_value=-1).astype(int), "%d")
