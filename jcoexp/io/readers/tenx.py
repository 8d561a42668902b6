"""10x Genomics' feature-barcode matrices, as HDF5 or as Matrix Market.

Scanpy's readers take seconds to import, and read a gene called NA as missing.
"""

import gzip
import re
from io import BytesIO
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
        packed = path.suffix.lower() == ".gz"
        with h5py.File(BytesIO(gzip.decompress(path.read_bytes())) if packed else path) as file:
            name = "matrix" if "matrix" in file else _genome(path, file, options)
            group = file[name]
            features = {new: _text(group[old]) for old, new in H5_FIELDS.items() if old in group}
            if name != "matrix":
                features["genome"] = np.full(len(features["gene_ids"]), name, object)
            arrays = group["data"].astype(np.float32)[:], group["indices"][:], group["indptr"][:]
            matrix = sparse.csr_matrix(arrays, tuple(group["shape"][:][::-1]))
            matrix.check_format()
            return _assembled(path, matrix, _text(group["barcodes"]), features, options)
    except InputError:
        raise
    except (OSError, EOFError, KeyError, ValueError) as error:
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


def mtx_tables(path: Path) -> list[list[Path]]:
    """The names that a matrix's barcodes and its features may have, in order of preference."""
    stem = path.name.rpartition(".mtx")[0]
    before, word, after = stem.rpartition("matrix")
    around = [(before, after)] if word else []
    around += [(f"{stem}_", ""), (f"{stem}.", ""), *([] if word else [("", "")])]
    return [
        [path.with_name(f"{a}{k}{b}.tsv{z}") for a, b in around for k in kinds for z in (".gz", "")]
        for kinds in (["barcodes"], ["features", "genes"])
    ]


def read_mtx(path: Path, options: ReadOptions) -> ad.AnnData:
    """A ``matrix.mtx``, with its `mtx_tables`."""
    from scipy.io import mmread

    def first(choices: list[Path]) -> pd.DataFrame:
        for file in filter(Path.is_file, choices):
            return pd.read_csv(file, sep="\t", header=None, dtype=object, na_filter=False)
        raise InputError(f"{path} needs one of {listing(f.name for f in choices[:4])} beside it.")

    try:
        barcodes, listed = map(first, mtx_tables(path))
        matrix = sparse.csr_matrix(mmread(path, spmatrix=False).T, dtype=np.float32)
    except InputError:
        raise
    except (OSError, EOFError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a 10x matrix: {error}") from error
    features = {"gene_ids": listed[0], "gene_symbols": listed.get(1, listed[0])}
    features |= {"feature_types": listed[2]} if 2 in listed else {}
    if (
        options.genome == path.absolute().parent.name
        and not _has_prefix(listed[0], options.genome).any()
    ):
        features["genome"] = options.genome  # before Cell Ranger 3, each had a folder
    return _assembled(path, matrix, barcodes[0].to_numpy(), features, options)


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
    if "feature_types" in var:
        other = (adata.var["feature_types"] != "Gene Expression").to_numpy() & ~is_control(
            adata.var
        )
        adata = leave_out_features(adata, other, "features that are not gene expression")
    return adata


def _has_prefix(genes: pd.Series | pd.Index, genome: str) -> np.ndarray:
    return np.asarray(genes.astype(str).str.startswith(f"{genome}_"))


def keep_genome(adata: ad.AnnData, genome: str, path: Path) -> ad.AnnData:
    """The genes of one genome, by ``var["genome"]`` or by prefixes, as in mm10___Actb."""
    if "genome" in adata.var:
        kept, genomes = (adata.var["genome"] == genome).to_numpy(), list(adata.var["genome"])
    else:
        kept = _has_prefix(adata.var_names, genome)
        genomes = [found[1] for name in adata.var_names if (found := re.match("(.+?)_", name))]
        genomes = genomes if len(genomes) > adata.n_vars / 2 else []
    if not kept.any():
        found_here = listing(dict.fromkeys(filter(None, genomes)))
        raise InputError(
            f"{path} has the genomes {found_here}. Pass genome= one of them."
            if any(genomes)
            else f"{path} does not say which genome its genes are of. Leave out genome={genome!r}."
        )
    return leave_out_features(adata, ~kept, "features of other genomes")
