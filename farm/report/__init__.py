"""One self-contained HTML page about the farm, or about one sweep."""

from farm.report.page import render

__all__ = ["render"]
