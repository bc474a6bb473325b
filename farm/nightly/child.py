"""A sweep in a process of its own, so that its crash, its memory and its Ray session end with it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from farm_workers.secrets import scrub

_STOP_SECONDS = 60
_TAIL_BYTES = 1500


@dataclass(frozen=True)
class ChildExit:
    status: int
    #: What the command last said, which after a failure is the cause.
    said: str = ""


class Child(Protocol):
    def poll(self) -> ChildExit | None: ...

    def stop(self) -> None: ...


class Command:
    """Runs `farm WORDS`. Secrets go in `env`, where other users cannot list them."""

    def __init__(self, words: Sequence[str], env: Mapping[str, str]) -> None:
        # A file, not a pipe, so that the sweep can finish even if the scheduler is killed.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the process
        self._ending: ChildExit | None = None
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "farm", *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self._log,
            env={**os.environ, **env},
            # Ctrl-C goes to the scheduler alone, which passes it on once.
            start_new_session=True,
        )

    def poll(self) -> ChildExit | None:
        if self._ending is None and self._process.poll() is not None:
            with self._log as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
                tail = "\n" + log.read().decode(errors="replace")
            self._ending = ChildExit(
                self._process.returncode, scrub(tail.rpartition("\nfarm: ")[2].strip(), os.environ)
            )
        return self._ending

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._log.close()
