"""The faults. Each strikes a running driver's sweep, and repairs what it broke once the driver has ended."""

from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from tests.drill.lab import wait_for


@dataclass(frozen=True)
class Fault:
    name: str
    #: A context manager of the lab and the driver. It yields false if it found nothing to strike.
    strike: Callable
    #: What the farm says when it has been hit.
    sign: str = ""
    databases: tuple[str, ...] = ("sqlite", "postgresql")
    needs_mount: bool = False
    database_on_disk: bool = False


def _victim(find, driver):
    found = wait_for(find, unless=lambda: driver.poll() is not None)
    return found[0] if found else None


def _kill(process):
    if process:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return process


@contextmanager
def kill_engine(lab, driver):
    yield _kill(_victim(lab.engines, driver))


@contextmanager
def kill_worker(lab, driver):
    yield _kill(_victim(lab.workers, driver))


@contextmanager
def kill_node(lab, driver):
    worker, name = _victim(lab.workers, driver), None
    if worker:
        with suppress(psutil.NoSuchProcess):
            name = worker.parent().environ()["DRILL_NODE"]
            lab.cluster.kill_node(name)
    yield name
    if name:
        lab.add_node(name)


@contextmanager
def kill_driver(lab, driver):
    driver.kill()
    yield driver.wait() == -9


@contextmanager
def restart_database(lab, driver):
    lab.postgres.stop()
    struck = driver.poll() is None
    lab.postgres.start()
    yield struck


@contextmanager
def fill_disk(lab, driver):
    # Spools that are cleared away make room again, so it is kept full.
    wait_for(lab.fill_disk, unless=lambda: driver.poll() is not None)
    lab.free_disk()
    yield True


@contextmanager
def limit_files(lab, driver):
    """A full disk as one worker and its engines see it, which needs no right to mount."""
    if worker := _victim(lab.workers, driver):
        with suppress(psutil.NoSuchProcess):
            for process in (worker, *worker.children()):
                process.rlimit(psutil.RLIMIT_FSIZE, (0, 0))
    yield worker


FAULTS = (
    Fault("kill -9 engine", kill_engine, "the engine was killed"),
    Fault("kill -9 worker", kill_worker, "the Ray worker died"),
    Fault("kill -9 node", kill_node, r"the node \w+ (was lost|is not in the cluster)"),
    Fault("kill -9 driver", kill_driver),
    Fault("database restart", restart_database, databases=("postgresql",)),
    Fault("full disk: spool", fill_disk, "is full|No space left", needs_mount=True),
    Fault("full disk: SQLite", fill_disk, "database or disk is full", ("sqlite",), True, True),
    Fault("full disk: PostgreSQL", fill_disk, "could not extend file", ("postgresql",), True, True),
    Fault("file size limit", limit_files, "is full|File too large|disk I/O error", ("sqlite",)),
)
