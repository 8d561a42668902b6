"""The commands that take modules and programs to other data."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import jcoexp as jx
from jcoexp.cli.analyses import TableOutput
from jcoexp.cli.base import Output, options_of, with_flags
from jcoexp.cli.files import load
from jcoexp.cli.outputs import ANNDATA
from jcoexp.options import ReadOptions
from jcoexp.options.new_data import PreservationOptions, ScoreOptions, UsageOptions

Data = Annotated[Path, Parameter(help="The cells or bulk samples, in any format that is read.")]
MODULES = "What jcoexp sclm wrote, a GMT file, or a table with the columns module and gene."


@with_flags(ScoreOptions, ReadOptions)
def score_modules(
    source: Data,
    /,
    *,
    output: Output,
    modules: Annotated[Path | None, Parameter(help=f"{MODULES} By default the data's own.")] = None,
    **options: Any,
) -> None:
    """
    Parameters
    ----------
    output
        A .csv, .tsv, .parquet or .xlsx file.
    """
    from jcoexp._adata.record import as_named

    own = options_of(ScoreOptions, options)
    adata, lists = _inputs(source, modules, output, options)
    coverage = jx.tl.score_modules(adata, lists, **own)
    scores = as_named(adata.obsm[f"{ScoreOptions.parse(own).key}_scores"])
    jx.io.write_table(scores.rename_axis("cell"), output)
    print(f"{coverage.round(2).to_string()}\nScores of {len(scores):,} cells written to {output}")


@with_flags(UsageOptions, ReadOptions)
def score_programs(source: Data, /, *, output: Output, **options: Any) -> None:
    """
    Parameters
    ----------
    output
        A .csv, .tsv, .parquet or .xlsx file; or .h5ad or .zarr for the data with their usages,
        which analyses and plots can then use.
    """
    from jcoexp.io.table_writer import table_suffix

    own, whole = options_of(UsageOptions, options), output.suffix in ANNDATA
    settings = UsageOptions.parse(own)
    if whole:
        adata = load([source], output, options)
    else:
        table_suffix(output)
        adata = jx.read(source, **options_of(ReadOptions, options))
    own["fitted"] = jx.read(settings.fitted, backed=True)
    coverage = jx.tl.score_programs(adata, **own)
    if whole:
        jx.write(adata, output)
    else:
        usage: Any = adata.obsm[f"{settings.key_added or settings.key}_usage"]
        jx.io.write_table(usage.rename_axis("cell"), output)
    print(f"{coverage.round(2).to_string()}\nUsages of {adata.n_obs:,} cells written to {output}")


@with_flags(PreservationOptions, ReadOptions)
def module_preservation(
    source: Data,
    /,
    *,
    modules: Annotated[Path, Parameter(help=MODULES)],
    output: TableOutput = None,
    **options: Any,
) -> None:
    own = options_of(PreservationOptions, options)
    table = jx.tl.module_preservation(*_inputs(source, modules, output, options), **own)
    if output is not None:
        jx.io.write_table(table, output)
    print(table.to_string(float_format="{:.3g}".format, na_rep=""))


def _inputs(
    source: Path, modules: Path | None, output: Path | None, options: dict[str, Any]
) -> tuple[Any, Any]:
    """The data and the modules, once the output is known to be good."""
    from jcoexp.io.table_writer import table_suffix
    from jcoexp.tl.inputs import named_lists

    if output is not None:
        table_suffix(output)
    lists: Any = None
    if modules is not None:
        fitted = modules.suffix.lower() in {".h5ad", ".zarr"}
        lists = jx.read(modules, backed=True) if fitted else named_lists(None, modules)
    return jx.read(source, **options_of(ReadOptions, options)), lists
