"""Every compiled function is lowered for GPU and TPU, with the arguments that real calls give it."""

import pkgutil
import re
from dataclasses import replace
from importlib import import_module

import jax
import numpy as np
import pytest
from scipy import sparse

import jcoexp as jx
from jcoexp import pairs
from jcoexp.devices import Backend, Blocks
from jcoexp.pairs import sweep

MODULES = [import_module(each.name) for each in pkgutil.walk_packages(jx.__path__, "jcoexp.")]
JITTED = type(pairs.sweep_block)
ENTRY_POINTS = {
    f"{each.__module__}.{each.__name__}": each
    for module in MODULES
    for each in vars(module).values()
    if isinstance(each, JITTED) and each.__module__.startswith("jcoexp")
}


def tour():
    tissue = jx.simulate.modular_tissue(n_cells=1500, n_genes=20, n_types=3, mean_count=10)
    for method in ("paper", "adaptive"):
        jx.tl.cssn(tissue, method=method)
        networks = jx.get.networks(tissue)
        networks.degree(), networks.correlation(), networks.edge_frequency("cell_type")
    jx.metrics.roc(networks, tissue.obsm["true_edges"])
    jx.metrics.confusion(networks, tissue.obsm["true_edges"])
    networks.edge_interval(0, 1), networks.predict_correlation(tissue.obsm["spatial"][:2])
    jx.tl.cssn_held_out(tissue)
    tissue.obs["area"] = np.arange(1500.0)
    jx.get.cssn_data(tissue, covariates=["area"], m_info="auto")
    blocks = Blocks(
        sparse.eye_array(1500, 20, format="csr"),
        np.zeros(1500, int),
        replace(Backend.from_options(), memory=10**6),
    )
    list(blocks.map(lambda rows, values: values, ""))
    jx.tl.rewiring(tissue, group="type1")
    jx.tl.variable_edges(tissue), jx.tl.depth_free_correlation(tissue)
    jx.tl.differential_edges(tissue, "cell_type", group="type1")
    jx.tl.module_connectivity(tissue, {"first": list(tissue.var_names[:5])})
    jx.tl.csn(tissue).degree()
    jx.tl.wgcna(tissue), jx.tl.cscore(tissue), jx.tl.ltmg_modules(tissue)
    jx.cssn.posterior(np.ones((2, 3), "f"), np.ones((2, 1), "f"), np.eye(3, dtype="f")[None])

    cohort = jx.simulate.splatter_cohort(
        n_datasets=2, n_cells=[150, 101], n_genes=45, n_modules=3, fold_change=6
    )
    jx.tl.sclm(cohort, method="paper", n_modules=3)
    jx.tl.sclm(cohort, likelihood="zero_inflated", max_rounds=1)
    jx.tl.sclm(cohort)
    jx.tl.sampler_diagnostics(cohort, n_draws=8)
    parameters = jx.sclm.Parameters(np.ones(2, "f"), np.ones((2, 1), "f"), np.ones((1, 3), "f"))
    jx.sclm.log_likelihood(parameters, np.ones((3, 1), "f"), np.ones((2, 3), "f"), np.zeros(2, "i"))


@pytest.fixture(scope="module")
def calls():
    """For each function, one set of arguments of each structure."""
    seen = {name: {} for name in ENTRY_POINTS}

    def recording(name):
        def call(*args):
            leaves, structure = jax.tree.flatten(args)
            if not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
                seen[name].setdefault(
                    structure, jax.device_get(args) if name.endswith("accumulate") else args
                )
            return ENTRY_POINTS[name](*args)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for module in MODULES:
            for attribute, each in list(vars(module).items()):
                if isinstance(each, JITTED) and each.__module__.startswith("jcoexp"):
                    patch.setattr(
                        module, attribute, recording(f"{each.__module__}.{each.__name__}")
                    )
        tour()
    return seen


def faults(function, args):
    leaves, structure = jax.tree.flatten(args)
    flat = jax.jit(lambda *each: jax.tree.leaves(function(*structure.unflatten(each))))
    text = jax.export.export(flat, platforms=["cuda", "tpu"])(*leaves).mlir_module()
    code = [line for line in text.splitlines() if not line.startswith("#loc")]
    loose = r"dot_general(?!.*precision = \[HIGHEST, HIGHEST\])"
    return [line for line in code if re.search(rf"{loose}|[<x]f64>|custom_call @\w*callback", line)]


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_full_precision_and_no_float64_or_callback(calls, name):
    assert calls[name], "the tour does not reach this function"
    for args in calls[name].values():
        assert faults(ENTRY_POINTS[name], args) == []


def test_those_faults_would_be_seen():
    values = np.ones((2, 2), "f")
    assert faults(lambda a: a @ a, (values,))
    with jax.enable_x64():
        assert faults(lambda a: a.astype("float64"), (values,))


def test_an_accelerators_tiles_give_the_same_networks(monkeypatch):
    tissue = jx.simulate.modular_tissue(n_cells=300, n_genes=sweep.ACCELERATOR_TILE[0] + 6)
    jx.tl.cssn(tissue, method="paper")
    networks = jx.get.networks(tissue)
    correlation, degree = networks.correlation(), networks.degree()
    monkeypatch.setattr(Backend, "accelerated", True)
    assert np.abs(networks.correlation() - correlation).max() < 1e-5
    assert (networks.degree() != degree).mean(axis=None) < 1e-3
