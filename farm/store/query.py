"""Runs a user's SQL without letting it change anything."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from farm.errors import BadInput, FarmError
from farm.store.database import Database

Table = tuple[list[str], Iterator[Sequence[Any]]]

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
#: Pragmas that only describe the schema. They also serve as functions, such as `pragma_table_info`.
_DESCRIBING = {
    "table_info",
    "table_xinfo",
    "table_list",
    "index_list",
    "index_info",
    "index_xinfo",
    "foreign_key_list",
    "function_list",
    "compile_options",
}
_VIEWS = (
    "The views are drift, drift_positions, run_facts, choice_scores, sampler_counts, replies, verdicts, "
    "baselines, findings and reruns"
)


@contextmanager
def query(database: Database, sql: str) -> Iterator[Table]:
    """The names of the columns, and the rows."""
    if not sql.strip():
        raise BadInput(f"the query is empty. {_VIEWS}")
    with database.connect() as connection:
        driver: Any = connection.connection.driver_connection
        failure = connection.dialect.loaded_dbapi.Error
        try:
            cursor = _sqlite(driver, sql) if database.file else _postgres(driver, sql)
            yield (
                [column[0] for column in cursor.description or ()],
                iter(cursor if cursor.description else ()),
            )
        except failure as error:
            raise _explain(error) from error
        finally:
            # Closed, not returned to the pool: it must never commit, and it has been made read-only.
            connection.invalidate()


def _sqlite(driver: sqlite3.Connection, sql: str) -> Any:
    def authorise(action: int, subject: str | None, *_: object) -> int:
        describing = action == sqlite3.SQLITE_PRAGMA and str(subject).lower() in _DESCRIBING
        # The first use of a table-valued function, such as json_each, asks for this and writes nothing.
        declaring = action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master"
        return sqlite3.SQLITE_OK if action in _READING or describing or declaring else sqlite3.SQLITE_DENY

    driver.execute("PRAGMA query_only = ON")
    driver.set_authorizer(authorise)
    return driver.execute(sql)


def _postgres(driver: Any, sql: str) -> Any:
    driver.execute("SET TRANSACTION READ ONLY")
    # Preparing it makes the server refuse a second statement, which could otherwise follow a COMMIT.
    return driver.execute(sql, prepare=True)


def _explain(error: Exception) -> FarmError:
    text = str(error).strip()
    code = getattr(error, "sqlstate", None) or getattr(error, "sqlite_errorname", "")
    if code.startswith(("08", "57P")):
        return FarmError(f"lost the database: {text}")
    if code in ("25006", "SQLITE_AUTH", "SQLITE_READONLY"):
        return BadInput("`farm sql` only reads; this statement would change the database")
    # SQLite has one code for every mistake in a query, so only its words tell whether the hint would help.
    unknown = code == "42P01" or "no such table" in text
    return BadInput(f"{text}\n{_VIEWS}" if unknown else text)
