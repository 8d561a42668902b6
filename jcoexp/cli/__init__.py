"""The ``jcoexp`` command. Nothing heavy is imported until a command runs."""

import logging
import sys
from collections.abc import Sequence

import jcoexp as jx
from jcoexp.cli.commands import app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A failure prints one message, and gives a non-zero status."""
    log, handler = logging.getLogger("jcoexp"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return app(arguments) or 0
    except (jx.InputError, OSError, MemoryError) as error:
        print(f"jcoexp: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    finally:
        log.removeHandler(handler)
