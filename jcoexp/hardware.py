"""``jcoexp check``: whether a device gives the CPU's answers, and how fast it is."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

import jcoexp as jx
from jcoexp.devices.diagnosis import why_no_gpu
from jcoexp.options import DeviceOptions


class Disagreement(NamedTuple):
    """How far a device is from the CPU in one quantity, and how far it may be."""

    name: str
    found: float
    allowed: float

    @property
    def passed(self) -> bool:
        return bool(self.found <= self.allowed)


class Timing(NamedTuple):
    """The seconds of a first call, which compiles, and of a second."""

    name: str
    first: float
    warm: float


def describe() -> list[str]:
    """A line for each device that JAX sees in this process, and why it misses any GPU."""
    lines = [f"JAX {jax.__version__}; the default is {jax.default_backend()}"]
    for device in dict.fromkeys([*jax.local_devices(), *jax.local_devices(backend="cpu")]):
        limit = (device.memory_stats() or {}).get("bytes_limit")
        memory = f", {limit / 1e9:.0f} GB" if limit else ""
        lines.append(f"{device.platform}:{device.id}  {device.device_kind}{memory}")
    cause = jax.default_backend() == "cpu" and why_no_gpu()
    return [*lines, cause] if cause else lines


def differences(options: DeviceOptions) -> Iterator[Disagreement]:
    """Run both cores by both methods, with ``options`` and on the CPU in small blocks."""
    here = options.model_dump() | {"progress": False}
    both = here, here | {"device": "cpu", "memory_gb": 1e-4}

    tissue = jx.simulate.artefact_tissue(artefact="spill_over")
    for method in ("paper", "adaptive"):
        fits = (jx.tl.cssn(tissue, method=method, copy=True, **each) for each in both)
        ours, theirs = (jx.get.networks(fit).correlation(slice(0, None, 10)) for fit in fits)
        yield Disagreement(f"CSSN correlations, {method}", np.abs(ours - theirs).max(), 1e-5)

    cohort = jx.simulate.planted_modules(n_cells=200, n_genes=60, n_modules=3, strength=1)
    methods: dict[Any, Any] = {"paper": {"n_modules": 4}, "adaptive": {}}
    for method, given in methods.items():
        fits = (jx.tl.sclm(cohort, method=method, copy=True, **given, **each) for each in both)
        codes = (jx.get.modules(fit)["module"].cat.codes.to_numpy() for fit in fits)
        ours, theirs = (np.equal.outer(each, each) for each in codes)
        yield Disagreement(f"scLM pairs regrouped, {method}", np.triu(ours != theirs).sum(), 0)


def timings(options: DeviceOptions, scale: float = 1) -> Iterator[Timing]:
    """Both defaults, from an AnnData in memory. ``scale`` multiplies the numbers of cells."""
    given: dict[str, Any] = options.model_dump() | {"progress": False}

    def networks() -> None:
        jx.tl.cssn(adata, **given)
        jx.get.networks(adata, **given).degree()

    shape: dict[str, Any] = {"n_cells": round(1e6 * scale), "n_genes": 300, "n_types": 20}
    adata = jx.simulate.modular_tissue(**shape, mean_count=0.6, truth=False)
    yield _timed(f"CSSN with degrees, {adata.n_obs:,} × 300 × 20 types", networks)

    shape = {"n_cells": round(1e4 * scale), "n_genes": 2000, "n_datasets": 10, "n_modules": 14}
    adata = jx.simulate.planted_modules(**shape, means=(0.02, 2), strength=0.6)
    yield _timed(f"scLM, {adata.n_obs:,} × 2,000", lambda: jx.tl.sclm(adata, **given))


def _timed(name: str, work: Callable[[], object]) -> Timing:
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return Timing(name, *seconds)
