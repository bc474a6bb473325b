"""Finds the cause of a regression: the release with `bisect`, and the module with `explain`."""
