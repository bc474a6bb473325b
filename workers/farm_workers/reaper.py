"""Leaves no process and no temporary folder behind, however this process is stopped."""

from __future__ import annotations

import atexit
import math
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

_MARK = "FARM_REAPER"
#: Tidying up after an interruption takes a few seconds. Only if it takes longer can it be interrupted too.
_TIDYING_SECONDS = 10

#: It runs in a subshell because a dying Ray worker kills its own children.
_SCRIPT = f"""(
    clear_away() {{
        for _ in $(seq 100); do
            marked=$(grep -lzxF "{_MARK}=$1" /proc/[0-9]*/environ | cut -d/ -f3)
            [ "$marked" ] || break
            kill -9 $marked
            sleep 0.05
        done
        rm -rf "$1"
    }}
    group= dismissed=
    while read line; do
        [ "$line" ] || {{ dismissed=yes; break; }}
        group=$line
    done
    [ "$group" ] && kill -9 "-$group"
    clear_away "$1"
    # An owner that died may have been starting a process, whose mark could not be read yet.
    [ "$dismissed" ] || {{ sleep 2; clear_away "$1"; }}
); :"""


class Reaper:
    """A shell that waits for the `with` block, or this process, to end.

    It then kills every process that has `mark` in its environment, and removes `folder`. It is a process of
    its own, so neither a second Ctrl-C nor SIGKILL can cut that short.
    """

    def __init__(self, prefix: str, parent: Path | None = None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        #: Children inherit it, so it also finds those that leave their parent's process group.
        self.mark = {_MARK: str(self.folder)}
        try:
            self._shell = subprocess.Popen(
                ["sh", "-c", _SCRIPT, "sh", self.folder],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # Ray's reaper must not kill the reapers that Ray's workers start for their engines.
                env={name: value for name, value in os.environ.items() if name != _MARK},
                start_new_session=True,
            )
        except OSError:
            self.folder.rmdir()
            raise

    def add_group(self, group: int) -> None:
        """Also kill this process group, for processes that overwrite their environment."""
        assert self._shell.stdin is not None
        self._shell.stdin.write(b"%d\n" % group)

    def __enter__(self) -> Reaper:
        return self

    def __exit__(self, *_: object) -> None:
        self._shell.communicate(b"\n")


def interrupt_on(*signals: signal.Signals) -> None:
    """Have these raise `KeyboardInterrupt`, and ignore their repeats while the program tidies up."""
    last = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last > _TIDYING_SECONDS:
            last = time.monotonic()
            # As it exits, Python would hand the signals back to the system, which would end it at once.
            for number in signals:
                atexit.register(signal.signal, number, signal.SIG_IGN)
            raise KeyboardInterrupt

    for number in signals:
        # A signal that is ignored, as under nohup or in a background job, stays ignored.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
