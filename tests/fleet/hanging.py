"""Holds a sweep in the middle of a run, so that a test can act on it without a race."""

from contextlib import contextmanager, suppress

import psutil

from tests.drill.lab import wait_for
from tests.support.cli import quick_target


def hanging_target(folder, path="decode", **keys):
    """Its engine hangs the first time that it takes `path`."""
    fault = {"do": "hang", "paths": [path], "once": str(folder / "once"), "pids": str(folder / "pids")}
    return quick_target(fault=fault, **keys)


@contextmanager
def held_sweep(farm, job, *flags):
    """Yields the driver, and the hanging engine with its child and its Ray worker."""
    pids = farm.folder / "pids"
    with farm.start("submit", farm.write(job), "--json", *flags) as driver:
        try:
            text = wait_for(lambda: pids.exists() and pids.read_text(), lambda: driver.poll() is not None)
            assert text, driver.communicate()
            yield driver, [psutil.Process(int(pid)) for pid in text.split()]
        finally:
            driver.kill()


def wait_until_gone(processes):
    wait_for(lambda: not any(map(_is_alive, processes)), seconds=120)


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
