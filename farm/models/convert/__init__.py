"""GGUF files: made by llama.cpp's own converter, checked against a model, or turned back into one."""

from farm.models.convert.files import adapter_gguf, dequantised_folder, gguf_for, trace_of
from farm.models.convert.process import Converter
from farm.models.convert.releases import release_for

__all__ = ["Converter", "adapter_gguf", "dequantised_folder", "gguf_for", "release_for", "trace_of"]
