"""An engine in a child process: started in its own interpreter, watched, and never left behind."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

import psutil

import farm_workers
from farm.errors import FarmError
from farm.plan import Target
from farm.secrets import scrub
from farm_workers.request import Load, dump_loads
from farm_workers.spool import Message, message_path, read_message

#: How far an engine may run ahead of the database before it has to wait.
_SPOOL_BYTES = 2 << 30
_POLL_SECONDS = 0.01
_MEMORY_CHECK_SECONDS = 0.2
_LOG_TAIL_BYTES = 4000

#: Waits on a pipe from the task. If the task dies, by any means, it ends the engine and cleans up.
_REAPER = 'read _ || { kill -9 "-$1"; rm -rf "$2"; }'


class EngineDied(FarmError):
    """The process did not start, or ended or had to be ended before it was done."""


class EngineProcess:
    def __init__(self, python: str, target: Target, threads: int, loads: list[Load]) -> None:
        self._target = target
        self._folder = Path(tempfile.mkdtemp(prefix="farm-spool-"))
        self._next = 0
        self._waited = 0.0
        self._memory_checked = 0.0
        # Only this package is put on the path: the rest of the farm's environment is not the target's.
        library = self._folder / "lib"
        library.mkdir()
        (library / "farm_workers").symlink_to(Path(farm_workers.__file__).parent)
        self._env = _environment(target, threads, library)
        limit = min(_SPOOL_BYTES, shutil.disk_usage(self._folder).free // 4)
        try:
            with (self._folder / "log").open("wb") as log, tempfile.TemporaryFile() as request:
                request.write(dump_loads(loads).encode())
                request.seek(0)
                self._process = subprocess.Popen(
                    [python, "-m", "farm_workers", str(self._folder), str(limit)],
                    stdin=request,
                    stdout=log,
                    stderr=log,
                    env=self._env,
                    cwd=library,
                    start_new_session=True,
                )
        except OSError as error:
            shutil.rmtree(self._folder)
            raise EngineDied(f"cannot start {python}: {error.strerror}") from error
        reaper = ["sh", "-c", _REAPER, "sh", str(self._process.pid), str(self._folder)]
        self._reaper = subprocess.Popen(reaper, stdin=subprocess.PIPE, start_new_session=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._kill()
        self._reaper.communicate(b"\n")
        shutil.rmtree(self._folder, ignore_errors=True)

    def receive(self) -> Message:
        """The next message. Only time spent waiting for the engine counts towards its timeout."""
        path = message_path(self._folder, self._next)
        while True:
            self._check_memory()
            ended = self._process.poll() is not None
            if path.exists():
                break
            if ended:
                raise EngineDied(_describe_exit(self._process.returncode))
            if self._waited > self._target.timeout:
                self._process.send_signal(signal.SIGUSR1)
                time.sleep(0.3)
                raise EngineDied(
                    f"the engine hung, or needs a `timeout` longer than {self._target.timeout:g} s"
                )
            before = time.monotonic()
            time.sleep(_POLL_SECONDS)
            self._waited += time.monotonic() - before
        message = read_message(path)
        path.unlink()
        self._next += 1
        if message.kind != "block":
            self._waited = 0.0
        return message

    def log_tail(self) -> str:
        with (self._folder / "log").open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
            return self.scrub(log.read().decode(errors="replace").strip())

    def scrub(self, text: str) -> str:
        return scrub(text, self._env, self._target.options)

    def _family(self) -> list[psutil.Process]:
        if self._process.returncode is not None:
            return []
        try:
            process = psutil.Process(self._process.pid)
            return [process, *process.children(recursive=True)]
        except psutil.Error:
            return []

    def _check_memory(self) -> None:
        limit = self._target.memory
        if limit is None or time.monotonic() - self._memory_checked < _MEMORY_CHECK_SECONDS:
            return
        self._memory_checked = time.monotonic()
        used = 0
        for process in self._family():
            with suppress(psutil.Error):
                used += process.memory_info().rss
        if used > limit:
            raise EngineDied(
                f"the engine ran out of memory: it used {used / 2**30:.2f} GiB of the "
                f"{limit / 2**30:.2f} GiB that `memory` allows"
            )

    def _kill(self) -> None:
        # The group catches orphans; the family catches children that left the group.
        family = self._family()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()


def _environment(target: Target, threads: int, library: Path) -> Mapping[str, str]:
    # Without bytecode, every start of an engine takes three times as long.
    dropped = ("RAY_", "PYTHONDONTWRITEBYTECODE", "FARM_DB")
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    env |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    env |= {"PYTHONUNBUFFERED": "1"} | target.env
    if not target.gpus:
        env["CUDA_VISIBLE_DEVICES"] = ""
    search = [target.env.get("PYTHONPATH"), str(library), os.environ.get("PYTHONPATH")]
    return env | {"PYTHONPATH": os.pathsep.join(filter(None, search))}


def _describe_exit(status: int) -> str:
    if status == -signal.SIGKILL:
        return "the engine was killed (SIGKILL), which usually means that the node ran out of memory"
    if status < 0:
        return f"the engine crashed ({signal.Signals(-status).name})"
    return f"the engine exited with status {status} before it was done"
