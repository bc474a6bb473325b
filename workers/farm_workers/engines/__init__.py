"""The table from an engine's name to its class."""

from __future__ import annotations

from importlib import import_module
from importlib.metadata import entry_points

from farm_workers.interface import Engine, Refused, Target

ENTRY_POINT_GROUP = "logit_farm.engines"

_BUILT_IN = {
    "transformers": "farm_workers.engines.transformers:TransformersEngine",
    "llama.cpp": "farm_workers.engines.llama_cpp:LlamaCppEngine",
    "vllm": "farm_workers.engines.vllm:VllmEngine",
}

_DISTRIBUTIONS = {"llama_cpp": "llama-cpp-python"}


def known() -> dict[str, str]:
    """Every engine's name, with its class as `module:Class`."""
    return {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)} | _BUILT_IN


def start(target: Target) -> Engine:
    """Import and start a target's engine, given by name or as `module:Class`."""
    module, _, name = known().get(target.engine, target.engine).partition(":")
    if not name:
        raise Refused(f"the engine {target.engine!r} is not installed in this target's environment")
    try:
        engine: Engine = getattr(import_module(module), name)(target)
    except ModuleNotFoundError as error:
        missing = (error.name or module).partition(".")[0]
        package = _DISTRIBUTIONS.get(missing, missing)
        raise Refused(
            f"{error} in this target's environment. Run `pip install {package}` there, "
            f"or give the target `packages: [{package}]`"
        ) from error
    return engine
