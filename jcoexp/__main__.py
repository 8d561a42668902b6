"""The ``jcoexp`` command in a process of its own, whose settings it is free to change."""

import gc
import sys


def console() -> int:
    gc.set_threshold(100_000)  # a short process has little garbage to look for
    for stream in (sys.stdout, sys.stderr):  # cp1252, as on Windows, has no Greek
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    from jcoexp.cli import main
    from jcoexp.cli.cache import use_compilation_cache

    use_compilation_cache()
    status = main()
    gc.freeze()  # and none on its way out
    return status


if __name__ == "__main__":
    raise SystemExit(console())
