"""Starts engine processes. Where it can, it forks them from a template, which spares each its imports.

A template serves only engines with the very same interpreter and variables, since libraries read those as
they load. It never touches a model, so no engine inherits anything from an earlier one.
"""

from __future__ import annotations

import atexit
import json
import os
import signal
import socket
import struct
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from farm_workers.reaper import Reaper

#: Each holds some 400 MB while it waits.
_MOST_IDLE = 2
_REPLY_BYTES = 32
#: The ids of a process, its user and its group.
_SENDER = struct.Struct("3i")


@dataclass(frozen=True)
class Call:
    #: The first is the spool.
    arguments: Sequence[str]
    #: Variables for this process alone.
    mark: Mapping[str, str]
    request: IO[bytes]
    log: IO[bytes]


class Forked:
    """A process with as much of `Popen` as the supervisor needs. Its template reports its end."""

    def __init__(self, pid: int, line: socket.socket) -> None:
        self.pid, self._line = pid, line
        self.returncode: int | None = None

    def poll(self) -> int | None:
        with suppress(BlockingIOError):
            self._hear(0)
        return self.returncode

    def wait(self) -> None:
        self._hear(None)

    def send_signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def _hear(self, timeout: float | None) -> None:
        if self.returncode is None:
            self._line.settimeout(timeout)
            # A template that was killed says nothing, and its engine counts as killed too.
            self.returncode = int(self._line.recv(_REPLY_BYTES) or -signal.SIGKILL)


Process = subprocess.Popen[bytes] | Forked


@dataclass(frozen=True)
class Program:
    python: str
    #: The folder of `farm_workers`.
    package: Path
    #: Gives the variables, for the folder from which `farm_workers` is to be imported.
    env: Callable[[Path], dict[str, str]]
    #: The module that a template would import, if there can be one.
    shared: str | None

    @contextmanager
    def started(self, call: Call, timeout: float) -> Iterator[Process]:
        """The caller must end the process, and wait for it, within the block."""
        template, process = self._fork(call, timeout) if self.shared else (None, None)
        if not (template and process):
            # If a template's imports failed, this process shows why in its log.
            words = ["farm_workers", *call.arguments]
            yield self.spawn(words, Path(call.arguments[0], "lib"), call.mark, call.request, call.log)
            return
        try:
            yield process
        finally:
            if process.returncode is None:
                template.close()
            else:
                with _lock:
                    _idle.append(template)
                dismiss(keep=_MOST_IDLE)

    def spawn(
        self, words: Sequence[str], library: Path, mark: Mapping[str, str], stdin: Any, log: Any
    ) -> subprocess.Popen[bytes]:
        library.mkdir()
        (library / "farm_workers").symlink_to(self.package)
        return subprocess.Popen(
            [self.python, "-m", *words],
            stdin=stdin,
            stdout=log,
            stderr=log,
            env={**self.env(library), **mark},
            cwd=library,
            start_new_session=True,
        )

    def _fork(self, call: Call, timeout: float) -> tuple[_Template, Forked | None]:
        key = self.python, self.package, self.shared, self.env(Path())
        with _lock:
            if template := next((each for each in _idle if each.key == key), None):
                _idle.remove(template)
        if template and (process := template.fork(call, timeout)):
            return template, process
        template = _Template(key, self)
        return template, template.fork(call, timeout)


class _Template:
    """The owner's side of `farm_workers.template`."""

    def __init__(self, key: object, program: Program) -> None:
        self.key = key
        with ExitStack() as stack:
            reaper = stack.enter_context(Reaper("farm-template-"))
            self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            stack.enter_context(self._line)
            self._line.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, True)
            with theirs:
                words = ["farm_workers.template", str(program.shared)]
                process = program.spawn(words, reaper.folder / "lib", reaper.mark, theirs, subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            reaper.add_group(process.pid)
            self.close = stack.pop_all().close

    def fork(self, call: Call, timeout: float) -> Forked | None:
        """None if its imports failed or are out of date. It is then closed."""
        text = json.dumps({"arguments": call.arguments, "mark": call.mark}).encode()
        with ExitStack() as stack, suppress(OSError, ValueError):
            stack.callback(self.close)
            self._line.settimeout(timeout)
            socket.send_fds(self._line, [text], [call.request.fileno(), call.log.fileno()])
            # The kernel names the sender. Its own idea of its id is wrong if `python` runs in a container.
            said, [(*_, sender)], *_ = self._line.recvmsg(_REPLY_BYTES, socket.CMSG_SPACE(_SENDER.size))
            if said:
                stack.pop_all()
                return Forked(_SENDER.unpack(sender)[0], self._line)
        return None


_idle: list[_Template] = []
_lock = threading.Lock()


@atexit.register
def dismiss(keep: int = 0) -> None:
    """End the idle templates, but for the latest few."""
    with _lock:
        while len(_idle) > keep:
            _idle.pop(0).close()
