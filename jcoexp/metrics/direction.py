"""Whether more of a metric is better."""

from collections.abc import Callable
from typing import Any


def metric[F: Callable[..., Any]](*, higher_is_better: bool) -> Callable[[F], F]:
    """Mark a function as a metric, so that a sweep knows which of its settings is best."""

    def declare(function: F) -> F:
        function.higher_is_better = higher_is_better  # type: ignore[attr-defined]
        return function

    return declare
