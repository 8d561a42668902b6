import gc
import os
from pathlib import Path

# The tests compile far more than they compute, and two run at once.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import jax
import matplotlib as mpl
import pytest

import jcoexp as jx

jax.config.update("jax_numpy_rank_promotion", "raise")
mpl.use("agg")

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """The workers and the commands that they start share compiled programs, and not the user's."""
    run = tmp_path_factory.getbasetemp()
    programs = str((run.parent if "PYTEST_XDIST_WORKER" in os.environ else run) / "compiled")
    jax.config.update("jax_compilation_cache_dir", programs)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", programs)
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        yield


@pytest.fixture(scope="module", autouse=True)
def _room_for_programs():
    """Each compiled kernel maps memory of its own, and Linux allows a process 65,530 mappings."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 45_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture(scope="session")
def shared():
    """The folder of public reference data, which is not part of the repository."""
    if not SHARED.is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    return SHARED


@pytest.fixture
def tissue():
    return jx.simulate.paper_tissue(n_cells=300, n_genes=20, n_types=3)


@pytest.fixture
def counted_tissue():
    return jx.simulate.modular_tissue(n_cells=300, n_genes=20, n_types=3, mean_count=3)


@pytest.fixture
def cohort():
    return jx.simulate.abundance_cohort(n_datasets=2, n_cells=[70, 50], n_genes=30)


@pytest.fixture(scope="session")
def fitted_once():
    adata = jx.simulate.planted_modules(
        n_datasets=4, n_cells=75, n_genes=60, n_modules=3, strength=0.8, means=(2, 20)
    )
    tissue = jx.simulate.paper_tissue(n_cells=300, n_genes=20, n_types=3)
    adata.obsm["spatial"] = tissue.obsm["spatial"]
    adata.obs["cell_type"] = tissue.obs["cell_type"].array
    jx.tl.cssn(adata, method="paper", sample_key="batch")
    jx.tl.sclm(adata)
    return adata


@pytest.fixture
def fitted(fitted_once):
    """Four slices with networks, and three modules among genes that are in none."""
    return fitted_once.copy()


@pytest.fixture
def compilations():
    """A list that grows by one whenever XLA compiles a program."""
    seen = []

    def listen(event, duration, **_):
        if event == "/jax/core/compile/backend_compile_duration":
            seen.append(duration)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)
