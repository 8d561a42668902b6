"""Files, and the form in which results are stored in an AnnData."""

from typing import TYPE_CHECKING

import lazy_loader

from jcoexp.io.atomic import replacing
from jcoexp.io.combine import combine
from jcoexp.io.files import check_output, read, write
from jcoexp.io.gene_sets import read_gmt, write_gmt
from jcoexp.io.table_writer import read_table, write_table

if TYPE_CHECKING:
    from jcoexp.io.exports.edges import group_edges, write_edges
    from jcoexp.io.exports.graphs import to_networkx, write_graphml
    from jcoexp.io.exports.modules import write_modules
else:  # so that reading a file loads nothing for the exports
    _EXPORTS = {
        "exports.edges": ["group_edges", "write_edges"],
        "exports.graphs": ["to_networkx", "write_graphml"],
        "exports.modules": ["write_modules"],
    }
    __getattr__ = lazy_loader.attach(__name__, submod_attrs=_EXPORTS)[0]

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


def __dir__() -> list[str]:
    return __all__
