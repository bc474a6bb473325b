"""A server's precision, from what it says of its weights and from the command that started it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from farm_workers.interface import PRECISIONS

_SPELLINGS = {
    "float32": ("float32", "f32", "fp32", "float"),
    "float16": ("float16", "f16", "fp16", "half"),
    "bfloat16": ("bfloat16", "bf16"),
}
_NAMED = {spelling: precision for precision, spellings in _SPELLINGS.items() for spelling in spellings}


def coarsest(*types: str) -> str:
    """Any type that is not a plain float counts as quantised."""
    return max((_NAMED.get(each.lower(), "quantised") for each in types), key=PRECISIONS.index)


def flags(command: str | None, names: str) -> list[str]:
    """The values that a command gives the flags which match `names`."""
    return re.findall(rf"""(?<![\w-])(?:{names})[ =]+["']?([\w-]+)""", command or "")


def of_gguf(entry: Mapping[str, Any]) -> str | None:
    """The type of the weights, from a model's entry in llama-server's list."""
    meta = entry.get("meta")
    if not isinstance(meta, Mapping):
        return None
    size, count, named = meta.get("size"), meta.get("n_params"), meta.get("ftype")
    if not (isinstance(size, int) and isinstance(count, int) and size > 0 and count > 0):
        return None
    if size >= 4 * count:
        return "float32"
    if size < 2 * count:
        return "quantised"
    # Older builds name no type, and the size of float16 is that of the coarser bfloat16.
    return coarsest(named.rpartition(" ")[2]) if isinstance(named, str) and named else "bfloat16"


def of_llama_server(weights: str, command: str | None) -> str:
    """It does not report its cache's type, which is float16 unless it was started with another."""
    return coarsest(weights, "f16", *(caches_of(command) if command else ()))


def caches_of(command: str) -> tuple[str, str]:
    """The types of the keys and of the values, for a server that the farm starts."""

    def given(part: str) -> str:
        variable = f"LLAMA_ARG_CACHE_TYPE_{part.upper()}"
        named = flags(command, f"-ct{part}|--cache-type-{part}|{variable}|--kv[-_]cache[-_]dtype")
        return [os.environ.get(variable) or "f16", *named][-1].replace("auto", "f16")

    return given("k"), given("v")


def quantises(command: str) -> bool:
    return bool(flags(command, "-q|--quantization|--torchao-config"))


def of_command(command: str, folder: str, *, defaults: bool) -> str | None:
    """For a server that was started on a checkpoint, with the flags that vLLM and SGLang share.

    With `defaults`, it is known to choose the checkpoint's 16-bit type when it is given none.
    """
    config = json.loads(Path(folder, "config.json").read_bytes())
    if config.get("quantization_config") or quantises(command):
        return "quantised"
    caches = [each for each in flags(command, r"--[\w-]*cache[-_]dtype") if each != "auto"]
    named = flags(command, "--dtype")[-1:]
    if named in ([], ["auto"]):
        if not defaults:
            return None
        # They narrow a float32 checkpoint to either 16-bit type, as the device prefers.
        is_half = (config.get("dtype") or config.get("torch_dtype")) == "float16"
        named = ["float16" if is_half else "bfloat16"]
    return coarsest(*named, *caches)
