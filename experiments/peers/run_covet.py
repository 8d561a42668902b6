"""COVET of all genes, given the size of a niche. See ``peers._ran`` for the files."""

import sys

import numpy as np
import scanpy as sc
from scenvi.utils import compute_covet

adata = sc.read_mtx("counts.mtx")
adata.X, adata.obsm["spatial"] = adata.X.toarray(), np.loadtxt("places.txt")
np.save("covariances.npy", compute_covet(adata, k=int(sys.argv[1]), g=-1)[0])
