"""Columns of ``obs`` as covariates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jcoexp._adata.columns import labels, numbers, require_key
from jcoexp.errors import InputError


@dataclass(frozen=True)
class Covariates:
    """A column for each number, and for each label but the first of its kind."""

    table: pd.DataFrame

    @classmethod
    def from_obs(
        cls, obs: pd.DataFrame, keys: str | list[str] | None, most: int, instead: str
    ) -> "Covariates":
        """At most ``most`` columns. ``instead`` names the option that takes many labels."""

        def require_few(n_columns: int) -> None:
            if n_columns > most:
                raise InputError(
                    f"covariates={keys!r} make {n_columns:,} columns, and at most {most} can be "
                    f"fitted. Give a column of many labels as {instead}; if it holds numbers, "
                    "convert it with pd.to_numeric."
                )

        columns: dict[str, np.ndarray] = {}
        for key in [keys] if isinstance(keys, str) else keys or []:
            require_key(obs, key, "covariates", "adata.obs")
            if pd.api.types.is_numeric_dtype(obs[key]):
                columns[key] = numbers(obs, key, "covariates")
                continue
            codes, names = labels(obs, key, "covariates")
            require_few(len(columns) + len(names) - 1)
            columns |= {f"{key}={name}": codes == k for k, name in enumerate(names) if k}
        require_few(len(columns))
        return cls(pd.DataFrame(columns, pd.RangeIndex(len(obs)), dtype=float))

    @property
    def centre(self) -> np.ndarray:
        return self.table.to_numpy().mean(axis=0)

    @property
    def scale(self) -> np.ndarray:
        values = self.table.to_numpy()
        return np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)

    @property
    def standardised(self) -> np.ndarray:
        """What is fitted. The effects that are stored are those of the columns as given."""
        return (self.table.to_numpy() - self.centre) / self.scale
