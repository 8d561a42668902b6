"""The network of one cell or of a group, for networkx and Cytoscape."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jcoexp.errors import InputError, require_extra
from jcoexp.io.atomic import replacing
from jcoexp.io.exports.edges import Selection
from jcoexp.options import EdgeOptions

if TYPE_CHECKING:
    import networkx as nx

    from jcoexp.get import Networks

MAX_EDGES = 5_000_000
"""networkx takes about half a kilobyte an edge."""


def to_networkx(
    networks: "Networks",
    cells: Any = None,
    *,
    genes: Any = None,
    min_frequency: float = EdgeOptions.model_fields["min_frequency"].default,
) -> "nx.Graph":
    """The network of one cell, or the edges that at least ``min_frequency`` of some cells have.

    Every gene is a node, with its ``name`` and its ``degree`` in this graph. An edge has its
    ``frequency`` among the cells, its mean ``correlation``, and the size of that as ``weight``.
    """
    least = EdgeOptions.parse({"min_frequency": min_frequency}).min_frequency
    selection = Selection(networks, cells, genes)
    edges = selection.shared_edges(selection.rows, least)
    if len(edges) > MAX_EDGES:
        raise InputError(
            f"A graph takes at most {MAX_EDGES:,} edges, and this one has {len(edges):,}. Pass "
            "fewer genes or a higher threshold, or write an edge list."
        )
    networkx = require_extra("networkx", "graphs", "A graph")
    graph = networkx.Graph(n_cells=len(selection.rows), threshold=networks.threshold)
    graph.add_nodes_from((gene, {"name": gene}) for gene in selection.genes)
    graph.add_edges_from(
        (a, b, {"frequency": frequency, "correlation": correlation, "weight": abs(correlation)})
        for a, b, frequency, correlation in edges.itertuples(index=False)
    )
    networkx.set_node_attributes(graph, dict(graph.degree), "degree")
    return graph


def write_graphml(graph: "nx.Graph", path: str | os.PathLike[str]) -> None:
    """Write a graph for Cytoscape. On failure an existing file is left as it was."""
    if Path(path).suffix.lower() != ".graphml":
        raise InputError(f"The graph {path} must end in .graphml.")
    with replacing(path) as draft:
        require_extra("networkx", "graphs", "A graph").write_graphml(
            graph, draft, named_key_ids=True
        )
