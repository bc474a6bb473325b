"""The replies of traffic runs, and what references have read in them."""

from sqlalchemy import Connection, select

from farm.store.rows import insert_missing
from farm.store.schema import audits, reply_readings


def record_of(connection: Connection, run_id: int) -> int:
    """Runs with the very same replies share a record, which is read only once."""
    return int(connection.execute(select(audits.c.record_id).filter_by(run_id=run_id)).scalar_one())


def is_pruned(connection: Connection, run_id: int) -> bool:
    """For a traffic run that was scored."""
    return connection.scalar(select(audits.c.record_id).filter_by(run_id=run_id)) is None


def store_readings(connection: Connection, record_id: int, pin_id: int, role: str, data: bytes) -> None:
    row = {"record_id": record_id, "reference_id": pin_id, "role": role, "data": data}
    insert_missing(connection, reply_readings, [row])


def load_readings(connection: Connection, record_id: int, pin_id: int) -> dict[str, bytes]:
    """By the role that read them."""
    query = select(reply_readings).filter_by(record_id=record_id, reference_id=pin_id)
    return {row.role: row.data for row in connection.execute(query)}
