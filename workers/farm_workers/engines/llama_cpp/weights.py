"""The GGUF file that a target loads: quantised once, and known by its hash."""

from __future__ import annotations

import ctypes
import os
import re
from pathlib import Path

from farm_workers.cache_names import name_of, note_use
from farm_workers.engines.llama_cpp import library
from farm_workers.engines.llama_cpp.library import binding
from farm_workers.file_cache import file_hash, once, quantised_place
from farm_workers.interface import Refused, Target

#: llama.cpp's names for unquantised types, with the farm's.
DTYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}


def file_types() -> dict[str, int]:
    """Every `quant` that this llama-cpp-python knows, with its number in a GGUF."""
    found = (re.fullmatch("LLAMA_FTYPE_(?:ALL|MOSTLY)_(.+)", name) for name in vars(binding))
    return {match[1].lower(): getattr(binding, match[0]) for match in found if match}


def wanted_quant(target: Target) -> str | None:
    """The type of file that the target asks for, if it asks."""
    if target.quant is not None:
        if target.quant.lower() not in file_types():
            raise Refused(f"llama.cpp has no quant {target.quant!r}. Use one of: {', '.join(file_types())}")
        return target.quant.lower()
    if target.dtype is None:
        return None
    for quant, dtype in DTYPES.items():
        if dtype == target.dtype:
            return quant
    raise Refused(f"llama.cpp has no dtype {target.dtype!r}. Use {', '.join(DTYPES.values())}, or `quant`")


def quantised(source: Path, quant: str, cache: Path, threads: int) -> Path:
    """A float32 GGUF at another type.

    The library's version is no part of the name. Every release is given the file that the first
    one made, so that a new quantiser is not mistaken for a new kernel.
    """
    if quant == "f32":
        return source

    def make(file: Path) -> None:
        parameters = binding.llama_model_quantize_default_params()
        parameters.ftype, parameters.nthread = file_types()[quant], threads
        with library.listening() as log:
            if binding.llama_model_quantize(os.fsencode(source), os.fsencode(file), ctypes.byref(parameters)):
                raise Refused(f"llama.cpp cannot quantise this model to {quant}: {library.complaints(log)}")

    file = once(quantised_place(cache, file_hash(source, cache), quant), make)
    return note_use(cache, file, f"{name_of(cache, source) or source.name}, {quant}")
