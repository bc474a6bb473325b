"""`python -m farm_workers.template MODULE` imports an engine, and forks a process for each call on its input.

Each process says that it has begun, and the template later sends its exit status.
"""

from __future__ import annotations

import json
import os
import socket
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from farm_workers.collector import importing

_CALL_BYTES = 1 << 16


def serve(module: str) -> None:
    line = socket.socket(fileno=os.dup(0))
    with importing():
        from farm_workers.__main__ import main

        import_module(module)
    named = (getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values()))
    # A folder on the search path changes when a package is installed or removed.
    watched = [path for path in (*sys.path, *named) if isinstance(path, str)]
    imported = _stamps(watched)
    while True:
        text, files, *_ = socket.recv_fds(line, _CALL_BYTES, 2)
        # No text means that the owner has gone.
        # Only the forking thread lives on in a fork, so a library that has started others would hang there.
        if not text or threading.active_count() > 1 or _stamps(watched) != imported:
            return
        if not (pid := os.fork()):
            os.setsid()
            # Sent from here, so that the owner never signals a process group that does not exist yet.
            line.send(b"begun")
            line.close()
            _become(text, *files)
            main()
        for each in files:
            os.close(each)
        line.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _become(text: bytes, request: int, log: int) -> None:
    call = json.loads(text)
    for standard, file in enumerate((request, log, log)):
        os.dup2(file, standard)
    os.environ.update(call["mark"])
    sys.argv[1:] = call["arguments"]
    os.chdir(sys.argv[1])


def _stamps(paths: Sequence[str]) -> dict[str, int]:
    found = {}
    for path in paths:
        with suppress(OSError):
            found[path] = os.stat(path).st_ctime_ns
    return found


if __name__ == "__main__":
    serve(sys.argv[1])
