"""The search for an AnnData's counts: in X, a layer or ``.raw``, as they are or transformed."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import anndata as ad
import numpy as np

from jcoexp._adata.contents import (
    Contents,
    depth_spread,
    judge,
    mostly_whole,
    sample_cells,
    sample_of,
)
from jcoexp._adata.matrices import RAW, X, find_matrix, raw_genes
from jcoexp._adata.recovery import Transform, find_transform

COUNTS_NAME = re.compile(
    r"(?!.*(splic|norm|log|sct|adt|protein|atac|ambient|background))"
    r"(\w+[ ._-])?(raw|umis?|counts?)([ ._-]?(raw|umis?|counts?|rna|x))?",
    re.IGNORECASE,
)
MIN_RANK_CORRELATION = 0.95


class CountsLocation(NamedTuple):
    """A matrix of an AnnData, what it holds, and how to turn that into counts if it can be."""

    layer: str
    contents: Contents
    transform: Transform | None = None

    @property
    def counts(self) -> bool:
        return self.contents.flaw is None


def find_source(adata: ad.AnnData, layer: str | None, *, search: bool) -> CountsLocation:
    """Where the counts are, or else the named matrix or X. Without ``search``, that as it is."""
    cells = sample_cells(*adata.shape)
    named = layer or X
    others = list(_others(adata)) if search and layer is None else []
    if adata.X is None and layer is None and others and _named_as_counts(others[0]):
        named = others.pop(0)
    own = sample_of(find_matrix(adata, named), cells)
    first = _source(adata, named, own, recover=search)
    if not others or (first.counts and mostly_whole(own) and depth_spread(own) > 0.35):
        return first

    found = []
    for name in others:
        sample = sample_of(find_matrix(adata, name), cells)
        if first.counts and first.transform is None:
            # Counts in X stand, unless they are these at a common depth.
            wanted = _named_as_counts(name) and depth_spread(sample) > 2 * depth_spread(own) + 0.05
            if not (wanted and mostly_whole(sample) and sample.shape == own.shape):
                continue
        if _named_as_counts(name) or _derived(own, sample):
            found.append(_source(adata, name, sample, recover=True))
            if found[-1].counts and found[-1].transform is None:
                return found[-1]
    return next((each for each in [first, *found] if each.counts), first)


def _source(adata: ad.AnnData, layer: str, sample: np.ndarray, *, recover: bool) -> CountsLocation:
    if recover and not mostly_whole(sample) and (transform := find_transform(sample[::4])):
        counts = transform.counts(sample)[:, transform.counted]
        return CountsLocation(layer, judge(counts), transform)
    return CountsLocation(layer, judge(sample, layer == X and "log1p" in adata.uns))


def _named_as_counts(layer: str) -> bool:
    return COUNTS_NAME.fullmatch(layer) is not None


def _others(adata: ad.AnnData) -> Iterator[str]:
    """The numeric layers and ``.raw``: those named as counts first, and shorter names first."""
    layers = [k for k in adata.layers if k not in {None, X} and adata.layers[k].dtype.kind in "uif"]
    yield from sorted(filter(_named_as_counts, layers), key=lambda name: (len(name), name))
    if RAW not in layers and adata.raw is not None and raw_genes(adata) is not None:
        yield RAW
    yield from (name for name in layers if not _named_as_counts(name))


def _derived(values: np.ndarray, source: np.ndarray) -> bool:
    """Whether ``values`` rank each gene's cells as ``source`` does, with or without its depth."""
    from scipy.stats import rankdata  # slow to load

    def unit_ranks(block: np.ndarray) -> np.ndarray:
        ranks = rankdata(block, axis=0) - (len(block) + 1) / 2
        return ranks / (np.linalg.norm(ranks, axis=0) + 1e-12)

    genes = np.flatnonzero((np.ptp(values, axis=0) > 0) & (np.ptp(source, axis=0) > 0))
    genes = genes[:: len(genes) // 200 + 1]
    if source.min() < 0 or not len(genes):
        return False
    depth, part = source.sum(axis=1, keepdims=True) + 1e-9, source[:, genes]
    expected = depth * part.sum(axis=0, keepdims=True) / depth.sum()
    ranks = unit_ranks(values[:, genes])
    return any(
        np.median((ranks * unit_ranks(form)).sum(axis=0)) > MIN_RANK_CORRELATION
        for form in (part, part / depth, (part - expected) / np.sqrt(expected))
    )
