"""Files, and the form in which results are stored in an AnnData."""

from jcoexp.io.atomic import replacing
from jcoexp.io.combine import combine
from jcoexp.io.files import check_output, read, write

__all__ = ["check_output", "combine", "read", "replacing", "write"]
