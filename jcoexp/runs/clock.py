"""Telling the time spent compiling from the time spent running."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax


@contextmanager
def timed() -> Iterator[dict[str, float]]:
    """Yield a dict that holds ``compile_seconds`` and ``run_seconds`` once the block has ended."""
    spans: list[tuple[float, float]] = []

    def listen(event: str, start_time: float, end_time: float, **_: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start_time, end_time))

    seconds: dict[str, float] = {}
    jax.monitoring.register_event_time_span_listener(listen)
    began = time.perf_counter()
    try:
        yield seconds
    finally:
        total = time.perf_counter() - began
        jax.monitoring.unregister_event_time_span_listener(listen)
        compiling = reached = 0.0
        for start, end in sorted(spans):  # traces nest, and threads overlap
            compiling += max(end - max(start, reached), 0)
            reached = max(reached, end)
        seconds |= {"compile_seconds": compiling, "run_seconds": max(total - compiling, 0)}
