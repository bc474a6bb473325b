"""Compiles inner loops with numba.

numba's cache notices changes to a function's own file only, so a compiled function calls no
compiled function of another file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(*fastmath: str) -> Callable[[_Function], _Function]:
    """Machine code that releases the GIL and takes only the named liberties with floating point."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": set(fastmath)}

    def decorate(function: _Function) -> _Function:
        try:
            return cast(_Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:
            # Neither the install nor the user's cache directory is writable: compile in each process.
            return cast(_Function, numba.njit(**options)(function))

    return decorate
