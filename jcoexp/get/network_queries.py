"""``jx.get.networks``: queries by name on the networks of all cells."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse, special

from jcoexp import pairs
from jcoexp._adata.columns import Labels, as_coordinates, labels, positions, require_unique_genes
from jcoexp._adata.stored_networks import StoredNetworks, load_networks
from jcoexp.cssn import predict
from jcoexp.devices import Backend, require_memory
from jcoexp.errors import InputError, listing
from jcoexp.options import CssnOptions, DeviceOptions, takes
from jcoexp.progress import backend_for

INSTEAD = "Pass fewer cells or genes, or use degree(), edge() or edge_frequency()."


class Networks:
    """The gene networks of all cells, from any source of scores. Each query builds only what it returns.

    ``cells`` and ``genes`` take names, positions, masks or slices, and None is all. Positions
    refer to the attributes `cells` and `genes`.
    """

    def __init__(
        self,
        source: pairs.Source,
        genes: pd.Series,
        obs: pd.DataFrame,
        threshold: float,
        backend: Backend,
    ) -> None:
        """``genes`` holds each gene's position in the ``source``, by name."""
        self._source, self._positions = source, genes.to_numpy()
        self._obs, self._backend = obs, backend
        self.cells: pd.Index = obs.index
        self.genes: pd.Index = genes.index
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
        if genes is None:
            values = pairs.degree(self.sweep(), rows, self.threshold)
        else:  # with these genes first, the pairs among the others need no visit
            first, places = np.unique(columns, return_inverse=True)
            order = np.append(self._positions[first], np.delete(self._positions, first))
            sweep = pairs.Sweep(self._source, order, self._backend, len(first))
            values = pairs.degree(sweep, rows, self.threshold, places)
        return pd.DataFrame(values, self.cells[rows], self.genes[columns], copy=False)

    def edge(self, first: Any, second: Any, cells: Any = None) -> pd.Series:
        """One pair's correlation in each cell."""
        pair = self._pair(first, second)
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

    def edge_interval(
        self, first: Any, second: Any, cells: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """One pair's ``correlation`` in each cell, with a credible interval from ``lower`` to ``upper``.

        The interval is normal after Fisher's transform. It covers the spread of the inverse-Wishart
        posterior, and the error with which the prior's mean was estimated.
        """
        networks = self._fit("edge_interval").networks
        if not 0 < level < 1:
            raise InputError(f"level={level!r} must be between 0 and 1, such as 0.95.")
        middle, genes = self.edge(first, second, cells), self._positions[self._pair(first, second)]
        pair = pairs.pair_index(genes[:1], genes[1:], networks.shape[1])
        error = np.sqrt(networks.uncertainty(self._cells(cells), pair, middle.to_numpy()))
        reach = np.tanh(np.minimum(special.ndtri((1 + level) / 2) * error, 10))
        # tanh(atanh r ± w), written so that it is finite at r = ±1.
        lower, upper = ((middle + each) / (1 + middle * each) for each in (-reach, reach))
        return pd.DataFrame({"correlation": middle, "lower": lower, "upper": upper})

    def predict(self, coordinates: Any, sample: Any = None, genes: Any = None) -> np.ndarray:
        """Places × genes × genes: the edges that at least half of the cells around a place have.

        A place with no cell in its neighbourhood has no edges. ``sample`` names the slice, where
        there are several.
        """
        return self._predict(coordinates, sample, genes, self.threshold)

    def predict_correlation(
        self, coordinates: Any, sample: Any = None, genes: Any = None
    ) -> np.ndarray:
        """Places × genes × genes: the mean correlation of the cells around a place; NaN if none."""
        return self._predict(coordinates, sample, genes, None)

    def sweep(self, genes: Any = None) -> pairs.Sweep:
        """The sweep over some genes, to run a reducer of your own."""
        return pairs.Sweep(self._source, self._positions[self._genes(genes)], self._backend)

    def _fit(self, query: str) -> StoredNetworks:
        raise InputError(
            f"{query} needs the posterior and the neighbourhoods of jx.tl.cssn, and these networks "
            "are only scores. Use correlation(), edge() or edge_frequency() on the cells you mean."
        )

    def _predict(
        self, coordinates: Any, sample: Any, genes: Any, threshold: float | None
    ) -> np.ndarray:
        stored = self._fit("A prediction")
        neighbourhoods, number = (
            stored.neighbourhoods,
            _slice(list(stored.record["slices"]), sample),
        )
        places, columns = as_coordinates(coordinates, None, "coordinates"), self._genes(genes)
        if places.shape[1] != (n_axes := neighbourhoods.coordinates.shape[1]):
            raise InputError(f"The places have {places.shape[1]} coordinates; the cells, {n_axes}.")
        if not stored.complete[number]:
            raise InputError(
                "Cells of this slice were removed or repeated since the fit, which changes the "
                "vote. Predict from the whole AnnData, or recompute with jx.tl.cssn."
            )
        itemsize = self._backend.dtype.itemsize if threshold is None else 1
        _require_squares("Predictions", len(places), len(columns), itemsize)
        return predict(self.sweep(columns), neighbourhoods, places, threshold, number)

    def _pair(self, first: Any, second: Any) -> np.ndarray:
        pair = np.concatenate([self._genes(first), self._genes(second)])
        if len(pair) != 2:
            raise InputError(f"An edge joins two genes, and {len(pair)} were given.")
        return pair

    def _cells(self, selection: Any) -> np.ndarray:
        return positions(selection, self.cells, "cells")

    def _genes(self, selection: Any) -> np.ndarray:
        columns = positions(selection, self.genes, "analysed genes")
        if not len(columns):
            raise InputError("genes= selects no gene.")
        return columns


class FittedNetworks(Networks):
    """The networks of ``jx.tl.cssn``, which also know their uncertainty and their places."""

    def __init__(
        self, stored: StoredNetworks, obs: pd.DataFrame, threshold: float, backend: Backend
    ) -> None:
        super().__init__(stored.networks, stored.genes, obs, threshold, backend)
        self._stored = stored

    def _fit(self, query: str) -> StoredNetworks:
        return self._stored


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
    return FittedNetworks(stored, adata.obs.copy(), float(threshold or 0), backend_for(settings))


def _slice(names: list[str], sample: Any) -> int:
    if sample is None and len(names) == 1:
        return 0
    if str(sample) not in names:
        raise InputError(f"sample={sample!r} is no slice. Pass one of {listing(names, 20)}.")
    return names.index(str(sample))


def _require_squares(what: str, count: int, n_genes: int, itemsize: int) -> None:
    shape = f"{count:,} × {n_genes:,} × {n_genes:,}"
    require_memory(count * n_genes**2 * itemsize, f"{what} of shape {shape}", INSTEAD)
