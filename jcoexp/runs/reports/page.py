"""``jx.report``: one HTML page that needs no other file, script or network."""

import os
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import anndata as ad
import jinja2

import jcoexp
from jcoexp import io
from jcoexp._adata.columns import labels
from jcoexp._adata.record import is_record
from jcoexp.errors import InputError
from jcoexp.runs.reports.parts import Request, Section
from jcoexp.runs.reports.results import module_section, network_section, program_section
from jcoexp.runs.reports.sweep import sweep_section

SECTIONS: dict[str, list[Callable[..., Section | None]]] = {
    "cssn": [network_section],
    "sclm": [module_section, program_section],
}


def report(
    source: ad.AnnData | str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    gene_sets: str | os.PathLike[str] | None = None,
    groupby: str | None = None,
) -> Path:
    """Write a page about every result in an AnnData or its file, or about a run's folder.

    ``output`` is by default named like the file, or ``report.html`` in the folder. With
    ``gene_sets``, a GMT file, the page also shows enriched terms. With ``groupby``, an obs column
    of regions or conditions, rewiring is tested between those and not between cell types. Returns
    the page's path.
    """
    path = None if isinstance(source, ad.AnnData) else Path(source).expanduser().resolve()
    is_run = path is not None and (path / "run.json").is_file()
    if output is None:
        beside = path is not None and not is_run
        output = path.with_suffix(".html") if path and beside else (path or Path()) / "report.html"
    target = Path(output).expanduser()
    if target.suffix.lower() not in {".html", ".htm"}:
        raise InputError(f"The report {target} must end in .html.")

    if path is not None and is_run:
        if gene_sets is not None:
            raise InputError("Gene sets apply to one result. Name a trial's h5ad file instead.")
        if groupby is not None:
            raise InputError("groupby applies to one result. Name a trial's h5ad file instead.")
        sections = [sweep_section(path)]
    else:
        sets = None if gene_sets is None else io.read_gmt(gene_sets, described=True)
        sections = _results(source if path is None else io.read(path), Request(sets, groupby))
    template = jinja2.Template(
        files(__package__).joinpath("page.html.j2").read_text("utf-8"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    title = target.stem if path is None else path.name
    page = template.render(title=title, sections=sections, version=jcoexp.__version__)
    with io.replacing(target) as draft:
        draft.write_text(page, "utf-8")
    return target


def _results(adata: ad.AnnData, request: Request) -> list[Section]:
    if not adata.n_obs:
        raise InputError("There are no cells to report.")
    if request.groupby is not None:
        labels(adata.obs, request.groupby, "groupby")
    sections = [
        section
        for kind, makers in SECTIONS.items()
        for key in list(adata.uns)
        if is_record(adata.uns[key], kind)
        for make in makers
        if (section := make(adata, key, request)) is not None
    ]
    if not sections:
        raise InputError("There is no result to report. Run cssn or sclm on the data first.")
    return sections
