"""The loaded libllama: its log, the parts of ggml that the binding leaves out, and its identity."""

from __future__ import annotations

import ctypes
import hashlib
import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from farm_workers.devices import DEVICES, cards
from farm_workers.engines import not_installed
from farm_workers.file_cache import sha256
from farm_workers.hardware import BUILD_FEATURES
from farm_workers.interface import Refused

try:
    import llama_cpp as _binding
except ModuleNotFoundError as error:
    raise not_installed(error, "llama-cpp-python") from error
except (OSError, RuntimeError, AttributeError) as error:
    # An AttributeError is a symbol that the binding wants and this build lacks.
    if "LLAMA_CPP_LIB_PATH" not in os.environ:
        raise
    raise Refused(
        f"cannot use the llama.cpp in LLAMA_CPP_LIB_PATH={os.environ['LLAMA_CPP_LIB_PATH']}: {error}. "
        "Name the folder that holds libllama, built from sources that match this llama-cpp-python"
    ) from error

binding: Any = _binding

#: Widest first, so that a CPU gets the same class here as under torch.
_INSTRUCTIONS = ("AVX512", "AVX2", "AVX", "SSE3", "SVE", "NEON", "VSX", "VXE", "RISCV_V")

_listeners: list[list[str]] = []


def _record(level: int, text: bytes, data: object) -> None:
    # The library logs pieces of tokens, which need not be whole characters.
    line = text.decode(errors="replace")
    for listener in _listeners:
        listener.append(line)
    if not _listeners and _is_complaint(line):
        sys.stderr.write(line)


_LOG_CALLBACK = binding.llama_log_callback(_record)


def _is_complaint(line: str) -> bool:
    return re.search(r"\b(error|failed|requires|does not divide|invalid)\b", line, re.IGNORECASE) is not None


def start() -> None:
    binding.llama_log_set(_LOG_CALLBACK, None)
    binding.llama_backend_init()


@contextmanager
def listening() -> Iterator[list[str]]:
    """Collect the library's log: it returns only a null or a number, and says the rest there."""
    lines: list[str] = []
    _listeners.append(lines)
    try:
        yield lines
    finally:
        _listeners.pop()


def complaints(log: list[str]) -> str:
    return "; ".join(" ".join(line.split()) for line in log if _is_complaint(line) and " - kv " not in line)


def ggml(name: str, result: Any, *arguments: Any) -> Any:
    """A function of the ggml that libllama is linked to, which may be the user's own."""
    return ctypes.CFUNCTYPE(result, *arguments)((name, binding.llama_cpp._lib))


def gpus() -> list[int]:
    """The devices that llama.cpp offloads to."""
    kind = ggml("ggml_backend_dev_type", ctypes.c_int, ctypes.c_void_p)
    get = ggml("ggml_backend_dev_get", ctypes.c_void_p, ctypes.c_size_t)
    devices = [get(index) for index in range(ggml("ggml_backend_dev_count", ctypes.c_size_t)())]
    # 1 is a GPU with its own memory. llama.cpp takes an integrated one, 2, only when there is no other.
    chosen = [d for d in devices if kind(d) == 1] or [d for d in devices if kind(d) == 2]
    return chosen if binding.llama_supports_gpu_offload() else []


def gpu_names() -> list[str]:
    describe = ggml("ggml_backend_dev_description", ctypes.c_char_p, ctypes.c_void_p)
    return [describe(device).decode() for device in gpus()]


def gpu_back_ends() -> set[str]:
    """Such as CUDA or Vulkan."""
    registry = ggml("ggml_backend_dev_backend_reg", ctypes.c_void_p, ctypes.c_void_p)
    name = ggml("ggml_backend_reg_name", ctypes.c_char_p, ctypes.c_void_p)
    return {name(registry(device)).decode() for device in gpus()}


def _features() -> str:
    return str(binding.llama_print_system_info().decode().strip(" |"))


def instructions() -> str:
    """The widest vector instructions that this build uses."""
    enabled = re.findall(r"(\w+) = 1\b", _features())
    return next((name for name in _INSTRUCTIONS if name in enabled), "DEFAULT")


def software(device: str) -> dict[str, str]:
    mapped = _mapped_files()
    facts = {
        "engine_version": binding.__version__,
        "libraries_hash": _libraries_hash(mapped),
        BUILD_FEATURES: _features(),
        "numpy": np.__version__,
        "python": platform.python_version(),
    }
    for key in ("ggml_version", "ggml_commit"):
        if hasattr(binding.llama_cpp._lib, key):
            facts[key] = ggml(key, ctypes.c_char_p)().decode()
    # The files' names carry the full versions.
    keys = {stem: key for key, stem in DEVICES[device].libraries}
    names = (file.name.partition(".so.") for file in mapped)
    facts |= {keys[stem]: version for stem, _, version in names if stem in keys}
    drivers = {card.driver for card in cards(device).values() if card.driver}
    return facts | ({"driver": ", ".join(sorted(drivers))} if drivers else {})


def _mapped_files() -> set[Path]:
    """The files that this process has loaded or, with no /proc, those beside libllama."""
    try:
        lines = Path("/proc/self/maps").read_text().splitlines()
    except OSError:
        return {file.resolve() for file in Path(binding.llama_cpp._lib._name).parent.iterdir()}
    return {Path(line[line.index("/") :]) for line in lines if "/" in line and "x" in line.split()[1]}


def _libraries_hash(mapped: set[Path]) -> str:
    libraries = [file for file in mapped if file.name.startswith(("libllama", "libggml"))]
    digests = sorted({sha256(file) for file in libraries})
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()
