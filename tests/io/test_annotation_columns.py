"""Which rows and columns of a table are genes."""

import numpy as np
import pandas as pd
import pytest

import jcoexp as jx

GENES = ["Actb", "Cd3e", "Lyz2", "Snap25", "Gfap", "Mbp"]
CELLS = [f"cell{k}" for k in range(8)]
COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(3, (8, 6)), CELLS, GENES)
MEASURED = np.linspace(-2.5, 4.5, 8)
ANNOTATIONS = {
    "Seurat": "orig.ident nCount_RNA nFeature_SCT percent.mt percent_ribo S.Score G2M.Score nUMI "
    "RNA_snn_res.0.8 seurat_clusters UMAP_1 umap_2 tSNE_1 PC_1 harmony_2 wnnUMAP_1 mitoRatio",
    "Scanpy": "n_genes n_counts n_genes_by_counts total_counts_mt log1p_total_counts pct_counts_mt "
    "doublet_score leiden_0.5 X_umap1 X_pca_2 UMAP1 PC1 PC2 PC3 dpt_pseudotime size_factor",
    "segmentation": "area cell_area nucleus_area volume perimeter major_axis_length eccentricity "
    "min_x max_x min_y max_y transcript_counts control_probe_counts Mean.DAPI Area.um2 Width",
}


@pytest.fixture(params=["columns", "rows"])
def read(request, tmp_path):
    def saved(table, **options):
        (table.T if request.param == "rows" else table).to_csv(tmp_path / "table.csv")
        return jx.read(tmp_path / "table.csv", **options)

    return saved


def assert_counts(adata):
    assert adata.to_df().to_dict() == COUNTS.to_dict()


@pytest.mark.parametrize("program", ANNOTATIONS)
def test_annotations_go_to_obs_and_are_logged(read, program, caplog):
    columns = ANNOTATIONS[program].split()
    assert_counts(adata := read(COUNTS.assign(**dict.fromkeys(columns, MEASURED))))
    assert list(adata.obs) == columns
    assert "spatial" not in adata.obsm
    np.testing.assert_array_equal(adata.obs[columns[-1]], MEASURED)
    assert all(repr(name) in caplog.text for name in columns)


@pytest.mark.parametrize(
    "axis", ["aligned_{}", "{}_aligned", "center_{}", "Registered {}", "{}_ccf", "spatial.{}"]
)
@pytest.mark.parametrize("letters", ["xy", "XYZ"])
def test_coordinates_beside_the_genes(read, axis, letters):
    axes = {axis.format(letter): MEASURED + k for k, letter in enumerate(letters)}
    assert_counts(adata := read(COUNTS.assign(cell_area=MEASURED, **axes)))
    np.testing.assert_array_equal(adata.obsm["spatial"], np.transpose([*axes.values()]))


def test_coordinates_that_are_local_or_in_doubt_stay_in_obs(read):
    for columns in (["raw_x", "raw_y", "aligned_x", "aligned_y"], ["x_local_px", "y_local_px"]):
        assert_counts(adata := read(COUNTS.assign(**dict.fromkeys(columns, MEASURED))))
        assert (list(adata.obs), list(adata.obsm)) == (columns, [])


def test_genes_named_like_annotations_stay_genes(read):
    genes = "PC PC.1 PC1 PC2 PCA3 MAX MAX.1 Max-ps1 DDX3X DDX3Y H2A.Z ID1 z Start1 Sst_x Sst_y"
    table = COUNTS.assign(**dict.fromkeys(genes.split(), 1))
    assert list(read(table).var_names) == list(table)


def test_a_gene_before_a_column_of_text_stays_a_gene(tmp_path):
    table = COUNTS.copy()
    table.insert(1, "kind", "T")
    table.to_csv(tmp_path / "table.csv")
    assert_counts(jx.read(tmp_path / "table.csv"))


def test_the_caller_can_overrule_the_names(read, caplog):
    table = COUNTS.assign(stress=MEASURED, Area=1)
    assert "stress" in read(table).var_names
    assert "Read 'stress' of table.csv as genes" in caplog.text
    adata = read(table, as_annotations="stress", as_expression=["Area"])
    assert (list(adata.obs), list(adata.var_names)) == (["stress"], [*GENES, "Area"])
    read(table, as_annotations="Stress")
    assert "no column or row named 'Stress'" in caplog.text


@pytest.mark.parametrize("chromosome", ["chr1;chr1", 1])
@pytest.mark.parametrize("n_samples", [2, 8])
def test_feature_counts(tmp_path, chromosome, n_samples):
    about = {"Chr": chromosome, "Start": 100, "End": 150, "Strand": "+", "Length": 51}
    table = pd.DataFrame(about, GENES).join(COUNTS[:n_samples].T).rename_axis("Geneid")
    title = '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "genes.gtf"\n'
    (tmp_path / "counts.txt").write_text(title + table.to_csv(sep="\t"))
    adata = jx.read(tmp_path / "counts.txt")
    assert adata.to_df().to_dict() == COUNTS[:n_samples].to_dict()
    assert list(adata.var) == list(about)
