"""Keeps Python's cycle collector away from imports, which make many objects and free next to none."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """For a process's large imports, before it holds any data: no cycle that exists by then is ever freed."""
    modules, collecting = len(sys.modules), gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # A process that has been here before may hold garbage by now.
        if len(sys.modules) > modules:
            gc.freeze()
        if collecting:
            gc.enable()


@contextmanager
def imports_kept_frozen() -> Iterator[None]:
    """For a library that freezes the heap and thaws it. Each collection would then walk the imports again."""
    real = {"freeze": gc.freeze, "unfreeze": gc.unfreeze}
    vars(gc).update(dict.fromkeys(real, lambda: None))
    try:
        yield
    finally:
        vars(gc).update(real)
