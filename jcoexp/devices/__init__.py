"""Hardware as a setting: precision, block sizes, and the sharing of cells among devices."""

from jcoexp.devices import processes
from jcoexp.devices.backend import Backend, Progress, compiled, no_progress
from jcoexp.devices.blas import small_blas
from jcoexp.devices.blocks import (
    Matrix,
    bucket,
    dense,
    in_memory,
    pad_rows,
    read_rows,
    round_up,
    row_spans,
    spans,
)
from jcoexp.devices.memory import require_memory
from jcoexp.devices.reduction import Blocks, Segments, Total, map_cells, reduce

__all__ = [
    "Backend",
    "Blocks",
    "Matrix",
    "Progress",
    "Segments",
    "Total",
    "bucket",
    "compiled",
    "dense",
    "in_memory",
    "map_cells",
    "no_progress",
    "pad_rows",
    "processes",
    "read_rows",
    "reduce",
    "require_memory",
    "round_up",
    "row_spans",
    "small_blas",
    "spans",
]
