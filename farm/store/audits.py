"""What sampler and tokenizer runs found. Runs that found the same share one record."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import Connection, select

from farm.hashing import content_hash
from farm.store.rows import insert_missing, intern
from farm.store.schema import audit_counts, audit_records, audits, runs


def attach_audit(connection: Connection, run_id: int, data: str, counts: Iterable[Mapping[str, Any]]) -> None:
    """`counts` is read only for a record that is new. The record's hash stands in for that of logits."""
    digest = content_hash(data)
    record_id, made = intern(connection, audit_records, {"hash": digest}, data=data)
    if made:
        insert_missing(connection, audit_counts, [{"record_id": record_id, **row} for row in counts])
    connection.execute(audits.insert().values(run_id=run_id, record_id=record_id))
    connection.execute(runs.update().filter_by(id=run_id).values(logits_hash=digest))


def audit_data(connection: Connection, run_id: int) -> str:
    query = select(audit_records.c.data).join(audits).where(audits.c.run_id == run_id)
    data: str = connection.execute(query).scalar_one()
    return data
