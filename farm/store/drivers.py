"""The process that drives a sweep, and whether it is still alive."""

import os
import socket
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Driver:
    host: str
    pid: int
    #: Where `pid` has its meaning, if the system says. A host name will not do: containers can share one.
    pid_space: str | None
    #: Clock ticks from boot to the process's start, which tell it from a later process with the same id.
    started: int | None

    def has_died(self) -> bool:
        """False unless it is certain, which it can be only for a process that this one can see."""
        if self.pid_space is None or self.pid_space != _pid_space():
            return False
        hidden = False
        try:
            os.kill(self.pid, 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            # It is another user's. The system may hide those from psutil, which then takes them for dead.
            hidden = True
        try:
            return _started(self.pid) != self.started
        except psutil.Error:
            return not hidden


def this_driver() -> Driver:
    return _driver(os.getpid())


@cache
def _driver(pid: int) -> Driver:
    return Driver(socket.gethostname(), pid, _pid_space(), _started(pid))


def _pid_space() -> str | None:
    """Linux's ids for this boot and this process namespace. psutil offers neither."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return None


def _started(pid: int) -> int | None:
    """None for a zombie. Counted from boot, so that setting the clock does not change it."""
    booted = psutil.boot_time()
    process = psutil.Process(pid)
    if process.status() == psutil.STATUS_ZOMBIE:
        return None
    return round((process.create_time() - booted) * os.sysconf("SC_CLK_TCK"))
