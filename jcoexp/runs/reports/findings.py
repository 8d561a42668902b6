"""The tests that a report makes of the networks, and its sentences about what they find."""

from itertools import chain
from typing import Any, NamedTuple

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp import get, pl, tl
from jcoexp._adata.record import is_record
from jcoexp.pl.tissue import cell_types
from jcoexp.runs.reports.parts import Section, text
from jcoexp.tl.downstream.enrichment import ALPHA
from jcoexp.tl.inputs import some_cells
from jcoexp.tl.networks.degrees import groups_of

MAX_CELLS, MAX_GENES, MAX_MODULES, MAX_MODULE_GENES = 10_000, 200, 20, 20
"""What is tested of large data, which bounds the time that a page takes."""
CELLS_TO_SEARCH = 400
ALIKE = 0.1
"""If no pair's correlation has a wider range than this, the cells' networks count as one."""
N_DIRECTIONS = 3
N_SENTENCES, N_MAPS, N_ROWS, GENES_TO_NAME = 3, 2, 20, 4


class CorrelationRange(NamedTuple):
    """The correlation of one pair in the cells where it is low, and in those where it is high."""

    pair: tuple[str, str]
    low: float
    high: float

    def __str__(self) -> str:
        return f"{' – '.join(self.pair)}, from {self.low:.3f} to {self.high:.3f}"

    @property
    def is_narrow(self) -> bool:
        return self.high - self.low < ALIKE


def report_differences(
    section: Section, adata: ad.AnnData, key: str, groupby: str | None, degrees: pd.DataFrame
) -> bool:
    """Add what differs between the cells' networks. Returns whether they are essentially one.

    ``degrees`` has each ``gene``'s ``mean`` degree, by which a few of many genes are chosen.
    """
    hubs = None
    if adata.n_obs > MAX_CELLS:
        adata = adata[np.sort(some_cells(adata, MAX_CELLS))].copy()
        section.notes.append(f"The tests here take a random {MAX_CELLS:,} of the cells.")
    if len(degrees) > MAX_GENES:
        hubs = degrees.nlargest(MAX_GENES, "mean")["gene"].tolist()
        section.notes.append(
            f"The tests here take the {MAX_GENES} largest hubs, and up to {MAX_MODULE_GENES} genes "
            f"of {MAX_MODULES} modules. jx.tl.rewiring and jx.tl.variable_edges take all genes."
        )
    kinds = _module_options(adata, hubs).items() if groupby else ()
    tests = [
        _rewired_modules(section, adata, kind, key=key, groupby=groupby, **options)
        for kind, options in kinds
    ]
    tests.append(pairs := _variable_pairs(section, adata, key, hubs))
    widest = _widest_range(adata, key, hubs)
    if sentence := _verdict(widest, tests):
        section.findings.insert(len(section.findings) if any(tests) else 0, sentence)
    if not (pairs or widest.is_narrow):
        caption = "The pair whose estimate varies most. No test of pairs confirms it."
        section.draw(caption, pl.edge, adata, *widest.pair, key=key)
    return widest.is_narrow


def _widest_range(adata: ad.AnnData, key: str, hubs: list[str] | None) -> CorrelationRange:
    """The pair whose correlation differs most among the cells.

    A range is from the first decile to the last, or a few outliers would choose the pair. It is
    widened to each type's median, so that a rare type counts. Types are sampled equally.
    """
    networks = get.networks(adata, key)
    genes = networks.genes if hubs is None else pd.Index(hubs)
    groups, shuffled = groups_of(adata.obs, cell_types(adata, key)), some_cells(adata, adata.n_obs)
    turn = pd.Series(shuffled).groupby(groups.codes[shuffled]).cumcount().to_numpy()
    cells = shuffled[np.argsort(turn, kind="stable")[:CELLS_TO_SEARCH]]
    first, second = np.triu_indices(len(genes), 1)
    values, codes = networks.correlation(cells, genes)[:, first, second], groups.codes[cells]
    medians = [np.median(values[codes == code], axis=0) for code in np.unique(codes)]
    marks = np.vstack([np.quantile(values, [0.1, 0.9], axis=0), medians])
    widest = np.ptp(marks, axis=0).argmax()
    pair = genes[first[widest]], genes[second[widest]]
    return CorrelationRange(pair, marks[:, widest].min(), marks[:, widest].max())


