"""Inserts that are harmless when another writer, or a retry, got there first."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Table, select
from sqlalchemy.dialects import postgresql, sqlite


def _insert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table).on_conflict_do_nothing()
    return postgresql.insert(table).on_conflict_do_nothing()


def insert_missing(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        connection.execute(_insert(connection, table), rows)


def intern(connection: Connection, table: Table, key: Mapping[str, Any], **rest: Any) -> tuple[int, bool]:
    """The id of the row with this unique key, and whether it had to be made."""
    find = select(table.c.id).filter_by(**key)
    found = connection.scalar(find)
    if found is not None:
        return found, False
    made = connection.scalar(_insert(connection, table).values(**key, **rest).returning(table.c.id))
    return (made, True) if made is not None else (connection.execute(find).scalar_one(), False)


def insert_one(connection: Connection, table: Table, **values: Any) -> int:
    made: int = connection.execute(table.insert().values(**values).returning(table.c.id)).scalar_one()
    return made
