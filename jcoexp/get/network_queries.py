"""``jx.get.networks``: queries by name on the networks of all cells."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from jcoexp import pairs
from jcoexp.cssn import vote
from jcoexp.devices import Backend, require_memory
from jcoexp.errors import InputError, listing
from jcoexp.io.columns import Labels, as_coordinates, labels, positions, require_unique_genes
from jcoexp.io.progress import backend_for
from jcoexp.io.stored_networks import StoredNetworks, load_networks
from jcoexp.options import CssnOptions, DeviceOptions, takes

INSTEAD = "Pass fewer cells or genes, or use degree(), edge() or edge_frequency()."


class Networks:
    """The gene networks of all cells, kept factored. Each query builds only what it returns.

    ``cells`` and ``genes`` take names, positions, masks or slices, and None is all. Positions
    refer to the attributes `cells` and `genes`.
    """

    def __init__(
        self, stored: StoredNetworks, obs: pd.DataFrame, threshold: float, backend: Backend
    ) -> None:
        self._stored, self._obs, self._backend = stored, obs, backend
        self.cells: pd.Index = obs.index
        self.genes: pd.Index = stored.genes.index
        self.threshold = threshold

    def __repr__(self) -> str:
        shape = f"{len(self.cells):,} cells × {len(self.genes):,} genes"
        return f"Networks({shape}, threshold {self.threshold:.3g})"

    def correlation(self, cells: Any = None, genes: Any = None) -> np.ndarray:
        """Cells × genes × genes posterior correlations."""
        rows, columns = self._cells(cells), self._genes(genes)
        _require_squares("Correlations", len(rows), len(columns), self._backend.dtype.itemsize)
        values = pairs.scores(self.sweep(columns), rows)
        np.einsum("cgg->cg", values)[:] = 1
        return np.clip(values, -1, 1, out=values)

    def adjacency(self, cells: Any = None, genes: Any = None) -> np.ndarray:
        """Cells × genes × genes edges, False on the diagonal."""
        rows, columns = self._cells(cells), self._genes(genes)
        _require_squares("Edges", len(rows), len(columns), 1)
        return pairs.adjacency(self.sweep(columns), rows, self.threshold)

    def degree(self, cells: Any = None, genes: Any = None) -> pd.DataFrame:
        """Cells × genes: each gene's number of edges in the cell's whole network."""
        rows, columns = self._cells(cells), self._genes(genes)
        subject = f"Degrees of {len(rows):,} cells × {len(columns):,} genes"
        require_memory(2 * len(rows) * len(columns), subject, "Pass fewer cells or genes.")
        kept = None if genes is None else columns
        values = pairs.degree(self.sweep(), rows, self.threshold, kept)
        return pd.DataFrame(values, self.cells[rows], self.genes[columns], copy=False)

    def edge(self, first: Any, second: Any, cells: Any = None) -> pd.Series:
        """One pair's correlation in each cell."""
        pair = np.concatenate([self._genes(first), self._genes(second)])
        if len(pair) != 2:
            raise InputError(f"An edge joins two genes, and {len(pair)} were given.")
        values = self.correlation(cells, pair)[:, 0, 1]
        return pd.Series(values, self.cells[self._cells(cells)], name="-".join(self.genes[pair]))

    def edge_frequency(
        self, groupby: str | None = None, cells: Any = None, genes: Any = None
    ) -> pd.DataFrame:
        """Pairs × groups: the share of each group's cells that have each edge.

        ``groupby`` is a column of ``obs``. Without it there is one group, ``all``.
        """
        rows, columns = self._cells(cells), self._genes(genes)
        groups = Labels(np.zeros(len(rows), int), ["all"])
        if groupby is not None:
            groups = labels(self._obs.iloc[rows], groupby, "groupby")
        _require_squares("Edge frequencies", len(groups.names) + 4, len(columns), 4)
        shape = len(groups.names), len(self.cells)
        members = sparse.csr_array((np.ones(len(rows)), (groups.codes, rows)), shape)
        sizes = np.maximum(members.sum(axis=1), 1)

        first, second = np.triu_indices(len(columns), 1)
        shares = np.empty((len(groups.names), len(first)))
        for span, counts in pairs.edge_counts(self.sweep(columns), members, self.threshold):
            shares[span] = counts[:, first, second] / sizes[span, None]
        index = pd.MultiIndex(
            [self.genes, self.genes], [columns[first], columns[second]], names=["gene_a", "gene_b"]
        )
        return pd.DataFrame(shares.T, index, pd.Index(groups.names, name=groupby), copy=False)

    def predict(self, coordinates: Any, sample: Any = None, genes: Any = None) -> np.ndarray:
        """Places × genes × genes: the edges that at least half of the cells around a place have.

        A place with no cell in its neighbourhood has no edges. ``sample`` names the slice, where
        there are several.
        """
        neighbourhoods, number = self._stored.neighbourhoods, self._slice(sample)
        places, columns = as_coordinates(coordinates, None, "coordinates"), self._genes(genes)
        if places.shape[1] != (n_axes := neighbourhoods.coordinates.shape[1]):
            raise InputError(f"The places have {places.shape[1]} coordinates; the cells, {n_axes}.")
        if not self._stored.complete[number]:
            raise InputError(
                "Cells of this slice were removed or repeated since the fit, which changes the "
                "vote. Predict from the whole AnnData, or recompute with jx.tl.cssn."
            )
        _require_squares("Predictions", len(places), len(columns), 1)
        return vote(self.sweep(columns), neighbourhoods, places, self.threshold, number)

    def sweep(self, genes: Any = None) -> pairs.Sweep:
        """The sweep over some genes, to run a reducer of your own."""
        fitted = self._stored.genes.to_numpy()
        fitted = fitted if genes is None else fitted[self._genes(genes)]
        return pairs.Sweep(self._stored.networks, fitted, self._backend)

    def _cells(self, selection: Any) -> np.ndarray:
        return positions(selection, self.cells, "cells")

    def _genes(self, selection: Any) -> np.ndarray:
        columns = positions(selection, self.genes, "analysed genes")
        if not len(columns):
            raise InputError("genes= selects no gene.")
        return columns

    def _slice(self, sample: Any) -> int:
        names = list(self._stored.record["slices"])
        if sample is None and len(names) == 1:
            return 0
        if str(sample) not in names:
            raise InputError(f"sample={sample!r} is no slice. Pass one of {listing(names, 20)}.")
        return names.index(str(sample))


@takes(DeviceOptions)
def networks(
    adata: ad.AnnData, key: str = "cssn", *, threshold: float | None = None, **options: Any
) -> Networks:
    """The networks that ``jx.tl.cssn`` stored, for the cells and genes that ``adata`` has now.

    ``threshold`` replaces the stored one, with no new fit. The precision is by default that of
    the fit; the device is this machine's.
    """
    require_unique_genes(adata)
    stored = load_networks(adata, key)
    if CssnOptions.parse({"threshold": threshold}).threshold is None:
        threshold = stored.record["threshold"]
    settings = DeviceOptions.parse({"precision": stored.record["settings"]["precision"]} | options)
    return Networks(stored, adata.obs.copy(), float(threshold or 0), backend_for(settings))


def _require_squares(what: str, count: int, n_genes: int, itemsize: int) -> None:
    shape = f"{count:,} × {n_genes:,} × {n_genes:,}"
    require_memory(count * n_genes**2 * itemsize, f"{what} of shape {shape}", INSTEAD)
