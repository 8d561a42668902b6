"""Over-representation of gene sets in modules and other lists of genes."""

import logging
from collections.abc import Iterable, Mapping
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from jcoexp import get, io
from jcoexp._adata.columns import require_key
from jcoexp._adata.record import is_record
from jcoexp.errors import InputError, listing
from jcoexp.options import takes
from jcoexp.options.analyses import EnrichOptions
from jcoexp.tl.inputs import NOUNS, lists_of, named_lists
from jcoexp.tl.networks import degrees
from jcoexp.tl.significance import fdr_bh

log = logging.getLogger("jcoexp")

ALPHA = 0.05
"""The q below which a term is called enriched."""
RANKINGS = {"variable_degree": degrees.variable_degree, "hubs": degrees.hubs}
ORIGIN = {"key", "background"}
Lists = Mapping[str, list[str]]


@takes(EnrichOptions)
def enrich(adata: ad.AnnData, **options: Any) -> pd.DataFrame:
    """Test each list of genes for over-representation of each gene set.

    Of N background genes, a set holds K and a list n, and they share k. The p-value is the
    hypergeometric tail P(X ≥ k). Benjamini and Hochberg's adjustment is made for each list, over
    all sets of the allowed sizes, those that it does not touch included.

    Parameters
    ----------
    adata
        Holds the modules, programs or networks from which the lists and the background come.
    **options
        The fields of `jcoexp.options.analyses.EnrichOptions`. ``gene_sets`` and ``lists`` may be
        mappings from names to genes, and ``lists`` a table with the columns ``group`` and
        ``gene``, such as `variable_degree` and `cluster_markers` return.

    Returns
    -------
    A row for each list and set, the least q first: ``group``, ``term``,
    ``overlap`` (k), ``list_size`` (n), ``set_size`` (K), ``background`` (N), ``fold`` (k N / n K),
    ``p``, ``q``, and the shared ``genes``.

    Examples
    --------
    >>> import jcoexp as jx
    >>> adata = jx.simulate.abundance_cohort(n_genes=30)
    >>> first = [f"gene{i}" for i in range(1, 7)]
    >>> table = jx.tl.enrich(adata, gene_sets={"first": first}, lists=first[:4])
    >>> table[["term", "overlap", "fold"]].values.tolist()
    [['first', 4, 5.0]]
    """
    origin = getattr(options.get("lists"), "attrs", {})  # a table knows what it was ranked from
    settings = EnrichOptions.parse({k: origin[k] for k in origin.keys() & ORIGIN} | options)
    if settings.use == "programs":
        if settings.list_file or not _is_among(settings.lists, [None, "programs"]):
            raise InputError("use='programs' chooses the lists. Leave out lists and list_file.")
        settings = settings.model_copy(update={"lists": "programs"})
    key = settings.key or _result_key(adata, settings.list_file or settings.lists)
    source = settings.gene_sets
    sets = io.read_gmt(source, described=True) if isinstance(source, Path) else source
    lists = _lists(adata, key, settings)
    genes = adata.var_names if settings.background == "measured" else _analysed(adata, key)
    _report_outside(lists, genes)

    name = _names(adata, genes, settings)
    lists = {group: [name[g] for g in each if g in name] for group, each in lists.items()}
    if settings.ignore_case:
        sets = {term: [gene.upper() for gene in each] for term, each in sets.items()}
    background, annotated = pd.Index(name.values()).unique(), _union(sets)
    _require_same_names(background, annotated, adata.var)
    if settings.background == "annotated":
        background = background.union(annotated, sort=False)
    table = _test(lists, sets, background, settings.min_size, settings.max_size)
    if len(table):
        tested = f"{table['term'].nunique():,} terms among {len(background):,} background genes"
        log.info(f"Tested {tested}; {(table['q'] < ALPHA).sum():,} rows have q < {ALPHA}.")
    return table[table["q"] <= settings.max_q].reset_index(drop=True)


def _test(lists: Lists, sets: Lists, background: pd.Index, least: int, most: int) -> pd.DataFrame:
    from scipy import stats

    in_set, in_list = _membership(sets, background), _membership(lists, background)
    set_size, list_size = in_set.sum(axis=1), in_list.sum(axis=1)
    tested = np.flatnonzero((set_size >= least) & (set_size <= most))
    if not len(tested):
        raise InputError(
            f"No gene set has from {least} to {most} of the {len(background):,} background genes; "
            f"the largest has {set_size.max()}. Change min_size or max_size, or use other sets."
        )
    overlap = (in_list @ in_set[tested].T).toarray()
    row, column = np.indices(overlap.shape).reshape(2, -1)
    counts = np.column_stack([overlap.ravel(), set_size[tested][column], list_size[row]])
    distinct, which = np.unique(counts, axis=0, return_inverse=True)  # far fewer tails to sum
    k, size, n = distinct.T
    p = stats.hypergeom.sf(k - 1, len(background), size, n)[which.ravel()].clip(0, 1)
    q = np.ravel([fdr_bh(own) for own in p.reshape(overlap.shape)])

    table = pd.DataFrame(
        {
            "group": np.array(list(lists), object)[row],
            "term": np.array(list(sets), object)[tested][column],
            "overlap": counts[:, 0],
            "list_size": counts[:, 2],
            "set_size": counts[:, 1],
            "background": len(background),
            "fold": counts[:, 0] * len(background) / np.maximum(counts[:, 1] * counts[:, 2], 1),
            "p": p,
            "q": q,
            "genes": _shared(in_list, in_set[tested], background),
        }
    )
    return table.iloc[np.lexsort((p, q))]


