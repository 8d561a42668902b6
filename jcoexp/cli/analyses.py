"""The commands that analyse, draw and report a result."""

import inspect
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import jcoexp as jx
from jcoexp.cli.base import Output, with_flags
from jcoexp.cli.outputs import require_other
from jcoexp.errors import listing, suggestion
from jcoexp.options import Options, analyses, edges
from jcoexp.options.rewiring import RewiringOptions
from jcoexp.options.text import as_flags, from_text

ROWS_PRINTED = 60

TableOutput = Annotated[
    Path | None,
    Parameter(alias="-o", help="A .csv, .tsv, .parquet or .xlsx file; by default, print the top."),
]
Source = Annotated[Path, Parameter(help="The result: an h5ad file or a zarr store.")]
Saved = Annotated[
    Path | None,
    Parameter(help="Also write the data with its clusters, for the markers and plots to use."),
]
Plot = Literal[
    "types", "degree", "edge", "module", "values", "degree-violins", "network-heatmap",
    "network-graph", "latent", "module-heatmap", "convergence", "model-choice", "programs",
    "usages", "hub-network", "foreign-share", "rewired-module", "umap", "score-violins",
    "score-means", "markers", "rewiring", "enrichment", "survival", "module-similarity",
    "module-dendrogram", "roc", "sweep", "comparison",
]  # fmt: skip


def _command(name: str, model: type[Options]) -> Any:
    """The command of the function of ``jx.tl`` that has this name and these options."""

    def command(source: Source, /, *, output: TableOutput = None, **options: Any) -> None:
        _analyse(name, model, source, output, None, options)

    def saving(
        source: Source, /, *, output: TableOutput = None, save: Saved = None, **options: Any
    ) -> None:
        _analyse(name, model, source, output, save, options)

    chosen: Any = saving if name == "module_clusters" else command
    flagged: Any = with_flags(model)(chosen)
    required = {key for key, field in model.model_fields.items() if field.is_required()}
    flagged.__signature__ = inspect.Signature(
        [
            each.replace(default=each.empty) if each.name in required else each
            for each in flagged.__signature__.parameters.values()
        ]
    )
    return flagged


variable_degree = _command("variable_degree", analyses.DegreeOptions)
hubs = _command("hubs", analyses.DegreeOptions)
variable_edges = _command("variable_edges", edges.VariableEdgeOptions)
differential_edges = _command("differential_edges", edges.DifferentialEdgeOptions)
rewiring = _command("rewiring", RewiringOptions)
module_connectivity = _command("module_connectivity", edges.ConnectivityOptions)
enrich = _command("enrich", analyses.EnrichOptions)
module_clusters = _command("module_clusters", analyses.StateOptions)
cluster_markers = _command("cluster_markers", analyses.MarkerOptions)
compare_scores = _command("compare_scores", analyses.ScoreComparisonOptions)
compare_modules = _command("compare_modules", analyses.ModuleComparisonOptions)
survival = _command("survival", analyses.SurvivalOptions)


def _analyse(
    name: str,
    model: type[Options],
    source: Path,
    output: Path | None,
    save: Path | None,
    options: dict[str, Any],
) -> None:
    from jcoexp.io.table_writer import table_suffix

    if name == "compare_modules":
        options.setdefault("label", source.stem)
    model.parse(options)
    if output is not None:
        table_suffix(output)
    if save is not None:
        jx.io.check_output(save)
    adata = jx.read(source)
    table = getattr(jx.tl, name)(adata, **options)
    if save is not None:
        jx.write(adata, save)
    if output is not None:
        jx.io.write_table(table, output)
        print(f"{len(table):,} rows written to {output}")
    if output is None or name == "survival":
        print(_excerpt(name, table))


def _excerpt(name: str, table: Any) -> str:
    """The rows most worth reading."""
    if name == "survival":
        table = table.drop_duplicates("module").loc[:, :"q"]
    elif name == "enrich":
        table = table.drop(columns=["list_size", "background"]).head(20)
    elif name == "compare_scores":
        table = table.drop(columns=["mean", "reference_mean"], errors="ignore")
    elif name == "compare_modules":
        table = table.loc[:, :"program_genes"].fillna({"program": "", "program_genes": ""})
    elif "rank" in table and table["group"].nunique() > 1:
        return _lists(table, "mean" if name == "hubs" else "variance")
    elif name == "module_clusters":
        table = table["cluster"].value_counts().reset_index(name="cells")
    shown = table.head(ROWS_PRINTED).reset_index(drop=table.index.dtype.kind == "i")
    more = f"\n… and {len(table) - len(shown):,} more rows; -o writes all." * (
        len(table) > len(shown)
    )
    text = shown.to_string(index=False, float_format="{:.3g}".format, max_colwidth=45, na_rep="")
    return text + more if len(table) else "The table is empty."


