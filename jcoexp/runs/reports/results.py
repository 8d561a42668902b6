"""What a report says about networks, modules and programs."""

from collections.abc import Mapping
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp import get, pl, tl
from jcoexp._adata.record import open_record
from jcoexp.options.analyses import DegreeOptions
from jcoexp.pl.tables import term_name
from jcoexp.pl.tissue import cell_types
from jcoexp.runs.reports.clusters import has_numbered, name_clusters
from jcoexp.runs.reports.findings import report_differences
from jcoexp.runs.reports.parts import Request, Section, text
from jcoexp.tl.downstream.cell_states import clustered_by
from jcoexp.tl.downstream.enrichment import ALPHA
from jcoexp.tl.inputs import batch_column, scores_of, some_cells
from jcoexp.tl.networks.degrees import HUBS, VARIABLE, groups_of, ranking, summaries

MAX_CELLS = 50_000
MODULES_TO_MAP, GENES_TO_NAME, TERMS_TO_NAME = 6, 12, 5
HUB_NETWORKS, MODULES_IN_FINDINGS, TERMS_IN_FINDINGS = 3, 5, 3
PROGRAMS_TO_DRAW, PROGRAMS_IN_A_PICTURE = 18, 3


def network_section(adata: ad.AnnData, key: str, request: Request) -> Section:
    """What passes a test, and then the tissue, one cell's network and the hubs."""
    record, types = open_record(adata, key, "cssn"), cell_types(adata, key)
    section = Section(_title("Networks", record, key), {"cells": f"{adata.n_obs:,}"})
    adata = _sampled(adata, section)
    networks, settings = get.networks(adata, key), DegreeOptions(key=key)
    degree = networks.degree()
    edges, overall = (
        degree.sum(axis=1).to_numpy() / 2,
        summaries(degree, groups_of(adata.obs, None)),
    )
    section.facts |= {
        "genes": f"{len(networks.genes):,}",
        **({"cell types": str(adata.obs[types].nunique())} if types else {}),
        **({"slices": str(len(record["slices"]))} if len(record["slices"]) > 1 else {}),
        "edges a cell": f"{edges.mean():,.1f}",
        "threshold": f"{networks.threshold:.3g}",
    }
    markers = name_clusters(section, adata, types, key) if types else pd.DataFrame()
    groupby = request.groupby or (types if types and adata.obs[types].nunique() > 1 else None)
    is_one = report_differences(section, adata, key, groupby, overall["all"])
    if not edges.any():
        section.findings.append("No cell has an edge: no correlation exceeds the threshold.")

    if types:
        section.draw("The cell types.", pl.types, adata, key=key)
    _contamination(section, adata, key, record)
    cell = int(np.argsort(edges)[len(edges) * 3 // 4])
    section.draw("One cell's correlations.", pl.network_heatmap, adata, cell, key=key)
    if edges[cell]:
        section.draw("That cell's strongest edges.", pl.network_graph, adata, cell, key=key)
    section.tabulate(f"Markers of {types}", markers)
    hubs = ranking(overall, HUBS, settings)[["gene", "median", "mean", "variance"]]
    section.tabulate(
        "Hubs", hubs, "The genes with the most edges. jx.tl.hubs adds a shuffled control."
    )
    if not is_one:
        varying = ranking(summaries(degree, groups_of(adata.obs, types)), VARIABLE, settings)
        lists = varying.groupby("group", sort=False)["gene"].agg(list).reset_index(name="genes")
        note = "A ranking, and no test. jx.tl.variable_degree sets a shuffled control beside it."
        section.tabulate("Genes with the most variable degree", lists, note, folded=True)
        if request.gene_sets is not None and len(varying):
            _enrichment(section, adata, gene_sets=request.gene_sets, lists=varying)
    _provenance(section, record)
    return section


def _contamination(
    section: Section, adata: ad.AnnData, key: str, record: Mapping[str, Any]
) -> None:
    if (share := adata.obs.get(f"{key}_foreign_share")) is not None:
        section.findings.append(
            f"The fit puts {share.mean():.0%} of the average cell's molecules down to cells of "
            "other types, and the networks allow for them."
        )
        section.draw("Each cell's foreign share.", pl.foreign_share, adata, key=key)
    elif record["settings"]["method"] == "paper" or "adjust" not in record["settings"]:
        section.notes.append(
            "These networks do not allow for other cells' molecules or for trends of the means in "
            "space. Both make false edges. The default method of this release allows for them."
        )


def module_section(adata: ad.AnnData, key: str, request: Request) -> Section:
    """The modules, the cells that they describe, and how the fit went."""
    record, lists = open_record(adata, key, "sclm"), get.gene_lists(adata, key)
    facts = {
        "cells": f"{adata.n_obs:,}",
        "datasets": str(len(record["batches"])),
        "genes analysed": f"{get.modules(adata, key)['analysed'].sum():,}",
        "modules": str(len(lists)),
        "genes in a module": f"{sum(map(len, lists.values())):,}",
    }
    section = Section(_title("Modules", record, key), facts)
    if record["status"] != "converged":
        section.notes.append("The fit was still improving when it stopped. Raise max_rounds.")
    if lists:
        _modules(section, _sampled(adata, section), key, lists)
    else:
        section.findings.append(
            "No modules were found: no genes vary together by more than chance."
        )
    section.draw("How the size of the model was chosen.", pl.model_choice, adata, key=key)
    section.draw("The objective in each round of the fit.", pl.convergence, adata, key=key)
    if request.gene_sets is not None and lists:
        _enrichment(section, adata, gene_sets=request.gene_sets, key=key)
    _provenance(section, record)
    return section


def _modules(section: Section, adata: ad.AnnData, key: str, lists: dict[str, list[str]]) -> None:
    adata.obsm[f"{key}_scores"] = scores_of(adata, key)
    summary, types = get.module_summary(adata, key), _named_types(section, adata, key)
    n_datasets = len(adata.uns[key]["batches"])
    section.findings += [
        _module_sentence(name, row, n_datasets)
        for name, row in summary.head(MODULES_IN_FINDINGS).iterrows()
    ]
    if len(lists) > MODULES_IN_FINDINGS:
        section.findings.append(f"These are the first of {len(lists)} modules.")
    for name in list(lists)[:HUB_NETWORKS]:
        section.draw(f"The hubs of {name}.", pl.hub_network, adata, name, key=key)
    section.draw("Each module's genes in each dataset.", pl.module_heatmap, adata, key=key)
    section.draw("Each gene's latent position.", pl.latent, adata, key=key)
    for column in dict.fromkeys([batch_column(adata, key), types]):
        if column is not None:
            section.draw(f"Mean scores by {column}.", pl.score_means, adata, column, key=key)
    markers = pd.DataFrame()
    if len(lists) > 1:
        with section.optional("jx.tl.module_clusters"):
            if clustered_by(adata, key) != "modules" or f"{key}_umap" not in adata.obsm:
                tl.module_clusters(adata, key=key)
            markers = name_clusters(section, adata, f"{key}_cluster", key)
        section.draw("Cells clustered by their module scores.", pl.umap, adata, key=key)
        section.draw("The marker genes of those clusters.", pl.markers, adata, key=key)
    if "spatial" in adata.obsm:
        for name in list(adata.obsm[f"{key}_scores"])[:MODULES_TO_MAP]:
            section.draw(f"{name}: {text(lists[name][:5])}.", pl.module, adata, name, key=key)

    summary = summary.assign(hubs=[genes[:GENES_TO_NAME] for genes in lists.values()])
    summary = summary.rename(columns={"hubs": "first genes"}).reset_index()
    section.tabulate("Modules", summary.loc[:, ~summary.columns.str.startswith("support_")])
    section.tabulate("Markers of the clusters", markers)
    whole = pd.DataFrame({"module": list(lists), "genes": list(lists.values())})
    section.tabulate("All genes of each module", whole, folded=True)


def _module_sentence(name: Any, row: pd.Series, n_datasets: int) -> str:
    """From a row of ``jx.get.module_summary``, of which the paper's method has few columns."""
    if "coherence" not in row:
        return f"{name} has {row['genes']:,} genes, such as {row['hubs']}."
    shown = f", and is clear in {row['datasets']} of {n_datasets} datasets" * (n_datasets > 1)
    return (
        f"{name} ({row['hubs']}) has {row['genes']:,} genes with a mean correlation of "
        f"{row['coherence']:.2f}{shown}."
    )


def _named_types(section: Section, adata: ad.AnnData, key: str) -> str | None:
    """The column of cell types, if there is one, in which numbers have been given markers."""
    types = cell_types(adata, "cssn")
    if types and has_numbered(adata.obs[types]):
        name_clusters(section, adata, types, key)
    return types


def program_section(adata: ad.AnnData, key: str, request: Request) -> Section | None:
    """The programs' genes, usages and support in each dataset; None if the fit has no program."""
    record = open_record(adata, key, "sclm")
    if not len(record.get("programs", {}).get("name", [])):
        return None
    found = get.programs(adata, key)
    members, lists = found.members(), found.gene_lists()
    names, memberships = list(members), pd.Series(members).explode().value_counts()
    facts = {
        "programs": str(len(names)),
        "genes in a program": f"{len(memberships):,}",
        "genes in several": f"{(memberships > 1).sum():,}",
    }
    section = Section(_title("Programs", record, key), facts)
    adata = _sampled(adata, section)
    types = _named_types(section, adata, key)
    section.draw("Each program's usage, cell by cell.", pl.usages, adata, key=key)
    for first in range(0, min(len(names), PROGRAMS_TO_DRAW), PROGRAMS_IN_A_PICTURE):
        some = names[first : first + PROGRAMS_IN_A_PICTURE]
        section.draw(f"The largest loadings of {text(some)}.", pl.programs, adata, some, key=key)
    for column in dict.fromkeys([batch_column(adata, key), types]):
        if column is not None:
            caption = f"Mean usages by {column}."
            section.draw(caption, pl.score_means, adata, column, use="programs", key=key)
    if "spatial" in adata.obsm:
        for name in names[:MODULES_TO_MAP]:
            section.draw(f"{name}: {text(members[name][:5])}.", pl.module, adata, name, key=key)

    summary = {
        "program": names,
        "genes": [len(genes) for genes in members.values()],
        "rise": [lists.get(name, [])[:GENES_TO_NAME] for name in names],
        "fall": [lists.get(f"{name}_down", [])[:GENES_TO_NAME] for name in names],
    }
    note = "The members that rise and that fall with each program's usage, surest first."
    section.tabulate("Programs", pd.DataFrame(summary), note)
    if found.support.shape[1] > 1:
        support = found.support.round(2).reset_index(names="program", allow_duplicates=True)
        note = "How strongly each dataset shows a program: 1 is the average, and 0 not at all."
        section.tabulate("Support by dataset", support, note)
    whole = pd.DataFrame({"list": list(lists), "genes": list(lists.values())})
    section.tabulate("All genes of each program", whole, folded=True)
    if request.gene_sets is not None and lists:
        _enrichment(section, adata, gene_sets=request.gene_sets, key=key, use="programs")
    return section


def _sampled(adata: ad.AnnData, section: Section) -> ad.AnnData:
    """A copy, of a sample of a large dataset, that keeps what several plots need."""
    if adata.n_obs > MAX_CELLS:
        section.notes.append(f"What follows is from a random {MAX_CELLS:,} of the cells.")
    return adata[np.sort(some_cells(adata, MAX_CELLS))].to_memory(copy=True)


def _enrichment(section: Section, adata: ad.AnnData, **options: Any) -> None:
    with section.optional("jx.tl.enrich"):
        table = tl.enrich(adata, **options)
        section.draw("Gene sets, among the analysed genes.", pl.enrichment, table)
        best = table[table["q"] < ALPHA].groupby("group", sort=False).head(TERMS_TO_NAME)
        surest = best.sort_values("q").drop_duplicates("group").head(TERMS_IN_FINDINGS)
        if "lists" not in options:  # those are an untested ranking, and so is what they enrich
            section.findings += [
                f"{row.group} is enriched for {term_name(row.term)} (q = {row.q:.1g})."
                for row in surest.itertuples()
            ]
        note = f"Up to {TERMS_TO_NAME} terms of each list, with q < {ALPHA}."
        section.tabulate("Enriched terms", best.drop(columns=["background", "p"]), note)


def _title(subject: str, record: Mapping[str, Any], key: str) -> str:
    named = "" if key == record["kind"] else f", stored as {key}"
    return f"{subject} ({record['settings']['method']} method{named})"


def _provenance(section: Section, record: Mapping[str, Any]) -> None:
    section.record("Settings", record["settings"])
    section.record("Versions", record["versions"])
