"""GGUF files for llama.cpp: made from a model's folder, or checked against it."""

from farm.models.convert.adapter_file import adapter_gguf
from farm.models.convert.gguf_file import gguf_for
from farm.models.convert.vocabulary_check import check_vocabulary

__all__ = ["adapter_gguf", "check_vocabulary", "gguf_for"]