def _lists(table: Any, statistic: str) -> str:
    """A line of ranked genes for each group, with their values and the control's if there is one."""
    genes, note = table["gene"], []
    if "control" in table:
        note = [f"Control: {table['control'].iloc[0]}"]
        if table["shuffled"].notna().all():
            pairs = zip(table[statistic], table["shuffled"], strict=True)
            genes = genes + [f" ({own:.3g} vs {shuffled:.3g})" for own, shuffled in pairs]
            note = [
                f"The {statistic} of each gene's degree, vs that with {table['control'].iloc[0]}:"
            ]
    lists = genes.groupby(table["group"], sort=False).agg(", ".join)
    return "\n".join([*note, *(f"{group}: {line}" for group, line in lists.items())])


def plot(
    kind: Plot,
    source: Path,
    /,
    *names: str,
    output: Output,
    thresholded: Annotated[bool, Parameter(negative=())] = False,
    **options: str,
) -> None:
    """
    Parameters
    ----------
    kind
        The plot.
    source
        The result, or for the last eight plots the table of that analysis.
    names
        What to draw: a gene, two genes, a cell, a module, a program or a column.
    output
        The figure: .png, .pdf or .svg.
    thresholded
        For edge and network-heatmap: show edges, not all correlations.
    options
        The plot's other options, such as --groupby cell_type or --sample slice1.
    """
    from jcoexp.pl.canvas import check_figure_path

    check_figure_path(output)
    require_other(output, [source])
    function = getattr(jx.pl, kind.replace("-", "_"))
    data, *parameters, _ = inspect.signature(function).parameters.values()
    if thresholded:
        options["thresholded"] = "true"
    arguments = _arguments(kind, parameters, names, options)
    content = jx.read(source) if data.name == "adata" else jx.io.read_table(source)
    if "cell" in arguments and arguments["cell"] not in content.obs_names:
        arguments["cell"] = from_text(arguments["cell"])
    figure, (ax,) = jx.pl.panels(1)
    try:
        function(content, **arguments, ax=ax)
    except jx.InputError as error:
        flags = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
        raise jx.InputError(as_flags(str(error), flags or ["ax"])) from error
    jx.pl.save(figure, output, dpi=200)
    print(f"Written to {output}")


def _arguments(
    kind: str, parameters: list[inspect.Parameter], names: tuple[str, ...], options: dict[str, str]
) -> dict[str, Any]:
    """What was typed, checked against the plot's own signature."""
    from pydantic import create_model

    known = {each.name: each for each in parameters}
    places = [each.name for each in parameters if each.kind is not each.KEYWORD_ONLY]
    typed: dict[str, Any] = {key.replace("-", "_"): text for key, text in options.items()}
    if unknown := sorted(typed.keys() - known.keys()):
        hint = suggestion(unknown[0], known) or f" It takes {listing(known, 12)}."
        raise jx.InputError(f"The plot {kind} has no option {unknown[0]!r}.{hint}")
    typed |= dict(zip(places, names, strict=False))
    missing = [key for key in known if key not in typed and known[key].default is known[key].empty]
    if missing or len(names) > len(places):
        usage = [key.upper() if key in places else f"--{key} {key.upper()}" for key in known]
        needed = [word for word, key in zip(usage, known, strict=True) if key in places + missing]
        raise jx.InputError(f"Usage: jcoexp plot {kind} SOURCE {' '.join([*needed, '-o FIGURE'])}")
    for key in typed.keys() & {"genes", "by", "program"}:
        typed[key] = from_text(typed[key])
    fields: dict[str, Any] = {key: (known[key].annotation, ...) for key in typed}
    return dict(create_model("PlotOptions", __base__=Options, **fields).parse(typed))


def report(
    source: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    gene_sets: Path | None = None,
    groupby: str | None = None,
) -> None:
    """
    Parameters
    ----------
    source
        An h5ad file or zarr store with results, or the folder of a run.
    output
        The page; by default beside a result and named like it, or report.html in a run's folder.
    gene_sets
        A GMT file, to add enriched terms.
    groupby
        The obs column of regions or conditions to test for rewiring; by default the cell types.
    """
    from jcoexp.io.input_files import is_run_folder
    from jcoexp.runs.reports import report

    require_other(output, [] if is_run_folder(source.expanduser()) else [source], [gene_sets])
    print(f"Written to {report(source, output, gene_sets=gene_sets, groupby=groupby)}")
