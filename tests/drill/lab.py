"""What the drill breaks: a Ray cluster, a PostgreSQL server and a small disk, all of its own."""

import errno
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.postgres import Postgres
from tests.support.ray_cluster import RayCluster


@dataclass(frozen=True)
class Lab:
    folder: Path
    cluster: RayCluster
    postgres: Postgres
    #: Holds the nodes' spools, and a database if it is to be filled.
    disk: Path
    #: Whether `disk` is a small file system of its own, and so may be filled.
    mounted: bool

    def add_node(self, name):
        self.cluster.add_node(name, cpus=1, env={"DRILL_NODE": name, "TMPDIR": str(self.disk / "spools")})

    def engines(self):
        return self._processes(lambda command: command[1:3] == ["-m", "farm_workers"])

    def workers(self):
        """The Ray workers that are scoring."""
        return self._processes(lambda command: command[0].startswith("ray::") and "score" in command[0])

    def is_clean(self):
        return not self.engines() and not any((self.disk / "spools").glob("farm-spool-*"))

    def fill_disk(self):
        assert self.mounted
        with (self.disk / "ballast").open("ab", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free_disk(self):
        (self.disk / "ballast").unlink(missing_ok=True)

    def _processes(self, matches):
        found = []
        for process in psutil.Process(self.cluster.pid).children(recursive=True):
            with suppress(psutil.Error, IndexError):
                if matches(process.cmdline()):
                    found.append(process)
        return found


@contextmanager
def open_lab():
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="drill", dir="/tmp"))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        # The server may run as another user.
        folder.chmod(0o755)
        disk = folder / "disk"
        disk.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", disk]
        mounted = bool(shutil.which("mount")) and not subprocess.run(mount, capture_output=True).returncode
        if mounted:
            stack.callback(subprocess.run, ["umount", "--lazy", disk])
        (disk / "spools").mkdir()
        lab = Lab(folder, stack.enter_context(RayCluster()), stack.enter_context(Postgres()), disk, mounted)
        lab.postgres.add_tablespace("small", disk / "postgres")
        lab.cluster.add_node("head", cpus=0)
        lab.add_node("a")
        lab.add_node("b")
        yield lab


def wait_for(find, unless=lambda: False, seconds=600):
    """The first true result of `find`, or None once `unless` holds."""
    deadline = time.monotonic() + seconds
    while not unless():
        if found := find():
            return found
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return None
