"""Files, and the form in which results are stored in an AnnData."""

from typing import Any

from jcoexp.io.atomic import replacing
from jcoexp.io.combine import combine
from jcoexp.io.files import check_output, read, write
from jcoexp.io.gene_sets import read_gmt, write_gmt
from jcoexp.io.table_writer import read_table, write_table
from jcoexp.lazy import imported

_EXPORTS = {
    "group_edges": "edges",
    "write_edges": "edges",
    "to_networkx": "graphs",
    "write_graphml": "graphs",
    "write_modules": "modules",
}
__all__ = [
    "check_output",
    "combine",
    "group_edges",
    "read",
    "read_gmt",
    "read_table",
    "replacing",
    "to_networkx",
    "write",
    "write_edges",
    "write_gmt",
    "write_graphml",
    "write_modules",
    "write_table",
]


def __getattr__(name: str) -> Any:
    """Import an export on first use, so that reading a file loads nothing for it."""
    if name not in _EXPORTS:
        raise AttributeError(f"module 'jcoexp.io' has no attribute {name!r}")
    return getattr(imported(f"jcoexp.io.exports.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
