"""Hotspot with the settings of its tutorial, in one process, which is fastest on two cores.

See ``peers._ran`` for the files.
"""

import hotspot
import numpy as np
import scanpy as sc

adata = sc.read_mtx("counts.mtx")
genes = adata.var_names
adata = adata[:, np.ptp(adata.X.toarray(), axis=0) > 0].copy()
adata.layers["counts"] = adata.X.tocsc(copy=True)
adata.obs["depth"] = np.ravel(adata.X.sum(axis=1))
sc.pp.normalize_total(adata)
sc.pp.log1p(adata)
sc.pp.scale(adata)
sc.pp.pca(adata, n_comps=20)

model = hotspot.Hotspot(
    adata, layer_key="counts", model="danb", latent_obsm_key="X_pca", umi_counts_obs_key="depth"
)
model.create_knn_graph(weighted_graph=False, n_neighbors=30)
informative = model.compute_autocorrelations(jobs=1).query("FDR < 0.05").index
model.compute_local_correlations(informative, jobs=1)
modules = model.create_modules(min_gene_threshold=15, core_only=True, fdr_threshold=0.05)
np.savetxt("modules.txt", modules.reindex(genes, fill_value=-1), "%d")
