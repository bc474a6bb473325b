"""Which database a name means, who may create it, and which failures are tried again."""

import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

import farm as api
from farm.errors import BadInput, FarmError
from farm.store import database as databases
from farm.store.database import database_url
from farm.store.migrate import open_database
from tests.support.postgres import Postgres, programs

NEED_AN_ARCHIVE = [
    "db verify",
    "db stats",
    "db prune --yes",
    "status",
    "findings",
    "show 1",
    "sql VALUES(1)",
    "report --out page.html",
    "logits 1 --out run.npz",
    "reference list",
    "analyze",
    "accept 1 --reason meant",
    "cancel 1",
    "resume 1",
    "bisect 1",
    "explain 1",
]


def test_only_a_command_that_fills_an_archive_creates_one(any_farm):
    for words in NEED_AN_ARCHIVE:
        assert "there is no archive at" in any_farm.run(*words.split(), status=2).stderr, words
    assert not list(any_farm.folder.glob("farm.db*"))
    assert "an empty one was created" in any_farm.run("db", "upgrade").stdout
    assert "all is well" in any_farm.run("db", "verify").stdout


def test_the_api_creates_no_archive_to_read_it(tmp_path):
    db = tmp_path / "mistyped" / "farm.db"
    for read in (api.history, lambda db: api.query("SELECT 1", db=db), lambda db: api.load_logits(1, db=db)):
        with pytest.raises(BadInput, match="there is no archive at"):
            read(db=db)
    with pytest.raises(BadInput, match="there is no archive at"):
        api.compare_logits(1, 2, db=db)
    assert not db.parent.exists()


@pytest.mark.parametrize(
    "given",
    [
        "postgresql:/farm:hunter2@host/farm",
        str(Path("postgresql://host/farm")),
        "postgresql//host/farm",
        "postgres:farm",
        "postgresql+psycopg:/host/farm",
        "psql:/host/farm",
        "farm:hunter2@host",
        "farm@host/farm",
        "host:5432/farm",
        "host=db dbname=farm password=hunter2",
    ],
)
def test_a_malformed_url_is_never_a_file_name(given):
    with pytest.raises(BadInput, match="mistyped URL") as refusal:
        database_url(given)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("given", ["postgres.db", "postgres/farm.db", "at-12:30.db", "./me@work/farm.db"])
def test_a_file_may_have_an_odd_name(given):
    for written in (given, f"sqlite:///{given}"):
        assert database_url(written).database == str(Path(given).absolute())


@pytest.fixture
def waits(monkeypatch):
    """In place of each wait between tries, the next function in `then` is called."""
    waits = SimpleNamespace(count=0, then=[])

    def sleep(_):
        waits.count += 1
        if waits.then:
            waits.then.pop(0)()

    monkeypatch.setattr(databases, "time", SimpleNamespace(sleep=sleep))
    return waits


def test_a_busy_file_is_tried_again_and_an_error_that_only_says_locked_is_not(tmp_path, waits, monkeypatch):
    monkeypatch.setattr(databases, "_SQLITE_BUSY_SECONDS", 0)
    database = open_database(str(tmp_path / "farm.db"), create=True)
    with closing(database), closing(sqlite3.connect(database.file)) as other:
        other.execute("BEGIN IMMEDIATE")
        waits.then.append(other.rollback)
        assert database.write(lambda connection: "written") == "written"
        with pytest.raises(FarmError, match="no such table: locked"):
            database.read(lambda connection: connection.exec_driver_sql("SELECT * FROM locked"))
    assert waits.count == 1


def test_a_server_that_is_not_accepting_yet_is_waited_for_and_an_absent_one_is_not(waits):

    if programs() is None:
        pytest.skip("PostgreSQL's server programs are not installed")
    with Postgres() as server:
        url = server.new_database()
        # While a client holds up its shutdown, a server turns others away as it does when it starts.
        with psycopg.connect(url):
            server._run("pg_ctl", "stop", "-W", "-D", "data", "-m", "smart")
            while psycopg.pq.PGconn.ping(url.encode()) != psycopg.pq.Ping.REJECT:
                pass
            with pytest.raises(FarmError, match="cannot use the database"):
                open_database(url)
            assert waits.count == len(databases._RETRY_DELAYS)
            server.stop()
        waits.count = 0
        with pytest.raises(FarmError, match="cannot use the database"):
            open_database(url)
        assert waits.count == 0
        server.start()
