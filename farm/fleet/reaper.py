"""Cleans up after this process if it dies, by any means."""

import subprocess
from pathlib import Path

#: Waits on a pipe from its owner. It is a subshell because a dying Ray worker kills its own children.
#: The pause lets processes that are ending stop writing to the folder.
_SCRIPT = '(read _ || {{ {kill}; rm -rf "$1"; sleep 2; rm -rf "$1"; }}); :'
_KILL_GROUP = 'kill -9 "-$2"'
#: Ray's agents would outlive their raylet by a minute.
_KILL_RESIDENTS = 'kill -9 $(grep -lzxF "HOME=$1" /proc/[0-9]*/environ | cut -d/ -f3)'


class Reaper:
    def __init__(self, folder: Path, group: int | None = None) -> None:
        """Unless dismissed, it removes `folder`, a temporary one.

        First it kills the process `group`, or else the processes that were given `folder` as their home.
        """
        script = _SCRIPT.format(kill=_KILL_GROUP if group else _KILL_RESIDENTS)
        self._process = subprocess.Popen(
            ["sh", "-c", script, "sh", str(folder), str(group)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def dismiss(self) -> None:
        self._process.communicate(b"\n")
