"""Selects that fill a record, and inserts that are harmless if another writer got there first."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from enum import StrEnum
from functools import cache
from typing import Any, get_args

from sqlalchemy import Connection, Enum, Executable, Select, Table, bindparam, select, type_coerce
from sqlalchemy.dialects import postgresql, sqlite


@cache
def select_fields(record: type[Any], *tables: Table) -> "Select[*tuple[Any, ...]]":
    """A column for each field of a dataclass, from the first table that has one of that name."""
    columns = []
    for field in fields(record):
        column: Any = next(table.c[field.name] for table in tables if field.name in table.c)
        for kind in (field.type, *get_args(field.type)):
            if isinstance(kind, type) and issubclass(kind, StrEnum):
                by_value = Enum(kind, native_enum=False, values_callable=lambda e: [m.value for m in e])
                column = type_coerce(column, by_value)
        columns.append(column)
    return select(*columns)


@cache
def select_id(table: Table, *key: str) -> "Select[int]":
    """Takes the key's values as parameters. Building a statement takes longer than running it does."""
    return select(table.c.id).where(*(table.c[name] == bindparam(name) for name in key))


def _insert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    return _insert_in(connection.dialect.name, table)


@cache
def _insert_in(dialect: str, table: Table) -> postgresql.Insert | sqlite.Insert:
    if dialect == "sqlite":
        return sqlite.insert(table).on_conflict_do_nothing()
    return postgresql.insert(table).on_conflict_do_nothing()


def insert_missing(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        connection.execute(_insert(connection, table), rows)


def insert_new(
    connection: Connection, table: Table, key: str, rows: Sequence[Mapping[str, Any]]
) -> dict[Any, int]:
    """The ids of the rows that were missing, by their unique `key`."""
    made = connection.execute(_insert(connection, table).returning(table.c[key], table.c.id), rows)
    return {row[0]: row[1] for row in made}


def insert_tuples(
    connection: Connection, table: Table, columns: Sequence[str], rows: list[tuple[Any, ...]]
) -> None:
    """For many rows of plain numbers. SQLAlchemy takes longer to prepare one than SQLite to store it."""
    names = ", ".join(f'"{column}"' for column in columns)
    marks = ", ".join("?" if connection.dialect.paramstyle == "qmark" else "%s" for _ in columns)
    connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) VALUES ({marks})", rows)


def intern(connection: Connection, table: Table, key: Mapping[str, Any], **rest: Any) -> tuple[int, bool]:
    """The id of the row with this unique key, and whether it had to be made."""
    find = select_id(table, *key)
    found = connection.scalar(find, key)
    if found is not None:
        return found, False
    made = connection.scalar(_insert(connection, table).returning(table.c.id), {**key, **rest})
    return (made, True) if made is not None else (connection.execute(find, key).scalar_one(), False)


def insert_one(connection: Connection, table: Table, **values: Any) -> int:
    made: int = connection.execute(_insert_returning(table), values).scalar_one()
    return made


@cache
def _insert_returning(table: Table) -> Executable:
    return table.insert().returning(table.c.id)


def update_one(connection: Connection, table: Table, row_id: int, **values: Any) -> None:
    connection.execute(_update(table), {"row_id": row_id, **values})


@cache
def _update(table: Table) -> Executable:
    return table.update().where(table.c.id == bindparam("row_id"))
