"""An engine in a child process: started in its own interpreter, watched, and never left behind."""

import errno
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
from farm.fleet.faults import InfrastructureFault, tells_of_full_disk
from farm.fleet.reaper import Reaper
from farm.plan import Target
from farm_workers.request import Load, dump_loads
from farm_workers.secrets import scrub
from farm_workers.spool import DISK_FULL_STATUS, Message, message_path, read_message

#: How far an engine may run ahead of the database before it has to wait.
_SPOOL_BYTES = 2 << 30
_POLL_SECONDS = 0.01
_MEMORY_CHECK_SECONDS = 0.2
_LOG_TAIL_BYTES = 4000

#: No engine sends these to itself. SIGKILL may be an operator's or the kernel's, short of memory.
_OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)
_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE)
#: With less than this free, an engine that dies is taken to have died of it.
_FULL_BYTES = 64 << 10


class EngineDied(FarmError):
    """The process did not start, or ended or had to be ended before it was done."""


class EngineLost(EngineDied, InfrastructureFault):
    """It was killed from outside, or its node ran short, so another try may succeed."""


class EngineProcess:
    def __init__(self, python: str, target: Target, threads: int, loads: list[Load]) -> None:
        self._target = target
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="farm-spool-"))
        except OSError as error:
            raise EngineLost(f"cannot make a spool in TMPDIR: {error}") from error
        self._next = 0
        self._waited = 0.0
        self._memory_checked = 0.0
        # Only this package is put on the path: the rest of the farm's environment is not the target's.
        library = self._folder / "lib"
        self._env = engine_environment(target, threads, library)
        limit = min(_SPOOL_BYTES, shutil.disk_usage(self._folder).free // 4)
        try:
            library.mkdir()
            (library / "farm_workers").symlink_to(Path(farm_workers.__file__).parent)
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
            kind = EngineLost if error.errno in _SHORTAGES else EngineDied
            raise kind(f"cannot start {python}: {error.strerror}") from error
        self._reaper = Reaper(self._folder, self._process.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._kill()
        shutil.rmtree(self._folder, ignore_errors=True)
        self._reaper.dismiss()

    def receive(self) -> Message:
        """The next message. Only time spent waiting for the engine counts towards its timeout."""
        path = message_path(self._folder, self._next)
        while True:
            self._check_memory()
            ended = self._process.poll() is not None
            if path.exists():
                break
            if ended:
                raise self._death(self._process.returncode)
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
        if message.kind == "error" and tells_of_full_disk(message.fields["reason"]):
            raise EngineLost(f"a disk on the node is full ({self.scrub(message.fields['reason'])})")
        if message.kind != "block":
            self._waited = 0.0
        return message

    def log_tail(self) -> str:
        with (self._folder / "log").open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
            return self.scrub(log.read().decode(errors="replace").strip())

    def scrub(self, text: str) -> str:
        return scrub(text, self._env, self._target.options)

    def _death(self, status: int) -> EngineDied:
        if -status in _OUTSIDE_SIGNALS:
            why = ", perhaps because the node ran out of memory" if -status == signal.SIGKILL else ""
            return EngineLost(f"the engine was killed ({signal.Signals(-status).name}){why}")
        if status == DISK_FULL_STATUS or shutil.disk_usage(self._folder).free < _FULL_BYTES:
            return EngineLost(f"the disk of the spool, {self._folder.parent}, is full")
        if tells_of_full_disk(self.log_tail()):
            return EngineLost("the engine stopped because a disk on the node is full")
        if status < 0:
            return EngineDied(f"the engine crashed ({signal.Signals(-status).name})")
        return EngineDied(f"the engine exited with status {status} before it was done")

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


def engine_environment(target: Target, threads: int, library: Path) -> Mapping[str, str]:
    # Without bytecode, every start of an engine takes three times as long.
    dropped = ("RAY_", "PYTHONDONTWRITEBYTECODE", "FARM_DB", "PGPASSWORD")
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    env |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    env |= {"PYTHONUNBUFFERED": "1"} | target.env
    if not target.gpus:
        env["CUDA_VISIBLE_DEVICES"] = ""
    elif reserved := os.environ.get("CUDA_VISIBLE_DEVICES"):
        # Ray's choice beats the target's, and its indices are those of nvidia-smi.
        env["CUDA_VISIBLE_DEVICES"] = ",".join(reserved.split(",")[: target.gpus])
        env.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    search = [target.env.get("PYTHONPATH"), str(library), os.environ.get("PYTHONPATH")]
    return env | {"PYTHONPATH": os.pathsep.join(filter(None, search))}
