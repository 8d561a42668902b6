"""The commands that run a method."""

from pathlib import Path
from typing import Any

import jcoexp as jx
from jcoexp.cli.base import Output, app, with_flags
from jcoexp.options import CssnOptions, SclmOptions


@app.command
def demo(*, output: Output = Path("jcoexp-demo")) -> None:
    """Run both methods on simulated data, and save a result and a figure for each.

    Parameters
    ----------
    output
        The folder to write in.
    """
    from jcoexp.runs.demo import run_demo

    for line in run_demo(output):
        print(line, flush=True)


@app.command
@with_flags(CssnOptions)
def cssn(source: Path, /, *, output: Output, **options: Any) -> None:
    """Give every cell of a spatial slice its own gene network.

    Parameters
    ----------
    source
        An h5ad file or a zarr store.
    output
        Where to write the data with the result: .h5ad or .zarr.
    """
    key = CssnOptions.parse(options).key_added
    jx.io.check_output(output)
    adata = jx.read(source)
    jx.tl.cssn(adata, **options)
    jx.write(adata, output)
    print(f"{jx.get.networks(adata, key)} written to {output}")


@app.command
@with_flags(SclmOptions)
def sclm(*sources: Path, output: Output, **options: Any) -> None:
    """Find gene modules that one or several count datasets share.

    Parameters
    ----------
    sources
        h5ad files or zarr stores. Several are several datasets, aligned by gene name.
    output
        Where to write the data with the result: .h5ad or .zarr.
    """
    settings = SclmOptions.parse(options)
    if not sources:
        raise jx.InputError("Name at least one input file.")
    if len(sources) > 1 and output.resolve() in {source.resolve() for source in sources}:
        raise jx.InputError(f"The output {output} is one of several inputs. Name another file.")
    jx.io.check_output(output)
    adata = jx.read(sources, batch_key=settings.batch_key or "batch")
    jx.tl.sclm(adata, **options)
    jx.write(adata, output)
    record = adata.uns[settings.key_added]
    print(f"{record['n_modules']} modules ({record['status']}) written to {output}")
