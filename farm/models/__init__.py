"""Finds, hashes, fetches and converts models' weights."""

from farm.models.sources import fetch, fetch_gguf

__all__ = ["fetch", "fetch_gguf"]
