"""A config as a list of validated trials, each named by all that decides its result."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import jcoexp
from jcoexp.errors import InputError
from jcoexp.io.fingerprint import fingerprint
from jcoexp.options import DeviceOptions, PrepareOptions
from jcoexp.options.config import Config
from jcoexp.runs.calls import Call
from jcoexp.runs.config_files import Table, plain, sweep_of, with_key
from jcoexp.runs.identity import Identity
from jcoexp.runs.measures import METRICS
from jcoexp.runs.methods import METHODS, parts_of
from jcoexp.runs.sources import data_call
from jcoexp.runs.steps import Step, plan_steps
from jcoexp.runs.sweeps import settings


@dataclass(frozen=True)
class Trial:
    """One setting with one seed."""

    name: str
    seed: int
    setting: Table
    """The swept keys and their values."""
    config: Config
    data: Call
    data_name: str
    """The same for all trials that have the same prepared data."""
    method: Call
    metrics: dict[str, Call]
    steps: list[Step]
    stated: Table
    """The config with this trial's setting in it."""
    resolved: Table
    """The config of this trial alone, with every default filled in."""
    data_identity: Identity
    identity: Identity
    """That of all but the data."""
    code: dict[str, str]
    """A hash of each function of the user's, by its name."""

    @property
    def is_hashed(self) -> bool:
        """Whether the name covers all that decides the result, so that a later run finds it."""
        return None not in (self.data_identity.digest, self.identity.digest)


def plan(document: Table, nonce: str = "", chosen: list[Table] | None = None) -> list[Trial]:
    """Every trial of a config, or of the ``chosen`` settings. Whatever is wrong with any of them is raised here.

    ``nonce`` is new in each run. It names the trials that cannot be hashed, so none is reused.
    """
    trials: dict[tuple[str, int, str], Trial] = {}
    for number, setting in enumerate(chosen or settings(sweep_of(document))):
        varied = document
        for key in sorted(setting, key=lambda key: key.count(".")):
            varied = with_key(varied, key, setting[key])
        for seed in Config.parse(varied).seeds:
            trial = _trial(varied, plain(setting), seed, f"{nonce} {number} {seed}")
            trials.setdefault((trial.name, seed, repr(trial.setting)), trial)
    return list(trials.values())


def config_hash(trials: list[Trial]) -> str:
    """The same for all runs that would fill a folder with the same results."""
    return short_hash([trial.name for trial in trials], list(trials[0].setting))


def as_json(value: Any, indent: int | None = None) -> str:
    """JSON, in which paths and functions are written by name."""
    return json.dumps(value, default=_named, indent=indent, sort_keys=indent is None)


def _trial(table: Table, setting: Table, seed: int, unique: str) -> Trial:
    config = Config.parse(table)
    device = {key: getattr(config, key) for key in DeviceOptions.model_fields}
    offered = {key: value for key, value in device.items() if key in table} | {"seed": seed}
    data, prepare = data_call(table["data"], seed), PrepareOptions.parse(config.prepare, "prepare.")
    method = Call.from_config(config.method, METHODS, "method", offered)
    parts, metrics = parts_of(method), _metrics(config.metrics, offered)
    steps = plan_steps(config.analysis, config.figure, offered)

    source = {"data": data.resolved(), "prepare": dict(prepare) if config.prepare else {}}
    resolved = source | device
    resolved |= {
        "method": method.resolved()
        | {key: {"name": p.name, **p.options} for key, p in parts.items()},
        "metrics": {label: call.resolved() for label, call in metrics.items()},
        "steps": [step.call.resolved() | {"save_as": step.name, "of": step.of} for step in steps],
        "keep_result": config.keep_result,
        "require_truth": config.require_truth,
    }
    # An option that is itself a part counts as that part, however it was spelt.
    own = {key: value for key, value in method.part.options.items() if key not in parts}
    calls = [*metrics.values(), *(step.call for step in steps)]
    of_data = Identity.from_parts([data.part], plain(source["prepare"]))
    of_rest = Identity.from_parts(
        [replace(method.part, options=own), *parts.values(), *(call.part for call in calls)],
        [*parts, *metrics, *((step.name, step.of, step.draws) for step in steps)],
        config.precision,
        config.keep_result,
    )
    data_name = short_hash(of_data.digest or unique)
    name = short_hash(data_name, of_rest.digest or unique, seed, jcoexp.__version__)
    planned = name, seed, setting, config, data, data_name, method, metrics, steps, table, resolved
    used = [data.part, method.part, *parts.values(), *(call.part for call in calls)]
    code = {
        f"code {part.name}": fingerprint(part.function).digest or unique
        for part in used
        if not getattr(part.function, "__module__", "").startswith("jcoexp.")
    }
    return Trial(*planned, of_data, of_rest, code)


def _metrics(specs: list[Any], offered: Table) -> dict[str, Call]:
    """Each metric by its column's name."""
    calls: dict[str, Call] = {}
    for number, spec in enumerate(specs):
        table = dict(spec) if isinstance(spec, dict) else {"name": spec}
        label = table.pop("save_as", None)
        call = Call.from_config(table, METRICS, f"metrics.{number}", offered)
        label = str(label or call.part.short_name)
        if not hasattr(call.part.function, "higher_is_better"):
            raise InputError(
                f"The metric {call.part.name!r} does not say whether higher is better. Decorate "
                "it with @jx.metrics.metric(higher_is_better=…)."
            )
        if label in (*calls, *COLUMNS):
            raise InputError(
                f"metrics.{number} would replace the column {label!r}. Give it a save_as."
            )
        calls[label] = call
    return calls


COLUMNS = ("trial", "status", "seed", "compile_seconds", "run_seconds", "data_hash", "error")


def short_hash(*contents: Any) -> str:
    """Twelve hex digits of SHA-256, for anything that `as_json` takes."""
    return hashlib.sha256(as_json(contents).encode()).hexdigest()[:12]


def _named(value: Any) -> Any:
    if isinstance(value, PurePath):
        return value.as_posix()
    return (
        value.tolist() if hasattr(value, "tolist") else getattr(value, "__qualname__", repr(value))
    )
