"""Finds, hashes, fetches and converts models' weights."""

from farm.models.sources import fetch, fetch_adapter, fetch_gguf

__all__ = ["fetch", "fetch_adapter", "fetch_gguf"]
