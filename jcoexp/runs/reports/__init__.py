"""One HTML page about a result or a sweep."""

from jcoexp.runs.reports.page import report

__all__ = ["report"]
