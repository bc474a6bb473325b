"""A real PostgreSQL server in a temporary folder, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg


def programs():
    """The folder that holds initdb, or None."""
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].resolve().parent if found else None


class Postgres:
    def __init__(self, fsync=False):
        self._fsync = fsync
        self.folder = Path(tempfile.mkdtemp(prefix="pg", dir="/tmp"))
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.folder, self._user)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._run(
            "initdb", "-D", "data", "-U", "farm", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"
        )
        self.start()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    def new_database(self, tablespace="pg_default"):
        name = f"farm_{uuid.uuid4().hex[:12]}"
        self.execute(f"CREATE DATABASE {name} TABLESPACE {tablespace}")
        return f"postgresql://farm@127.0.0.1:{self.port}/{name}"

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def dump(self, url):
        return subprocess.run(
            [programs() / "pg_dump", url], capture_output=True, text=True, check=True
        ).stdout

    def add_tablespace(self, name, folder):
        folder.mkdir(mode=0o700)
        if self._user:
            shutil.chown(folder, self._user)
        self.execute(f"CREATE TABLESPACE {name} LOCATION '{folder}'")

    def execute(self, statement):
        with psycopg.connect(
            f"postgresql://farm@127.0.0.1:{self.port}/postgres", autocommit=True
        ) as connection:
            connection.execute(statement)

    def _run(self, program, *arguments):
        command = [programs() / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, stdout=subprocess.DEVNULL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)
