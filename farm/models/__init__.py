"""Resolving, hashing and fetching models."""

from farm.models.fetching import fetch, fetch_gguf

__all__ = ["fetch", "fetch_gguf"]
