"""AnnData whose matrices stay on disk, in h5ad or zarr.

anndata's own ``backed="r"`` is for h5ad alone, and loads layers whole.
"""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZipFile

import anndata as ad
import h5py
import zarr
from anndata.experimental import read_dispatched
from scipy import sparse

from jcoexp.devices import in_memory, row_spans

SLOTS = ("obs", "var", "obsm", "varm", "obsp", "varp", "uns")


def read_backed(path: Path) -> ad.AnnData:
    """Read the annotations, and leave X, the layers and raw.X in the file, which stays open."""

    def element(read: Callable[..., Any], name: str, stored: Any, iospec: Any) -> Any:
        inside = name.strip("/").split("/")
        if inside in (["X"], ["raw", "X"]) or (inside[0] == "layers" and len(inside) == 2):
            return stored if hasattr(stored, "dtype") else ad.io.sparse_dataset(stored)
        return read(stored)

    root = open_store(path)
    root = h5py.File(path) if root is None else root
    if hasattr(root["obs"], "dtype"):  # one array of records
        raise ValueError("it is older than anndata 0.7. Leave out backed=True, or convert it.")
    found = read_dispatched(root, element)
    # Before anndata 0.8, a file did not say that it was an AnnData.
    return ad.AnnData(**found) if isinstance(found, dict) else found


def open_store(path: Path) -> zarr.Group | None:
    """A zarr folder or archive; None for another file. An archive may hold the store's folder."""
    if path.is_dir():
        return zarr.open_group(path, mode="r")
    if path.suffix.lower() != ".zip":
        return None
    with ZipFile(path) as archive:
        marks = [
            PurePosixPath(name)
            for name in archive.namelist()
            if name.endswith(("zarr.json", ".zgroup"))
        ]
    inside = min((mark.parent.parts for mark in marks), key=len, default=())
    return zarr.open_group(zarr.storage.ZipStore(path, mode="r"), mode="r", path="/".join(inside))


def on_disk(adata: ad.AnnData) -> bool:
    """Whether any matrix of ``adata`` is in a file."""
    return any(matrix is not None and not in_memory(matrix) for matrix in _matrices(adata).values())


def write_streamed(adata: ad.AnnData, path: Path) -> None:
    """Write the annotations, then copy each matrix a part at a time."""
    slots = {name: getattr(adata, name) for name in SLOTS}
    frame = ad.AnnData(**{k: v if k in ("obs", "var") else dict(v) for k, v in slots.items()})
    as_zarr = path.suffix == ".zarr"
    (frame.write_zarr if as_zarr else frame.write_h5ad)(path, convert_strings_to_categoricals=False)
    opened = (
        nullcontext(zarr.open_group(path, use_consolidated=False))
        if as_zarr
        else h5py.File(path, "a")
    )
    with opened as root:
        if adata.raw is not None:
            raw = ad.AnnData(var=adata.raw.var, varm=dict(adata.raw.varm))
            ad.io.write_elem(root, "raw", {"var": raw.var, "varm": dict(raw.varm)})
            root["raw"].attrs.update({"encoding-type": "raw", "encoding-version": "0.1.0"})
        for name, matrix in _matrices(adata).items():
            if matrix is not None:
                folder, _, key = name.rpartition("/")  # anndata 0.13 takes no path as a key
                _copy(matrix, root[folder] if folder else root, key)
    if as_zarr:
        zarr.consolidate_metadata(path)


def _matrices(adata: ad.AnnData) -> dict[str, Any]:
    layers = {f"layers/{key}": layer for key, layer in adata.layers.items() if key is not None}
    return {"X": adata.X, "raw/X": None if adata.raw is None else adata.raw.X, **layers}


def _copy(matrix: Any, root: Any, name: str) -> None:
    if in_memory(matrix) or isinstance(matrix, ad.abc.CSCDataset):
        ad.io.write_elem(root, name, matrix)
    elif isinstance(matrix, ad.abc.CSRDataset):
        # SciPy needs both arrays of indices in one type, and anndata reads them as they are stored.
        wide = sparse.get_index_dtype(maxval=matrix.group["data"].shape[0])
        for rows in row_spans(matrix, values=2**25):
            part = sparse.csr_matrix(matrix[rows])
            part.indices, part.indptr = sparse.safely_cast_index_arrays(part, wide)
            if rows.start == 0:
                ad.io.write_elem(root, name, part)
            else:
                ad.io.sparse_dataset(root[name]).append(part)
    else:
        create = root.create_dataset if isinstance(root, h5py.Group) else root.create_array
        array = create(name, shape=matrix.shape, dtype=matrix.dtype)
        array.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        for rows in row_spans(matrix):
            array[rows] = matrix[rows]
