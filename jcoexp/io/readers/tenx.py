"""10x Genomics' feature-barcode matrices, as HDF5 or as Matrix Market.

Scanpy's readers take seconds to import, and read a gene called NA as missing.
"""

from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from jcoexp.errors import InputError, listing
from jcoexp.io.controls import is_control
from jcoexp.io.readers.report import leave_out_features
from jcoexp.options import ReadOptions

H5_FIELDS = {
    "features/name": "gene_symbols",
    "features/id": "gene_ids",
    "features/feature_type": "feature_types",
    "features/genome": "genome",
    "gene_names": "gene_symbols",  # before Cell Ranger 3
    "genes": "gene_ids",
}


def read_h5(path: Path, options: ReadOptions) -> ad.AnnData:
    """A matrix of any version of Cell Ranger, Space Ranger or Xenium."""
    try:
        with h5py.File(path) as file:
            group = file["matrix"] if "matrix" in file else file[_genome(path, file, options)]
            features = {new: _text(group[old]) for old, new in H5_FIELDS.items() if old in group}
            arrays = group["data"].astype(np.float32)[:], group["indices"][:], group["indptr"][:]
            matrix = sparse.csr_matrix(arrays, tuple(group["shape"][:][::-1]))
            matrix.check_format()
            return _assembled(path, matrix, _text(group["barcodes"]), features, options)
    except InputError:
        raise
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a 10x matrix: {error}") from error


def _text(dataset: h5py.Dataset) -> np.ndarray:
    return dataset.asstr("utf-8")[:]


def _genome(path: Path, file: h5py.File, options: ReadOptions) -> str:
    genomes = [name for name in file if f"{name}/barcodes" in file]
    if not genomes:
        raise InputError(f"{path} is no 10x matrix; it holds {listing(file)}.")
    if options.genome not in genomes and (options.genome or len(genomes) > 1):
        raise InputError(f"{path} has the genomes {listing(genomes)}. Pass genome= one of them.")
    return options.genome or genomes[0]


def read_mtx(path: Path, options: ReadOptions) -> ad.AnnData:
    """A ``matrix.mtx``, with the barcodes and features beside it that have its prefix."""
    from scipy.io import mmread

    def beside(*kinds: str) -> pd.DataFrame:
        prefix = path.name.rpartition("matrix.mtx")[0]
        choices = [f"{prefix}{kind}.tsv{end}" for kind in kinds for end in (".gz", "")]
        for file in filter(Path.is_file, map(path.with_name, choices)):
            return pd.read_csv(file, sep="\t", header=None, dtype=object, na_filter=False)
        raise InputError(f"{path} needs one of {listing(choices)} beside it.")

    try:
        barcodes, listed = beside("barcodes")[0].to_numpy(), beside("features", "genes")
        matrix = sparse.csr_matrix(mmread(path, spmatrix=False).T, dtype=np.float32)
    except InputError:
        raise
    except (OSError, EOFError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a 10x matrix: {error}") from error
    features = {"gene_ids": listed[0], "gene_symbols": listed.get(1, listed[0])}
    features |= {"feature_types": listed[2]} if 2 in listed else {}
    return _assembled(path, matrix, barcodes, features, options)


def _assembled(
    path: Path,
    matrix: sparse.csr_matrix,
    barcodes: np.ndarray,
    features: dict,
    options: ReadOptions,
) -> ad.AnnData:
    var = pd.DataFrame(features)
    if matrix.shape != (len(barcodes), len(var)):
        raise InputError(
            f"{path} has {matrix.shape[1]:,} features × {matrix.shape[0]:,} barcodes, but names "
            f"{len(var):,} and {len(barcodes):,}. Use the files of one run."
        )
    var.index = pd.Index(var.pop(f"gene_{options.gene_names}").to_numpy(object))
    matrix.sum_duplicates()
    adata = ad.AnnData(matrix, pd.DataFrame(index=pd.Index(barcodes)), var)
    if options.genome and "genome" in var:
        if options.genome not in (genomes := var["genome"].unique()):
            raise InputError(
                f"{path} has the genomes {listing(genomes)}. Pass genome= one of them."
            )
        other = (var["genome"] != options.genome).to_numpy()
        adata = leave_out_features(adata, other, "features of other genomes")
    if "feature_types" in var:
        other = (adata.var["feature_types"] != "Gene Expression").to_numpy() & ~is_control(
            adata.var
        )
        adata = leave_out_features(adata, other, "features that are not gene expression")
    return adata