def _shared(in_list: sparse.csr_array, in_set: sparse.csr_array, genes: pd.Index) -> list[str]:
    """The genes of each list in each set, as text."""
    names, texts = genes.to_numpy(object), []
    for number in range(in_list.shape[0]):
        own = in_list[[number]].indices
        both = in_set[:, own]
        members = names[own[both.indices]].tolist()
        texts += [", ".join(members[start:stop]) for start, stop in pairwise(both.indptr.tolist())]
    return texts


def _membership(lists: Lists, genes: pd.Index) -> sparse.csr_array:
    """Lists × genes, 1 where a list holds a gene however often."""
    rows = np.repeat(np.arange(len(lists)), [len(each) for each in lists.values()])
    columns = genes.get_indexer(list(chain.from_iterable(lists.values())))
    entries = np.ones((columns >= 0).sum(), bool), (rows[columns >= 0], columns[columns >= 0])
    return sparse.csr_array(entries, (len(lists), len(genes))).astype(np.int64)


def _union(sets: Lists) -> pd.Index:
    return pd.Index(dict.fromkeys(chain.from_iterable(sets.values())), dtype=object)


def _is_among(lists: Any, names: Iterable[str | None]) -> bool:
    """Lists may be a table, which cannot be compared with a name."""
    return isinstance(lists, str | None) and lists in names


def _result_key(adata: ad.AnnData, lists: Any) -> str | None:
    """The result that the lists belong to. Lists of the user's own need none."""
    named = lists if isinstance(lists, str) else None
    if named in RANKINGS:
        return "cssn"
    present = [kind for kind in ("sclm", "cssn") if is_record(adata.uns.get(kind), kind)]
    if named in NOUNS or (lists is None and not present):
        return "sclm"
    return present[0] if present else None


def _lists(adata: ad.AnnData, key: Any, settings: EnrichOptions) -> dict[str, list[str]]:
    lists = settings.lists
    if lists is None and settings.list_file is None:
        lists = "variable_degree" if is_record(adata.uns.get(key), "cssn") else "modules"
    if _is_among(lists, RANKINGS):
        ranking = {"groupby": settings.groupby, "n_genes": settings.n_genes, "key": key}
        return named_lists(RANKINGS[lists](adata, control="none", **ranking))
    if unused := settings.model_fields_set & {"groupby", "n_genes"}:
        raise InputError(f"{min(unused)}= is for lists=variable_degree or hubs. Leave it out.")
    if _is_among(lists, NOUNS):
        return lists_of(adata, key, lists)
    return named_lists(lists, settings.list_file)


def _analysed(adata: ad.AnnData, key: str | None) -> pd.Index:
    if key is None:
        return adata.var_names
    if is_record(adata.uns.get(key), "cssn"):
        return get.networks(adata, key).genes
    return adata.var_names[get.modules(adata, key)["analysed"].to_numpy()]


def _report_outside(lists: Lists, genes: pd.Index) -> None:
    """A listed gene that is not in the background cannot be counted."""
    listed = _union(lists)
    outside = listed[~listed.isin(genes)]
    problem = f"{len(outside):,} of the {len(listed):,} listed genes are not in the background"
    if 2 * len(outside) > len(listed):
        raise InputError(
            f"{problem}: {listing(outside)}. It has {listing(genes, 3)}. Write the names as "
            "the data does, or pass background='measured' if they were not analysed."
        )
    if len(outside):
        log.warning(f"{problem}, and are left out: {listing(outside)}.")
    if listed.empty:
        log.warning("There is no module or list of genes to test.")


def _names(adata: ad.AnnData, genes: pd.Index, settings: EnrichOptions) -> dict[str, str]:
    """The name by which each gene is looked for in the sets."""
    names = dict(zip(genes, genes, strict=True))
    if settings.gene_symbols is not None:
        require_key(adata.var, settings.gene_symbols, "gene_symbols", "adata.var")
        symbols = adata.var[settings.gene_symbols].dropna().to_dict()
        names = {gene: str(symbols.get(gene, gene)) for gene in genes}
    return {gene: name.upper() for gene, name in names.items()} if settings.ignore_case else names


def _require_same_names(genes: pd.Index, annotated: pd.Index, var: pd.DataFrame) -> None:
    """Tell names of another species or kind from an honest absence of enrichment."""
    if annotated.empty:
        raise InputError("gene_sets holds no genes.")
    found = int(genes.isin(annotated).sum())
    spelling = {gene.upper(): gene for gene in annotated}
    recased = [gene for gene in genes[~genes.isin(annotated)] if gene.upper() in spelling]
    if len(recased) > found:
        raise InputError(
            f"The gene sets seem to be of another species: they write {spelling[recased[0].upper()]!r} "
            f"where the data has {recased[0]!r}, and {len(recased):,} genes differ by letter case "
            f"alone while {found:,} match. Use sets for the data's species, or pass ignore_case=True."
        )
    better = [column for column in var if var[column].isin(annotated).sum() > 2 * found]
    if better or not found:
        remedy = f"Pass gene_symbols={better[0]!r}." if better else "Use sets of the same kind."
        raise InputError(
            f"{found:,} of the {len(genes):,} genes are in a gene set. The data has "
            f"{listing(genes[:3])} and the sets {listing(annotated[:3])}, which seem to be another "
            f"species or kind of name. {remedy}"
        )
