"""Connections and transactions.

Code outside the store imports `Connection` from here, and only passes it on to the store's functions.
"""

import os
import re
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Engine, create_engine, event, func, make_url, select, text
from sqlalchemy import Connection as Connection
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from farm.errors import BadInput, FarmError
from farm.places import default_database
from farm.store.columns import Moment
from farm_workers.secrets import scrub

T = TypeVar("T")

#: Long enough to ride out a restart of the server.
_RETRY_DELAYS = (0.1, 0.3, 1, 2, 4, 8, 15, 15, 15)
_SQLITE_BUSY_SECONDS = 120
_CONNECT_SECONDS = 10
_SQLITE_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
#: The SQLSTATE prefixes of a server that is out of disk or memory, which trying again does not mend.
_POSTGRES_EXHAUSTED = ("531", "532")
#: Each end finds out within two minutes that the other's machine has gone, and so frees its locks.
_KEEPALIVES = {"keepalives_idle": 60, "keepalives_interval": 10, "keepalives_count": 6}
#: Keepalives are sent only on an idle connection. This is the same limit for one that has data on its way.
_UNANSWERED = {"tcp_user_timeout": 120_000}
#: The key of the PostgreSQL advisory lock behind `exclusive`: "farm" in ASCII.
_LOCK_KEY = 0x6661726D
_MEANT_AS_SERVER = re.compile(
    r"""\s*(
        postgres\w* (\+\w+)? ([:;]|//)  # postgresql:name, postgresql//host/name
        | [^/]* [:@] [^/]* /            # psql:/host/name, user@host/name, host:5432/name
        | [^/]* : [^/]* @               # user:password@host
        | (host|hostaddr|port|dbname|user|password|service) \s* =  # libpq's host=... dbname=...
    )""",
    re.IGNORECASE | re.VERBOSE,
)


def database_url(given: str | None) -> URL:
    """The database that the user means: a URL, or the path of a SQLite file."""
    chosen = given or os.environ.get("FARM_DB") or str(default_database())
    if "://" not in chosen:
        if _MEANT_AS_SERVER.match(chosen):
            # It is not repeated, since it may hold a password.
            raise BadInput(
                "the database looks like a mistyped URL. Write postgresql://user@host/name, "
                "or if it is a file, begin its path with ./"
            )
        return _file_url(chosen)
    try:
        url = make_url(chosen)
    except (ArgumentError, ValueError):
        raise BadInput(
            "cannot read the database URL; write postgresql://user@host/name or a file's path"
        ) from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        if "@" in (url.host or ""):
            # The rest of the password was taken for the host, which errors would print.
            raise BadInput("the database URL has more than one @. In a password, write it as %40")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise BadInput(f"{url.get_backend_name()} is not supported; use PostgreSQL or SQLite")
    if not url.database or url.database == ":memory:":
        raise BadInput("workers cannot reach a database in memory; name a file, as in sqlite:///farm.db")
    return _file_url(url.database)


def _file_url(path: str) -> URL:
    return URL.create("sqlite", database=str(Path(path).expanduser().absolute()))