def _module_options(adata: ad.AnnData, hubs: list[str] | None) -> dict[str, dict[str, Any]]:
    """The options of ``jx.tl.rewiring`` for each kind of module that there is."""
    lists = get.gene_lists(adata) if is_record(adata.uns.get("sclm"), "sclm") else {}
    modules: dict[str, Any] = {"modules": lists}
    directions: dict[str, Any] = {"n_directions": N_DIRECTIONS}
    if hubs is not None:
        lists = {name: lists[name][:MAX_MODULE_GENES] for name in list(lists)[:MAX_MODULES]}
        modules = {"modules": lists, "genes": list(dict.fromkeys(chain(hubs, *lists.values())))}
        directions["genes"] = hubs
    return ({"scLM's modules": modules} if lists else {}) | {"directions of change": directions}


def _rewired_modules(section: Section, adata: ad.AnnData, kind: str, **options: Any) -> bool | None:
    """Test modules between groups. Returns whether any differs, or None if no test was made."""
    with section.optional("jx.tl.rewiring"):
        table = tl.rewiring(adata, **options)
        if (note := table.attrs["note"]) and note not in section.notes:
            section.notes.append(note)
        if not (n_tests := table["q"].count()):
            return None
        passing, members = table[table["q"] < ALPHA], table.attrs["modules"]
        firsts = passing.drop_duplicates("module")
        section.findings += [_sentence(row, members) for row in firsts[:N_SENTENCES].itertuples()]
        section.findings.append(
            f"{len(passing) or 'None'} of {n_tests:,} tests of {kind} between groups of "
            f"{options['groupby']} found rewiring at q < {ALPHA}."
        )
        section.draw(f"Tests of {kind}: effects with 95% intervals.", pl.rewiring, table)
        for name in firsts["module"].head(N_MAPS):
            caption = f"Where {name} is rewired."
            section.draw(caption, pl.rewired_module, adata, name, table=table, key=options["key"])
        shown = passing.assign(genes=[members[name][:GENES_TO_NAME] for name in passing["module"]])
        section.tabulate(f"Rewiring of {kind}", shown.drop(columns="p"), f"Those with q < {ALPHA}.")
        return bool(len(passing))
    return None


def _variable_pairs(
    section: Section, adata: ad.AnnData, key: str, hubs: list[str] | None
) -> bool | None:
    """Test single pairs. Returns whether any varies, or None if no test was made."""
    chosen: dict[str, Any] = {} if hubs is None else {"genes": hubs}
    with section.optional("jx.tl.variable_edges"):
        table = tl.variable_edges(adata, key=key, **chosen)
        passing = table[table["q"] < ALPHA]
        sentence = (
            f"{len(passing) or 'None'} of {len(table):,} pairs of genes changed in correlation "
            f"across types, niches or space, at q < {ALPHA}."
        )
        if len(passing):
            first, second, q = passing.iloc[0][["gene_a", "gene_b", "q"]]
            sentence += f" The surest is {first} – {second} (q = {q:.1g})."
            caption = f"The pair that changes most surely (q = {q:.1g})."
            section.draw(caption, pl.edge, adata, first, second, key=key)
        section.findings.append(sentence)
        note = f"Up to {N_ROWS} with q < {ALPHA}. An effect is the sd of the correlation."
        section.tabulate("Pairs that change", passing.head(N_ROWS).drop(columns="p"), note)
        return bool(len(passing))
    return None


def _verdict(widest: CorrelationRange, tests: list[bool | None]) -> str | None:
    """What the networks amount to, unless a test has found something and they show it."""
    if widest.is_narrow:
        return (
            "There is essentially one network: the fit gives all cells much the same "
            f"correlations. The pair that varies most is {widest}."
        )
    if any(tests):
        return None
    if all(test is None for test in tests):
        return f"The cells' networks differ, most in {widest}, but no test could be made of that."
    return (
        "No test tells the cells' networks apart, so read them as one network. The estimates "
        f"differ most in {widest}."
    )


def _sentence(row: Any, members: dict[str, list[str]]) -> str:
    agreeing = ""
    if row.n_samples > 1 and not np.isnan(row.agreement):
        agreeing = f", and {row.agreement * row.n_samples:.0f} of {row.n_samples} samples agree"
    return (
        f"{row.module} ({text(members[row.module][:GENES_TO_NAME])}) is wired "
        f"{'more' if row.effect > 0 else 'less'} tightly in {row.group} than in {row.reference}: "
        f"its mean correlation is {row.correlation:.2f} against {row.reference_correlation:.2f} "
        f"(q = {row.q:.1g}, with {row.replicates} as replicates){agreeing}."
    )
