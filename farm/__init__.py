"""A regression farm for LLM inference numerics. `farm.api` is loaded when one of its names is first used."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from farm.api import (
        BadInput,
        CallResult,
        CompareResult,
        FarmError,
        PastRun,
        RunResult,
        SweepResult,
        compare_logits,
        history,
        load_logits,
        query,
        submit,
    )

__all__ = [
    "BadInput",
    "CallResult",
    "CompareResult",
    "FarmError",
    "PastRun",
    "RunResult",
    "SweepResult",
    "compare_logits",
    "history",
    "load_logits",
    "query",
    "submit",
]

# Hidden from type checkers, which would otherwise accept any name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'farm' has no attribute {name!r}")
        return getattr(import_module("farm.api"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
