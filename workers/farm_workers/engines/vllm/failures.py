"""Tells a model that vLLM cannot run from wrong settings and from a crash.

vLLM has no exception class for what it does not support, so this goes by its words. Calling a new fault
unsupported hides nothing: what a series could do before and cannot now is an error.
"""

from __future__ import annotations

import re
import traceback

from farm_workers.interface import Refused, Unsupported

_CANNOT = re.compile(r"unsupported|not (yet |currently )?support|only support|no longer support", re.I)
_NO_KERNEL = re.compile(r"'_OpNamespace' '\w+' object has no attribute '(\w+)'")


def explain(error: Exception) -> Unsupported | Refused | None:
    """What a failure to load means for the run; None for a crash."""
    words = str(error)
    if callable(details := getattr(error, "errors", None)):
        # pydantic's own text repeats all of the arguments, which may hold a token.
        words = "; ".join(" ".join([*map(str, entry["loc"]), entry["msg"]]) for entry in details())
    words = " ".join(words.partition("Supported architectures:")[0].split()).removeprefix("Value error, ")

    if kernel := _NO_KERNEL.search(words):
        return Unsupported(f"this build of vLLM has no `{kernel[1]}` kernel, which the model needs")
    if "unexpected keyword argument" in words and "EngineArgs" in words:
        return Refused(f"vLLM does not know one of the target's `options`: {words}")
    # Python's own "unsupported operand" is a TypeError, and a crash like any other.
    if not isinstance(error, TypeError) and (isinstance(error, NotImplementedError) or _CANNOT.search(words)):
        return Unsupported(f"vLLM cannot run this model here: {words}")
    if isinstance(error, AssertionError) and error.__traceback__:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        if frame.name == "__init__" and re.match(r"assert .*\bconfig\.", frame.line or ""):
            return Unsupported(f"vLLM does not implement this model's config: `{frame.line}` fails")
    if isinstance(error, ValueError):
        return Refused(f"vLLM rejects the model or the target's settings: {words}")
    return None
