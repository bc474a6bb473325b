"""Connections and transactions.

Code outside the store imports `Connection` from here, and only passes it on to the store's functions.
"""

import os
import time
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
#: Each end finds out within two minutes that the other's machine has gone, and so frees its locks.
_KEEPALIVES = {"keepalives_idle": 60, "keepalives_interval": 10, "keepalives_count": 6}
#: The key of the PostgreSQL advisory lock behind `exclusive`: "farm" in ASCII.
_LOCK_KEY = 0x6661726D


def database_url(given: str | None) -> URL:
    """The database that the user means: a URL, or the path of a SQLite file."""
    chosen = given or os.environ.get("FARM_DB") or str(default_database())
    if "://" not in chosen:
        return URL.create("sqlite", database=str(Path(chosen).expanduser().absolute()))
    try:
        url = make_url(chosen)
    except (ArgumentError, ValueError):
        raise BadInput(
            "cannot read the database URL; write postgresql://user@host/name or a file's path"
        ) from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise BadInput(f"{url.get_backend_name()} is not supported; use PostgreSQL or SQLite")
    if not url.database or url.database == ":memory:":
        raise BadInput("workers cannot reach a database in memory; name a file, as in sqlite:///farm.db")
    return database_url(url.database)


class Database:
    """Sent to a worker, it connects again there."""

    def __init__(self, url: URL) -> None:
        self.url = url
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.engine = _sqlite(url) if self.file else _postgres(url)
        self._reached = False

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

        It is repeated after a passing fault, even one that hid a successful commit, so it must bear that.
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
                if delay is None or not self._passing(error):
                    raise self._failure(error) from error
                time.sleep(delay)

    def _passing(self, error: DBAPIError) -> bool:
        if self.file:
            return "locked" in str(error.orig)
        # Class 53 is a server out of disk or memory. A server never reached is likely a wrong address.
        exhausted = (getattr(error.orig, "sqlstate", None) or "").startswith(("531", "532"))
        there = self._reached or "the database system is" in str(error.orig)
        return there and isinstance(error, OperationalError) and not exhausted

    def _failure(self, error: DBAPIError) -> FarmError:
        problem = scrub(" ".join(str(error.orig).split()), {"password": self.url.password})
        return FarmError(f"cannot use the database {self}: {problem}")


def database_time(connection: Connection) -> datetime:
    """The one clock that drivers and schedulers on different machines share."""
    return connection.execute(select(func.current_timestamp(type_=Moment))).scalar_one()


def exclusive(connection: Connection) -> None:
    """Wait for other exclusive transactions to end. On SQLite every write is exclusive already."""
    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _LOCK_KEY})


def _postgres(url: URL) -> Engine:
    defaults = {"connect_timeout": 10} | _KEEPALIVES
    options = {name: value for name, value in defaults.items() if name not in url.query}
    try:
        engine = create_engine(url, connect_args=options, hide_parameters=True)
    except ImportError:
        raise BadInput("PostgreSQL needs its driver: run `pip install 'psycopg[binary]'`") from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        keepalives = (f"SET tcp_{name} = {value}" for name, value in _KEEPALIVES.items())
        connection.execute("; ".join(["SET TIME ZONE 'UTC'", *keepalives]))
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
