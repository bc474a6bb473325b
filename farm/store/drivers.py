"""Which process drives a sweep. Only one does at a time, and one that has been replaced can end nothing."""

import os
import socket
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, func, select

from farm.store.columns import Moment

#: A driver beats every two seconds, but on SQLite it may have to wait for other writers.
SILENCE = timedelta(seconds=30)


def this_driver() -> dict[str, Any]:
    pid = os.getpid()
    return {"host": socket.gethostname(), "pid": pid, "pid_space": _pid_space(), "started": _started(pid)}


def is_driven(connection: Connection, sweep: Any) -> bool:
    """A driver on this machine is seen to die at once; any other is missed when it goes quiet."""
    if sweep.driver is None or _has_died(sweep.driver):
        return False
    # The database's clock, since the driver's and this machine's may differ.
    clock = connection.execute(select(func.current_timestamp(type_=Moment))).scalar_one()
    return bool(clock - sweep.heartbeat_at <= SILENCE)


def _has_died(driver: Mapping[str, Any]) -> bool:
    if driver["pid_space"] is None or driver["pid_space"] != _pid_space():
        return False
    try:
        os.kill(driver["pid"], 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        # Another user's process, which /proc may hide.
        return _started(driver["pid"]) not in (None, driver["started"])
    return bool(_started(driver["pid"]) != driver["started"])


def _pid_space() -> str | None:
    """Where a process id has its meaning. A host name will not do: containers can share one."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return None


def _started(pid: int) -> int | None:
    """In ticks since boot, which tells a process from a later one with its id. None if it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if fields[0] == b"Z" else int(fields[19])
