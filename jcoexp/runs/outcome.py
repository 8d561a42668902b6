"""What a method made of its data, as a metric sees it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import anndata as ad
import numpy as np
import pandas as pd

from jcoexp import get, metrics, tl
from jcoexp._adata.record import is_record
from jcoexp.errors import InputError
from jcoexp.options import DataOptions, DeviceOptions
from jcoexp.runs.calls import Call


class _ValueOptions(DataOptions, DeviceOptions):
    """Where a method found its values, and on which device."""


class NoTruth(InputError):
    """A metric needs a truth that the data do not have."""


class Scaled(NamedTuple):
    """A metric's value, which can only be compared with those of the same ``scale``."""

    value: float
    scale: str

    def __float__(self) -> float:
        return self.value


@dataclass
class Outcome:
    """The argument of a metric. Each property is computed once, when it is first asked for."""

    adata: ad.AnnData
    """The prepared data, with whatever the method stored in it."""
    method: str
    options: dict[str, Any]
    """The method's options, as far as they were given."""
    returned: Any
    stored: dict[str, str]
    """The key of the result that the method stored, by its kind: cssn or sclm."""
    call: Call | None = None

    @classmethod
    def from_method(cls, method: Call, adata: ad.AnnData) -> "Outcome":
        """Run a method. A result that came with the data is not taken for the method's."""
        before, returned = dict(adata.uns), method(adata)
        if isinstance(returned, ad.AnnData):
            adata, returned = returned, None
        new = {key: entry for key, entry in adata.uns.items() if entry is not before.get(key)}
        stored = {
            kind: key for kind in ("cssn", "sclm") for key in new if is_record(new[key], kind)
        }
        return cls(adata, method.part.name, method.given, returned, stored, method)

    def refitted(self, cells: np.ndarray) -> "Outcome":
        """The same method on the cells of a mask."""
        assert self.call is not None
        return Outcome.from_method(self.call, self.adata[cells].to_memory(copy=True))

    @cached_property
    def networks(self) -> get.Networks:
        """The networks that the method returned or stored."""
        if isinstance(self.returned, get.Networks):
            return self.returned
        return get.networks(self.adata, self.key("cssn"), **self._options_in(DeviceOptions))

    @property
    def has_modules(self) -> bool:
        return "sclm" in self.stored or self._labels is not None

    @cached_property
    def modules(self) -> pd.Series:
        """Each gene's module, as the method returned or stored it; missing for a gene in none."""
        if (labels := self._labels) is None:
            return get.modules(self.adata, self.key("sclm"))["module"]
        names = labels.astype(object).mask(labels.isin([-1])).map(str, na_action="ignore")
        return names.astype("category").rename("module")

    @cached_property
    def programs(self) -> get.Programs:
        """The programs that the method returned or stored."""
        if isinstance(self.returned, get.Programs):
            return self.returned
        return get.programs(self.adata, self.key("sclm"))

    @cached_property
    def evidence(self) -> pd.DataFrame:
        """Their loadings over their sd, with zeros for the genes that were not analysed."""
        return (self.programs.loadings / self.programs.sd).reindex(
            self.adata.var_names, fill_value=0
        )

    @cached_property
    def program_recovery(self) -> Any:
        if "true_loadings" not in self.adata.varm or "true_usage" not in self.adata.obsm:
            raise NoTruth("This metric needs varm['true_loadings'] and obsm['true_usage'].")
        truth: Any = self.adata.varm["true_loadings"], self.adata.obsm["true_usage"]
        return metrics.program_recovery(truth[0], truth[1], self.evidence, self.programs.usage)

    @cached_property
    def truth(self) -> tuple[np.ndarray, np.ndarray]:
        """The packed true edges, and a mask of the networks' genes among theirs."""
        if "true_edges" not in self.adata.obsm:
            raise NoTruth("This metric needs obsm['true_edges'], which the data does not have.")
        return self.adata.obsm["true_edges"], self.adata.var_names.isin(self.networks.genes)

    @cached_property
    def confusion(self) -> metrics.Confusion:
        return metrics.confusion(self.networks, *self.truth)

    @cached_property
    def curve(self) -> metrics.Curve:
        return metrics.roc(self.networks, *self.truth)

    @cached_property
    def gene_points(self) -> np.ndarray:
        """A point for each gene in a module, from its standardised log values."""
        from jcoexp._adata.dense_values import dense_values

        chosen = {"genes": self.modules.notna().tolist(), "n_top_genes": None}
        settings = _ValueOptions.parse(self._options_in(_ValueOptions) | chosen)
        return metrics.gene_points(dense_values(self.adata, settings).correlation())

    @cached_property
    def diagnostics(self) -> Any:
        """Those of ``jx.tl.sampler_diagnostics``."""
        return tl.sampler_diagnostics(self.adata, key=self.key("sclm"))

    def key(self, kind: str) -> str:
        """Where the method stored its result of that kind."""
        if kind not in self.stored:
            wanted = "networks" if kind == "cssn" else "modules of scLM, or a label for each gene"
            raise InputError(f"This needs {wanted}, and method {self.method!r} gave none.")
        return self.stored[kind]

    @property
    def _labels(self) -> pd.Series | None:
        genes, returned = self.adata.var_names, self.returned
        if isinstance(returned, pd.Series) and returned.index.isin(genes).all():
            return returned.reindex(genes)
        listed = isinstance(returned, list | np.ndarray | pd.Series | pd.Categorical)
        if listed and np.shape(returned) == genes.shape:
            return pd.Series(np.asarray(returned), genes)
        return None

    def _options_in(self, model: Any) -> dict[str, Any]:
        return {key: value for key, value in self.options.items() if key in model.model_fields}
