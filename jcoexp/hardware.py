"""Whether a device gives the CPU's answers. This needs no anndata, so any JAX image can run it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jcoexp import cssn, pairs, sclm
from jcoexp.cssn.normalize import Source, standardized
from jcoexp.cssn.sampling import Sample
from jcoexp.cssn.tissue import Streamed
from jcoexp.devices import Backend, Blocks
from jcoexp.options import FitOptions
from jcoexp.sclm.inference.algorithm import from_options
from jcoexp.simulate.common import drawn_counts, layout, overdispersed


class Difference(NamedTuple):
    """How far a device is from the CPU in one quantity, and how far it may be."""

    name: str
    found: float
    allowed: float

    @property
    def passed(self) -> bool:
        return bool(self.found <= self.allowed)

    def __str__(self) -> str:
        verdict = "ok" if self.passed else "DIFFERENT"
        return f"{self.name:<36}{self.found:9.2g}   at most {self.allowed:<8g}{verdict}"


class Example(NamedTuple):
    """Counts with modules of equal size, in cells with a place and a label: a type or a dataset."""

    counts: Any
    labels: np.ndarray
    coordinates: np.ndarray

    @classmethod
    def of(
        cls, n_cells: int, n_genes: int, n_labels: int, n_modules: int, mean: float
    ) -> "Example":
        generator, module = np.random.default_rng(0), np.arange(n_genes) % n_modules
        coordinates, labels = layout(generator, n_cells, n_labels)
        activity = generator.normal(np.log(mean), 0.8, (n_cells, n_modules))
        counts = drawn_counts(
            n_cells,
            n_genes,
            lambda cells: overdispersed(generator, np.exp(activity[cells][:, module]), 10),
        )
        return cls(counts, labels, coordinates)

    def networks(self, backend: Backend, method: str = "paper") -> pairs.Sweep:
        """CSSN by one of its methods, ready for any query."""
        parts, (n_cells, n_genes) = cssn.METHODS[method], self.counts.shape
        observed, draw = np.ones(n_cells, bool), np.random.default_rng(0).random(n_cells)
        blocks, sample = (
            Blocks(self.counts, self.labels, backend),
            Sample.stratified(self.labels, observed, draw, n_genes),
        )
        source = Source(
            blocks,
            self.labels,
            self.counts @ np.ones(n_genes),
            True,
            None,
            False,
            frozenset({"trend", "contamination"}),
            observed,
            draw,
            sample,
            self.coordinates,
        )
        cells, model = parts.normalize(source)
        expression = cssn.Expression(self.counts, cells, standardized(source, cells, model))
        around = cssn.Neighbourhoods.of(self.coordinates, 70)
        values, shares = (
            Streamed(expression, blocks, observed),
            around.composition(self.labels, backend),
        )
        with backend.active():
            fitted = cssn.estimate(
                cssn.Tissue.from_values(values, around, sample, shares), method=parts
            )
        return pairs.Sweep(
            cssn.FactoredNetworks.from_fit(expression, fitted, backend), None, backend
        )

    def datasets(self, backend: Backend) -> sclm.Counts:
        return sclm.Counts(self.counts, self.labels, backend)


def describe() -> list[str]:
    """A line for each device that JAX sees in this process."""
    lines = [f"JAX {jax.__version__}; the default is {jax.default_backend()}"]
    for device in dict.fromkeys([*jax.local_devices(), *jax.local_devices(backend="cpu")]):
        limit = (device.memory_stats() or {}).get("bytes_limit")
        memory = f", {limit / 1e9:.0f} GB" if limit else ""
        lines.append(f"{device.platform}:{device.id}  {device.device_kind}{memory}")
    return lines


def differences(backend: Backend) -> Iterator[Difference]:
    """Run both methods with ``backend``, and on one CPU device at the same precision."""
    cpu = Backend(tuple(jax.local_devices(backend="cpu")[:1]), backend.dtype, 10**9)
    example = Example.of(n_cells=601, n_genes=60, n_labels=3, n_modules=4, mean=5)
    for method in cssn.METHODS:
        here, there = (
            pairs.scores(example.networks(each, method), np.arange(len(example.labels)))
            for each in (cpu, backend)
        )
        yield Difference(f"CSSN correlations, {method}", np.abs(here - there).max(), 1e-5)

    both, paper = [example.datasets(each) for each in (cpu, backend)], FitOptions(method="paper")
    chosen = [sclm.choose_modules(counts, [4], paper) for counts in both]
    published = [choice.modules for choice in chosen]
    adaptive = [sclm.find_modules(counts).modules for counts in both]
    yield Difference(
        "scLM proposals", _proposal_gap(both, chosen[0].fit, paper.replace(n_transitions=1)), 1e-4
    )
    for method, fits in {"paper": published, "adaptive": adaptive}.items():
        here, there = (np.equal.outer(each, each) for each in fits)
        yield Difference(f"scLM pairs regrouped, {method}", np.triu(here != there).sum(), 0)


def _proposal_gap(both: list[sclm.Counts], fit: sclm.Fit, options: FitOptions) -> float:
    """The largest difference after one transition from one state, where both were accepted."""
    moves = []
    for counts in both:
        with counts.backend.active():
            algorithm, state = counts.backend.on_first(
                (from_options(len(fit.used), options), fit.state)
            )
            data = counts.cohort({})
            state, surrogate = algorithm.expand(state, data)
            moves.append(
                np.asarray(algorithm.draw(jax.random.key(0), state, data, surrogate, 1)[1].z[0])
            )
    start = np.asarray(fit.state.shared.position, moves[0].dtype)
    here, there = ((z != start).any(axis=1) for z in moves)
    if (here != there).mean() > 0.1:  # more than rounding flips
        return np.inf
    return np.abs(moves[0] - moves[1])[here & there].max()
