"""Packages that are compiled on the node, and everything that changes what comes out.

uv keeps a wheel that it has built under the source's name alone. A CPU build of llama.cpp would then be
handed to a target that asks for CUDA, so each recipe builds in a cache of its own.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from packaging.requirements import Requirement

from farm.environments.uv import Unsolvable, run_uv
from farm_workers import hardware
from farm_workers.secrets import is_secret

#: The variables that compilers and the engines' build scripts are known to read.
_STEERS_BUILDS = re.compile(
    r"(CMAKE|SKBUILD|NVCC)_\w+|FORCE_CMAKE|CC|CXX|(C|CXX|CPP|LD|CUDA)FLAGS|CUDA(CXX|ARCHS|HOSTCXX|_HOME|_PATH)"
    r"|HIPCXX|ROCM_(HOME|PATH)|TORCH_CUDA_ARCH_LIST|PYTORCH_ROCM_ARCH|VLLM_(TARGET_DEVICE|USE_PRECOMPILED)"
)
#: Where packages come from is the node's choice, and the engine's modules are not a build script's.
_NOT_FOR_BUILDS = ("PIP_", "UV_", "PYTHONPATH", "PYTHONHOME")


def build_variables(env: Mapping[str, str]) -> dict[str, str]:
    """The part of a target's `env` that its builds get."""
    return {name: value for name, value in env.items() if not name.startswith(_NOT_FOR_BUILDS)}


def steers_builds(env: Mapping[str, str]) -> bool:
    return any(map(_STEERS_BUILDS.fullmatch, env))


def recipe(env: Mapping[str, str], gpus: Sequence[str]) -> list[object]:
    """A build script may read any variable, and compiles for the processors that it finds."""
    inherited = {name: value for name, value in os.environ.items() if _STEERS_BUILDS.fullmatch(name)}
    variables = inherited | build_variables(env)
    cpu = hardware.cpu_info()
    return [
        sorted((name, value) for name, value in variables.items() if not is_secret(name, value)),
        hardware.cpu_model(),
        sorted((cpu.get("flags") or cpu.get("Features", "")).split()),
        sorted(set(gpus)),
    ]


def needing_builds(lines: Sequence[str], install: list[str], scratch: Path) -> list[str]:
    """The lines of a lock that have no wheel for this node. `install` is the command that would take them."""
    urls = {line: Requirement(line).url for line in lines}
    sources = [line for line, url in urls.items() if url and not urlsplit(url).path.endswith(".whl")]
    return sources + _without_wheels([line for line, url in urls.items() if not url], install, scratch)


def _without_wheels(lines: list[str], install: list[str], scratch: Path) -> list[str]:
    """uv says only whether a whole list has wheels, so the list is halved until it does."""
    if not lines:
        return []
    try:
        run_uv([*install, "--dry-run", "--only-binary=:all:", *lines], scratch, "Cannot look for wheels")
    except Unsolvable:
        if len(lines) == 1:
            return lines
        halves = lines[: len(lines) // 2], lines[len(lines) // 2 :]
        return [line for half in halves for line in _without_wheels(half, install, scratch)]
    return []
