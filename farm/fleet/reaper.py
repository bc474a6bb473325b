"""Cleans up after this process if it dies, by any means."""

import subprocess
from pathlib import Path

#: Waits on a pipe from its owner. It is a subshell because a dying Ray worker kills its own children.
#: The pause lets processes that are ending stop writing to the folder.
_SCRIPT = '(read _ || { [ -z "$2" ] || kill -9 "-$2"; rm -rf "$1"; sleep 2; rm -rf "$1"; }); :'


class Reaper:
    def __init__(self, folder: Path, group: int | None = None) -> None:
        """Unless dismissed, it kills the process `group` and removes `folder`."""
        self._process = subprocess.Popen(
            ["sh", "-c", _SCRIPT, "sh", str(folder), str(group or "")],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def dismiss(self) -> None:
        self._process.communicate(b"\n")
