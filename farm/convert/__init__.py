"""GGUF files for llama.cpp: made from a model's folder, or checked against it."""

from farm.convert.vocabulary_check import check_vocabulary
from farm.convert.writing import gguf_for

__all__ = ["check_vocabulary", "gguf_for"]
