"""Judging and querying with 1,000,000 runs of history, beside 100,000.

The history is simulated: one real sweep of 1,000 runs, copied night after night.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import timedelta
from functools import partial

from sqlalchemy import bindparam, text

from benchmarks.driver import wide_job
from benchmarks.figures import Figure, ratio
from benchmarks.lab import Lab, seconds
from benchmarks.nights import copy_nights
from farm.store.columns import Moment, now
from farm.store.database import Database
from farm.store.migrate import open_database
from farm.store.outcomes import recent_sweeps, sweep_result
from farm.sweep.judge import judge
from tests.support.postgres import Postgres

NIGHTS = (1000, 100)
_DRIFT = text("SELECT * FROM drift WHERE series_id = 500 AND started_at > :since ORDER BY started_at")


def run(lab: Lab) -> Iterator[Figure]:
    job = wide_job(lab, 25, 10)
    with Postgres() as server:
        for name, urls in (
            ("SQLite", ["long.db", "short.db"]),
            ("PostgreSQL", [server.new_database() for _ in NIGHTS]),
        ):
            with ExitStack() as stack:
                databases = []
                for url, nights in zip(urls, NIGHTS, strict=True):
                    lab.farm(url).submit(job)
                    databases.append(
                        stack.enter_context(closing(open_database(lab.farm(url).db, create=True)))
                    )
                    copy_nights(databases[-1], nights)
                for what, work, repeats in _WORKS:
                    timed = (
                        partial(seconds, partial(work, d, n)) for d, n in zip(databases, NIGHTS, strict=True)
                    )
                    long, short = lab.medians(*timed, repeats=repeats)
                    label = f"{what} with 1,000,000 runs, over 100,000, {name}"
                    yield ratio(label, 1000 * long, 1000 * short, "ms", 1.5)


def _judge(database: Database, last: int) -> None:
    with database.connect() as connection:
        judge(connection, last)
        verdicts = connection.scalars(text(f"SELECT DISTINCT verdict FROM drift WHERE sweep_id = {last}"))
        assert set(verdicts) == {"identical", "noise"}
        connection.rollback()


def _status(database: Database, last: int) -> None:
    """The queries alone: the start of the process would hide any growth."""
    database.read(lambda connection: (recent_sweeps(connection, 20), sweep_result(connection, last - 1)))


def _drift(database: Database, last: int) -> None:
    query = _DRIFT.bindparams(bindparam("since", now() - timedelta(days=90), Moment))
    assert len(database.read(lambda connection: connection.execute(query).all())) == 90


_WORKS: list[tuple[str, Callable[[Database, int], None], int | None]] = [
    ("Judging 1,000 runs", _judge, None),
    ("`farm status`", _status, 25),
    ("90 days of one series from `drift`", _drift, 25),
]
