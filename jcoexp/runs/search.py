"""An adaptive search: Optuna's tree-structured Parzen estimator (Bergstra et al., 2011).

Each setting's values are kept in the folder's ledger, so a search goes on from there after a kill,
and with any number of jobs.
"""

from itertools import product
from typing import Any

import numpy as np

from jcoexp.errors import require_extra
from jcoexp.options.config import Range
from jcoexp.runs.config_files import Table, sweep_of
from jcoexp.runs.ledger import Row
from jcoexp.runs.plan import short_hash
from jcoexp.runs.sweeps import axes_of, is_data_key


class AdaptiveSearch:
    """Asks for settings, and is told their scores. Lists of datasets are not searched, but all run."""

    def __init__(self, document: Table, earlier: list[Row], higher_is_better: bool) -> None:
        optuna = require_extra("optuna", "search", "sweep.search='tpe'")
        self._optuna, (self.options, axes) = optuna, axes_of(sweep_of(document))
        self._datasets = {k: v for k, v in axes.items() if is_data_key(k) and isinstance(v, list)}
        self._axes = {k: v for k, v in axes.items() if k not in self._datasets}
        self._space = {key: self._distribution(axis) for key, axis in self._axes.items()}
        self._higher_is_better = higher_is_better
        sweep = {k: v for k, v in sweep_of(document).items() if k != "trials"}
        self._name = short_hash(sweep, *(document.get(k) for k in ("method", "metrics", "seeds")))
        self._drawn = {
            int(number): values
            for row in earlier
            if row.drawn and row.drawn["search"] == self._name
            for number, values in row.drawn["values"].items()
        }
        self._told: list[Any] = []

    def ask(self, number: int) -> list[Table]:
        """One setting on each dataset."""
        if number not in self._drawn:
            seed = int(np.random.default_rng([self.options.seed, number]).integers(2**31))
            logging, before = self._optuna.logging, self._optuna.logging.get_verbosity()
            logging.set_verbosity(logging.WARNING)
            sampler = self._optuna.samplers.TPESampler(seed=seed)
            study = self._optuna.create_study(direction="minimize", sampler=sampler)
            logging.set_verbosity(before)
            study.add_trials(self._told)
            drawn = study.ask(self._space).params
            self._drawn[number] = {k: _rounded(v, self._axes[k]) for k, v in drawn.items()}
        setting = {
            key: axis[value] if isinstance(axis := self._axes[key], list) else value
            for key, value in self._drawn[number].items()
        }
        datasets = product(*self._datasets.values())
        return [dict(zip(self._datasets, each, strict=True)) | setting for each in datasets]

    def tell(self, number: int, score: float) -> None:
        """A setting that failed counts as the worst, so that the search leaves its region."""
        loss = -score if self._higher_is_better else score
        trial = self._optuna.trial.create_trial(
            params=self._drawn[number],
            distributions=self._space,
            value=loss if np.isfinite(loss) else np.inf,
        )
        self._told.append(trial)

    def record(self, numbers: list[int]) -> Table:
        """What the ledger keeps of the draws that led to one trial."""
        return {"search": self._name, "values": {n: self._drawn[n] for n in numbers}}

    def _distribution(self, axis: list[Any] | Range) -> Any:
        kinds = self._optuna.distributions
        if isinstance(axis, list):
            return kinds.CategoricalDistribution(range(len(axis)))
        whole = isinstance(axis.min, int) and isinstance(axis.max, int)
        return (kinds.IntDistribution if whole else kinds.FloatDistribution)(
            axis.min, axis.max, axis.log
        )


def _rounded(value: Any, axis: Any) -> Any:
    return (
        min(max(float(f"{value:.6g}"), float(axis.min)), float(axis.max))
        if isinstance(value, float)
        else value
    )
