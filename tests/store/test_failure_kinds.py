"""Runs that the first release stored get the kind of failure that this one would give them."""

import sqlite3
import zipfile
from contextlib import closing

from tests.store.release_fixture import FIXTURES

#: State, cause and `retriable` as released, and the kind.
RELEASED = [
    ("scored", None, None, None),
    ("skipped", "the engine failed to see the point", False, "unsupported"),
    ("error", "the engine failed: RuntimeError: no", False, "exception"),
    ("error", "the engine ran out of memory: MemoryError: ", False, "memory"),
    ("error", "the engine hung, or needs a `timeout` longer than 8 s", False, "timeout"),
    ("error", "the engine crashed (SIGSEGV)", False, "crash"),
    ("error", "the engine exited with status 1 before it was done", False, "crash"),
    ("error", "failed 3 times: the engine was killed (SIGKILL)", True, "infrastructure"),
    ("error", "there is no reference: the engine failed: no", True, "no reference"),
    ("error", "no node fits (it needs 64 CPUs)", None, "refused"),
]


def test_released_runs_get_their_kind_of_failure(farm):
    with zipfile.ZipFile(FIXTURES / "archive_0002.zip") as archive:
        archive.extractall(farm.folder)
    columns = "sweep_id, model, weights_id, target, engine, path, started_at"
    with closing(sqlite3.connect(farm.db)) as connection, connection:
        connection.executemany(
            f"INSERT INTO runs ({columns}, node, state, cause, retriable) "
            f"SELECT {columns}, 'added', ?, ?, ? FROM runs LIMIT 1",
            [row[:3] for row in RELEASED],
        )
    farm.run("db", "upgrade")
    with closing(sqlite3.connect(farm.db)) as connection:
        found = connection.execute("SELECT failure FROM runs WHERE node = 'added' ORDER BY id").fetchall()
    assert found == [row[3:] for row in RELEASED]
