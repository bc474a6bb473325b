"""Opens a database, creating or upgrading its schema."""

import sqlite3
from contextlib import closing
from pathlib import Path

from filelock import FileLock
from sqlalchemy import Connection, inspect, text

from farm.errors import BadInput, FarmError
from farm.places import shipped
from farm.store.database import Database, database_url, exclusive

#: The newest migration. Named here, so that opening a database need not import Alembic.
HEAD = "0012"
VERSION_TABLE = "farm_schema_version"


def open_database(given: str | None = None, *, create: bool = False) -> Database:
    """A database that is ready to use. An old one is never upgraded unasked.

    Only a command that can fill a database may `create` it: otherwise a mistyped name would look like a
    sound archive with nothing in it.
    """
    database, version = _reach(given, create=create)
    if version is None:
        _upgrade(database)
    elif version != HEAD:
        raise FarmError(f"{database} has an older schema. Back it up, then run `farm db upgrade`")
    return database


def upgrade(given: str | None) -> tuple[Database, str | None]:
    """Bring a database to HEAD, creating it if need be. Returns it, with the version that it had."""
    database, version = _reach(given, create=True)
    if version != HEAD:
        _upgrade(database)
    _rewrite_stale_tables(database)
    return database, version


def _reach(given: str | None, *, create: bool) -> tuple[Database, str | None]:
    """The database and its schema's version, which is None if it is yet to be created."""
    database = Database(database_url(given))
    absent = BadInput(
        f"there is no archive at {database}. Check `--db` and FARM_DB, or start one with `farm submit JOB`"
    )
    if database.file and not (database.file.is_file() and database.file.stat().st_size):
        if not create:
            raise absent
        try:
            _create_file(database.file)
        except (OSError, sqlite3.Error) as error:
            raise FarmError(f"cannot create the database {database}: {error}") from error
    version = database.read(_version)
    if version is None and not create:
        database.close()
        raise absent
    if version is not None and version > HEAD:
        raise FarmError(f"{database} was written by a newer logit-farm. Update logit-farm to open it")
    return database, version


def _create_file(file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    # Changing the journal mode does not wait for other connections, so first users take turns.
    with FileLock(f"{file}.lock"), closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA page_size = 16384")
        # So that pruning can give space back without copying the file.
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.execute("PRAGMA journal_mode = WAL")
    Path(f"{file}.lock").unlink(missing_ok=True)


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    version: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return version


def _upgrade(database: Database) -> None:
    from alembic import command
    from alembic.config import Config

    def work(connection: Connection) -> None:
        exclusive(connection)
        if _version(connection) is None and inspect(connection).get_table_names():
            raise BadInput(f"{database} holds another program's tables. Give the farm a database of its own")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(shipped("migrations")).replace("%", "%%"))
        command.upgrade(config, HEAD)

    database.write(work)


def _rewrite_stale_tables(database: Database) -> None:
    """A migration that removes secrets lists the tables that it changed, whose old rows are still on disk."""
    if not database.read(lambda connection: inspect(connection).has_table("stale_tables")):
        return
    names = database.read(lambda connection: connection.scalars(text("SELECT name FROM stale_tables")).all())
    rewrite = ["VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"]
    if not database.file:
        # The planner's statistics quote common values, so they are gathered again.
        rewrite = [f"VACUUM (FULL, ANALYZE) {', '.join(names)}", "VACUUM FULL pg_statistic"]
    # VACUUM cannot run in a transaction. The list goes last, so that upgrading again finishes the work.
    with database.connect() as connection:
        driver = connection.execution_options(isolation_level="AUTOCOMMIT").connection.cursor()
        try:
            for statement in (*rewrite, "DROP TABLE stale_tables"):
                driver.execute(statement)
        except connection.dialect.loaded_dbapi.Error as error:
            raise FarmError(
                f"{database} is upgraded, but its files still hold the secrets that were removed: {error}. "
                "Run `farm db upgrade` again"
            ) from error
    database.close()
