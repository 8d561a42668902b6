"""Check both cores on a device against the CPU, then time them there. It needs no anndata."""

import argparse
import time
from collections.abc import Callable
from functools import partial

import jax
import numpy as np

import jcoexp as jx
from jcoexp.hardware import Example, describe, differences
from jcoexp.pairs.reducers import Degrees


def report(label: str, work: Callable[[], object]) -> None:
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    print(f"{label}: {seconds[0]:.2f} s with compilation, {seconds[1]:.2f} s warm", flush=True)


def resident_degrees(sweep: jx.pairs.Sweep, cells: np.ndarray) -> Callable[[], object]:
    """Put every block on the device, and return the sweep that leaves the degrees there."""
    backend, size = sweep.backend, sweep.block_size(len(cells))
    reducer = backend.replicate(Degrees(np.asarray(0.1)))
    blocks = [
        backend.shard(sweep.source.block(cells[span], sweep.genes, backend.dtype), size, keep=True)
        for span in jx.devices.spans(len(cells), size)
    ]
    step = partial(jx.pairs.sweep_block, sweep.scorer, reducer, sweep.tiling, given=None)
    return lambda: jax.block_until_ready(backend.each(step, blocks))


def main(device: str, scale: float) -> None:
    backend = jx.devices.Backend.of(jx.options.DeviceOptions(device=device))
    found = list(differences(backend))
    print(*describe(), *found, sep="\n")

    tissue = Example.of(int(1e6 * scale), n_genes=300, n_labels=20, n_modules=30, mean=0.4)
    cells, label = np.arange(len(tissue.labels)), f"CSSN, {len(tissue.labels):,} × 300 × 20"
    report(f"{label}, fit", lambda: tissue.networks(backend))
    sweep = tissue.networks(backend)
    report(f"{label}, all degrees, from the host", lambda: jx.pairs.degree(sweep, cells, 0.1))
    report(f"{label}, all degrees, on the device", resident_degrees(sweep, cells))

    # The counts stay on the device after the first pass, if the budget holds them.
    cohort = Example.of(int(1e5 * scale), n_genes=2000, n_labels=10, n_modules=15, mean=0.3)
    counts, paper = cohort.datasets(backend), jx.options.FitOptions(method="paper")
    report(f"scLM, {counts.n_cells:,} × 2,000 × 15", lambda: jx.sclm.fit(counts, 15, paper))
    raise SystemExit(not all(difference.passed for difference in found))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of cells")
    main(**vars(parser.parse_args()))
