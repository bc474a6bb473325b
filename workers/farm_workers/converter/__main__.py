"""Answers one line of JSON with another, until its input ends. Its argument is llama.cpp's source folder.

Importing torch takes longer than converting a small model, so that is done once. Each request then gets a
forked process, since the converter keeps state in its classes.
"""

from __future__ import annotations

import json
import os
import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

from farm_workers.converter.scripts import Scripts
from farm_workers.interface import Refused, Unsupported
from farm_workers.protocol import Failure


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    scripts = Scripts(Path(sys.argv[1]))
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            try:
                print(json.dumps(_answer(scripts, **json.loads(line))), file=replies, flush=True)
                os._exit(0)
            finally:
                os._exit(1)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            ended = {
                "failure": Failure.INFRASTRUCTURE.value,
                "cause": f"the converter ended with status {status}",
            }
            print(json.dumps(ended), file=replies, flush=True)


def _answer(scripts: Scripts, task: str, **arguments: Any) -> dict[str, str]:
    try:
        # Each task is a module. They import gguf, which by now is the converter's own copy.
        import_module(f"farm_workers.converter.{task}").write(scripts, **arguments)
    except Unsupported as error:
        return {"failure": Failure.UNSUPPORTED.value, "cause": str(error)}
    except Refused as error:
        return {"failure": Failure.REFUSED.value, "cause": str(error)}
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        words = " ".join(f"{type(error).__name__}: {error}".split())
        # The system's errors have a number, and those that a library makes up have none.
        of_node = isinstance(error, MemoryError) or getattr(error, "errno", None) not in (None, 2)
        return {
            "failure": (Failure.INFRASTRUCTURE if of_node else Failure.REFUSED).value,
            "cause": f"llama.cpp's converter failed in {Path(place.filename).name}, {place.name}: {words}",
        }
    return {}


if __name__ == "__main__":
    main()
