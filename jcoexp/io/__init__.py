"""Files, and the form in which results are stored in an AnnData."""

from jcoexp.io.atomic import replacing
from jcoexp.io.combine import combine
from jcoexp.io.files import check_output, read, write
from jcoexp.io.gene_sets import read_gmt, write_gmt
from jcoexp.io.table_writer import write_table

__all__ = [
    "check_output",
    "combine",
    "read",
    "read_gmt",
    "replacing",
    "write",
    "write_gmt",
    "write_table",
]
