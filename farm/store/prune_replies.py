"""Drops the replies of old traffic runs that passed, keeping their verdicts."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, Select, exists, func, select

from farm.store.schema import audit_records, audits, judgements, reply_choices, reply_readings, runs, sweeps
from farm.verdict.words import Verdict
from farm_workers.interface import TRAFFIC_PATHS

#: Some hundreds of megabytes in a transaction, so that SQLite's other writers get their turn.
_RUNS_AT_ONCE = 100


class OldReplies(NamedTuple):
    runs: int
    freed_bytes: int
    stored_bytes: int


def survey_replies(connection: Connection, cutoff: datetime) -> OldReplies:
    old = _old_runs(cutoff)
    stored = select(audits.c.record_id).join(runs).where(runs.c.path.in_(TRAFFIC_PATHS))
    kept = stored.where(audits.c.run_id.not_in(old))
    everything = _bytes_of(connection, stored)
    count = connection.execute(select(func.count()).select_from(old.subquery())).scalar_one()
    return OldReplies(count, everything - _bytes_of(connection, kept), everything)


def drop_some_replies(connection: Connection, cutoff: datetime) -> bool:
    """False once none is left. Runs with the same replies share a record, which goes with the last."""
    old = connection.scalars(_old_runs(cutoff).limit(_RUNS_AT_ONCE)).all()
    connection.execute(audits.delete().where(audits.c.run_id.in_(old)))
    unused = select(audit_records.c.id).where(~exists().where(audits.c.record_id == audit_records.c.id))
    locked = connection.scalars(unused.with_for_update(skip_locked=True)).all()
    # Asked again once the lock is held, so that no writer can still be adding a link.
    going = connection.scalars(unused.where(audit_records.c.id.in_(locked))).all()
    for table in (reply_choices, reply_readings):
        connection.execute(table.delete().where(table.c.record_id.in_(going)))
    connection.execute(audit_records.delete().where(audit_records.c.id.in_(going)))
    return bool(old)


def _old_runs(cutoff: datetime) -> "Select[int]":
    """Later runs are compared with wrong replies, and with those that began a baseline, so those stay."""
    earlier = runs.alias()
    return (
        select(runs.c.id)
        .join(audits, audits.c.run_id == runs.c.id)
        .join(judgements, judgements.c.id == runs.c.judgement_id)
        .join(sweeps, sweeps.c.id == runs.c.sweep_id)
        .where(runs.c.path.in_(TRAFFIC_PATHS), runs.c.finished_at < cutoff, sweeps.c.state == "finished")
        .where(judgements.c.verdict.in_((Verdict.NOISE, Verdict.IDENTICAL)))
        .where(
            exists().where(
                earlier.c.baseline_id == runs.c.baseline_id, earlier.c.judged_order < runs.c.judged_order
            )
        )
        .correlate(None)
    )


def _bytes_of(connection: Connection, records: "Select[int]") -> int:
    columns = (
        (audit_records.c.data, audit_records.c.id),
        (reply_readings.c.data, reply_readings.c.record_id),
    )
    sums = (select(func.sum(func.length(data))).where(key.in_(records)) for data, key in columns)
    return sum(int(connection.scalar(each) or 0) for each in sums)
