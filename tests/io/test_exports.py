import shutil
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import jcoexp as jx
from jcoexp.cli import main
from jcoexp.io.exports import edges


@pytest.fixture(scope="module")
def fitted():
    adata = jx.simulate.paper_tissue(n_cells=300, n_genes=20, n_types=3)
    adata.var_names = ["<b>&", "NA", *adata.var_names[2:]]
    adata.obs_names = [f"1_{number}" for number in range(adata.n_obs)]
    jx.tl.cssn(adata, method="paper")
    nets = jx.get.networks(adata)
    return SimpleNamespace(adata=adata, nets=nets, r=nets.correlation(), edge=nets.adjacency())


def read(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    return pd.read_csv(path, keep_default_na=False, dtype={"cell": str, "group": str})


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_an_edge_list_is_the_adjacency_in_any_blocks(fitted, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(edges, "PAIRS_A_FRAME", 190 * 50)
    path, nets = tmp_path / f"edges{suffix}", fitted.nets
    cell, a, b = np.nonzero(np.triu(fitted.edge))
    assert jx.io.write_edges(nets, path) == len(cell) > 0
    table = read(path)
    assert list(table["cell"]) == list(nets.cells[cell])
    assert list(table["gene_a"]) == list(nets.genes[a])
    assert list(table["gene_b"]) == list(nets.genes[b])
    np.testing.assert_allclose(table["correlation"], fitted.r[cell, a, b], atol=1e-6)


def test_no_edges_are_an_empty_table(fitted, tmp_path):
    nets = jx.get.networks(fitted.adata, threshold=0.999)
    assert jx.io.write_edges(nets, tmp_path / "e.parquet") == 0
    assert list(read(tmp_path / "e.parquet")) == ["cell", "gene_a", "gene_b", "correlation"]


def test_a_list_that_would_fill_the_disk_is_refused(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(jx.InputError, match="GB free"):
        jx.io.write_edges(fitted.nets, tmp_path / "e.csv")
    assert not list(tmp_path.iterdir())


def test_edges_of_groups(fitted):
    types, genes = fitted.adata.obs["cell_type"], fitted.nets.genes
    table = jx.io.group_edges(fitted.nets, groups=types[::-1], min_frequency=0.3)
    assert table["group"].nunique() == 3
    for name, rows in table.groupby("group", observed=True):
        members = (types.astype(str) == name).to_numpy()
        frequency = fitted.edge[members].mean(axis=0)
        a, b = np.nonzero(np.triu(frequency >= 0.3))
        assert (list(rows["gene_a"]), list(rows["gene_b"])) == (list(genes[a]), list(genes[b]))
        np.testing.assert_allclose(rows["frequency"], frequency[a, b])
        np.testing.assert_allclose(
            rows["correlation"], fitted.r[members].mean(axis=0)[a, b], atol=1e-5
        )


def test_the_graph_of_one_cell_survives_graphml(fitted, tmp_path):
    jx.io.write_graphml(jx.io.to_networkx(fitted.nets, "1_7"), tmp_path / "g.graphml")
    graph = nx.read_graphml(tmp_path / "g.graphml")
    assert list(graph) == list(fitted.nets.genes)
    found = nx.to_numpy_array(graph, weight="correlation")
    np.testing.assert_allclose(found, fitted.r[7] * fitted.edge[7], atol=1e-6)
    assert [degree for _, degree in graph.nodes("degree")] == list(fitted.edge[7].sum(axis=0))


def test_the_commands_export_networks(fitted, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    jx.write(fitted.adata, "in.h5ad")
    types, genes = fitted.adata.obs["cell_type"].astype(str), list(fitted.nets.genes[[5, 1, 3]])
    assert (
        main(
            [
                "export",
                "edges",
                "in.h5ad",
                "-o",
                "e.csv",
                "--cells",
                "1_7",
                "--genes",
                ",".join(genes),
                "--threshold",
                "0",
            ]
        )
        == 0
    )
    table = read(tmp_path / "e.csv")
    assert set(table["cell"]) == {"1_7"}
    np.testing.assert_allclose(table["correlation"], fitted.r[7, [5, 5, 1], [1, 3, 3]], atol=1e-6)

    group = ["--groupby", "cell_type", "--group", types.iloc[0]]
    assert main(["export", "edges", "in.h5ad", "-o", "g.csv", *group]) == 0
    assert main(["export", "graph", "in.h5ad", "-o", "g.graphml", *group]) == 0
    shared = np.triu(fitted.edge[types == types.iloc[0]].mean(axis=0) >= 0.5).sum()
    assert len(read(tmp_path / "g.csv")) == nx.read_graphml("g.graphml").size() == shared
    assert main(["export", "graph", "in.h5ad", "-o", "g.graphml", *group[:2]]) == 1
    assert "Pass --group with" in capsys.readouterr().err


def test_modules_as_a_table_and_as_gene_sets(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jx.tl.sclm(cohort, method="paper", n_modules=3)
    jx.write(cohort, "in.h5ad")
    for name in ("m.gmt", "m.csv"):
        assert main(["export", "modules", "in.h5ad", "-o", name]) == 0
    expected = cohort.var["module"].astype(str).to_dict()
    assert {g: name for name, genes in jx.io.read_gmt("m.gmt").items() for g in genes} == expected
    assert pd.read_csv("m.csv", index_col="gene")["module"].to_dict() == expected
