"""Simulates a long history by copying a database's one sweep."""

from datetime import timedelta
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, Text, case, cast, func, literal, select

from farm.store.catalogue import store_facts
from farm.store.columns import now
from farm.store.database import Database
from farm.store.schema import baseline_records, evidence, judgements, run_prompts, runs, sweeps

NIGHTS_A_RELEASE = 30


def copy_nights(database: Database, nights: int) -> None:
    """Sweep N is night N. The last is today's, scored and not yet judged.

    Every series gets new software each month. Half repeat their bits between releases, as a CPU does,
    and half never do, like a GPU.
    """
    count = database.read(lambda connection: connection.scalar(select(func.count()).select_from(runs)))
    for night in range(1, nights):
        database.write(partial(_copy_night, night=night, count=count, nights=nights))
    database.write(partial(_settle, count=count, nights=nights))


def _copy_night(connection: Connection, night: int, count: int, nights: int) -> None:
    """The first sweep's runs, judgements and baselines all have the ids from 1 to `count`."""
    release, shift, last = night // NIGHTS_A_RELEASE, night * count, night == nights - 1
    order = {"judged_order": None if last else night + 1}
    started = {"started_at": now() - timedelta(days=nights - 1 - night)}
    software = {}
    if release:
        version = {"engine_version": f"1.{release}"}
        software = version | {"software_id": store_facts(connection, version)}
    copy = partial(_copy, connection)
    copy(sweeps, sweeps.c.id == 1, id=night + 1, **order, **started)
    if night % NIGHTS_A_RELEASE == 0:
        ids = baseline_records.c.id
        copy(baseline_records, ids <= count, id=ids + release * count, **software)
    bits = cast(case((runs.c.series_id % 2 == 0, release), else_=night), Text)
    copy(
        runs,
        runs.c.id <= count,
        id=runs.c.id + shift,
        sweep_id=night + 1,
        logits_hash=runs.c.logits_hash + bits,
        baseline_id=None if last else runs.c.baseline_id + release * count,
        judgement_id=None if last else runs.c.judgement_id + shift,
        **order,
        **started,
        **software,
    )
    copy(run_prompts, run_prompts.c.run_id <= count, run_id=run_prompts.c.run_id + shift)
    if not last:
        copy(
            judgements,
            judgements.c.id <= count,
            id=judgements.c.id + shift,
            run_id=judgements.c.run_id + shift,
        )
    if not last and night % NIGHTS_A_RELEASE < 20:
        moved = {"baseline_id": evidence.c.baseline_id + release * count, "run_id": evidence.c.run_id + shift}
        copy(evidence, evidence.c.run_id <= count, **moved, **order)


def _copy(connection: Connection, table: Table, rows: ColumnElement[bool], **changes: Any) -> None:
    def value(column: Any) -> Any:
        found = changes.get(column.name, column)
        return found if isinstance(found, ColumnElement) else literal(found, column.type)

    connection.execute(table.insert().from_select(list(table.c), select(*map(value, table.c)).where(rows)))


def _settle(connection: Connection, count: int, nights: int) -> None:
    first = runs.update().where(runs.c.id <= count)
    connection.execute(first.values(started_at=now() - timedelta(days=nights - 1)))
    if connection.dialect.name == "postgresql":
        for table in (judgements, baseline_records):
            connection.exec_driver_sql(f"SELECT setval('{table.name}_id_seq', max(id)) FROM {table.name}")
        # Autovacuum would have done it by then.
        connection.exec_driver_sql("ANALYZE")