class Database:
    """Sent to a worker, it connects again there."""

    def __init__(self, url: URL) -> None:
        self.url = url
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.engine = _sqlite(url) if self.file else _postgres(url)
        self._reached = False
        # SQLite moves the latest commits from its log into the file itself when its last connection closes.
        weakref.finalize(self, self.engine.dispose)

    def __reduce__(self) -> tuple[Any, ...]:
        return Database, (self.url,), {"_reached": self._reached}

    def __str__(self) -> str:
        return str(self.file or scrub(self.url.set(drivername="postgresql").render_as_string()))

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """A connection for reading that is not retried."""
        try:
            with self.engine.connect() as connection:
                self._reached = True
                yield connection
        except DBAPIError as error:
            raise self._failure(error) from error

    def read(self, work: Callable[[Connection], T]) -> T:
        return self._retry(work, iter(_RETRY_DELAYS), writing=False)

    def write(self, work: Callable[[Connection], T], *, patient: bool = True) -> T:
        """Run `work` in one transaction.

        It is repeated after a transient fault, even one that hid a successful commit, so it must bear that.
        """
        return self._retry(work, iter(_RETRY_DELAYS if patient else _RETRY_DELAYS[:1]), writing=True)

    def _retry(self, work: Callable[[Connection], T], delays: Iterator[float], *, writing: bool) -> T:
        while True:
            try:
                with self.engine.connect() as connection:
                    self._reached = True
                    with connection.execution_options(writing=writing).begin():
                        return work(connection)
            except DBAPIError as error:
                delay = next(delays, None)
                if delay is None or not self._is_transient(error, first=delay == _RETRY_DELAYS[0]):
                    raise self._failure(error) from error
                time.sleep(delay)

    def _is_transient(self, error: DBAPIError, *, first: bool) -> bool:
        if self.file:
            # The low byte of an extended code is its primary code.
            return getattr(error.orig, "sqlite_errorcode", 0) & 0xFF in _SQLITE_BUSY
        exhausted = (getattr(error.orig, "sqlstate", None) or "").startswith(_POSTGRES_EXHAUSTED)
        if exhausted or not isinstance(error, OperationalError):
            return False
        # A server that was never reached is probably a wrong address, unless it is just starting.
        return self._reached or self._is_starting(error, first=first)

    def _is_starting(self, error: DBAPIError, *, first: bool) -> bool:
        """A failure to connect carries no code, so the server is asked as `pg_isready` asks it."""
        from psycopg import conninfo, errors, pq

        if isinstance(error.orig, errors.ConnectionTimeout):
            return False
        options = {
            "connect_timeout": _CONNECT_SECONDS,
            **self.engine.dialect.create_connect_args(self.url)[1],
        }
        options.pop("context", None)
        answer = pq.PGconn.ping(conninfo.make_conninfo("", **options).encode())
        # One that accepts connections now may have finished starting since the failure.
        return answer == pq.Ping.REJECT or (first and answer == pq.Ping.OK)

    def _failure(self, error: DBAPIError) -> FarmError:
        problem = scrub(" ".join(str(error.orig).split()), {"password": self.url.password})
        return FarmError(f"cannot use the database {self}: {problem}")


class Turns:
    """Lets a worker's threads share two connections: one to write, and one to read meanwhile."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._reading, self._writing = threading.Lock(), threading.Lock()

    def read(self, work: Callable[[Connection], T]) -> T:
        with self._reading:
            return self._database.read(work)

    def write(self, work: Callable[[Connection], T]) -> T:
        with self._writing:
            return self._database.write(work)


def database_time(connection: Connection) -> datetime:
    """The one clock that drivers and schedulers on different machines share."""
    return connection.execute(select(func.current_timestamp(type_=Moment))).scalar_one()


def exclusive(connection: Connection) -> None:
    """Wait for other exclusive transactions to end. On SQLite every write is exclusive already."""
    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _LOCK_KEY})


def _postgres(url: URL) -> Engine:
    defaults = {"connect_timeout": _CONNECT_SECONDS} | _KEEPALIVES | _UNANSWERED
    options = {name: value for name, value in defaults.items() if name not in url.query}
    try:
        engine = create_engine(url, connect_args=options, hide_parameters=True)
    except ImportError:
        raise BadInput("PostgreSQL needs its driver: run `pip install 'psycopg[binary]'`") from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        limits = {f"tcp_{name}": value for name, value in _KEEPALIVES.items()} | _UNANSWERED
        settings = (f"SET {name} = {value}" for name, value in limits.items())
        connection.execute("; ".join(["SET TIME ZONE 'UTC'", *settings]))
        connection.commit()

    @event.listens_for(engine, "before_cursor_execute")
    def choose_format(_: Any, cursor: Any, _sql: Any, _values: Any, context: Any, _many: Any) -> None:
        # As text, bytes come back in hex, at twice their size.
        if context is not None and context.execution_options.get("binary"):
            cursor.format = type(cursor.format).BINARY

    return engine


def _sqlite(url: URL) -> Engine:
    # The driver's own transaction handling is switched off, so that `begin` below decides.
    options = {"timeout": _SQLITE_BUSY_SECONDS, "isolation_level": None}
    engine = create_engine(url, connect_args=options, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA synchronous = NORMAL")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that later wants to write fails at once instead of waiting, so writers say so first.
        writing = connection.get_execution_options().get("writing")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")

    return engine
