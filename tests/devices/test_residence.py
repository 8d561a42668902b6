"""What stays on the device, and what a second dataset need not compile again."""

import jax
import numpy as np
import pytest

import jcoexp as jx


@pytest.mark.parametrize("memory_gb", [1.0, 1e-3])
def test_a_round_of_sclm_moves_nothing_to_the_device(memory_gb):
    """The smaller budget keeps the counts there as integers."""
    cohort = jx.simulate.planted_modules(n_cells=100, n_genes=60, n_modules=2, strength=1)
    backend = jx.devices.Backend.from_options(jx.options.DeviceOptions(memory_gb=memory_gb))
    counts = jx.sclm.Counts(cohort.X, cohort.obs["batch"].cat.codes, backend)
    data = counts.cohort(jx.get.sclm_data(cohort).starts)
    algorithm, key = backend.on_first(jx.sclm.em(2)), jax.random.key(0)
    state, first = algorithm.step(key, algorithm.init(key, data), data)
    jax.config.update("jax_transfer_guard", "disallow_explicit")  # in every thread
    try:
        second = algorithm.step(key, state, data)[1]
    finally:
        jax.config.update("jax_transfer_guard", "allow")
    assert np.isfinite(second.objective)
    assert second.objective != first.objective


@pytest.mark.slow
def test_networks_of_a_similar_tissue_compile_nothing(caplog):
    def degrees(n_cells, seed):
        tissue = jx.simulate.artefact_tissue(n_cells=n_cells, seed=seed)
        jx.tl.cssn(tissue)
        return jx.get.networks(tissue).degree()

    degrees(1900, 0)
    with jax.log_compiles():
        assert len(degrees(1850, 1)) == 1850
    assert [line[:60] for line in caplog.messages if line.startswith("Compiling")] == []
