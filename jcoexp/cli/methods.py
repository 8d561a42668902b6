"""The commands that run a method."""

from pathlib import Path
from typing import Any

import jcoexp as jx
from jcoexp.cli.base import Output, options_of, with_flags
from jcoexp.cli.files import load
from jcoexp.options import CssnOptions, PrepareOptions, ReadOptions, SclmOptions


def demo(*, output: Output = Path("jcoexp-demo")) -> None:
    """
    Parameters
    ----------
    output
        The folder to write in.
    """
    from jcoexp.runs.demo import run_demo

    for line in run_demo(output):
        print(line, flush=True)


@with_flags(CssnOptions, ReadOptions, PrepareOptions)
def cssn(source: Path, /, *, output: Output, **options: Any) -> None:
    """
    Parameters
    ----------
    source
        An h5ad file, a zarr store, an instrument's folder, a 10x matrix or a table.
    output
        Where to write the data with the result: .h5ad or .zarr.
    """
    own = options_of(CssnOptions, options)
    key = CssnOptions.parse(own).key_added
    adata = load([source], output, options)
    jx.tl.cssn(adata, **own)
    jx.write(adata, output)
    print(f"{jx.get.networks(adata, key)} written to {output}")


@with_flags(SclmOptions, ReadOptions, PrepareOptions)
def sclm(*sources: Path, output: Output, **options: Any) -> None:
    """
    Parameters
    ----------
    sources
        h5ad files, zarr stores, 10x matrices or tables. Several are several datasets, aligned by
        gene name.
    output
        Where to write the data with the result: .h5ad or .zarr.
    """
    own = options_of(SclmOptions, options)
    adata = load(sources, output, options)
    jx.tl.sclm(adata, **own)
    jx.write(adata, output)
    record = adata.uns[SclmOptions.parse(own).key_added]
    print(f"{record['n_modules']} modules ({record['status']}) written to {output}")
