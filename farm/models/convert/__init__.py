"""GGUF files for llama.cpp: made from a model's folder, or checked against it."""

from farm.models.convert.vocabulary_check import check_vocabulary
from farm.models.convert.writing import gguf_for

__all__ = ["check_vocabulary", "gguf_for"]
