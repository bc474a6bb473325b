"""What tables are built from: column types that behave the same on SQLite and PostgreSQL, and shorthands."""

import math
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    Text,
    TypeDecorator,
)

from farm.verdict.rules.symptoms import Kind, Symptom

#: SQLite numbers its rows by itself only for a key that is declared INTEGER.
Id = BigInteger().with_variant(Integer(), "sqlite")

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)


class Moment(TypeDecorator[datetime]):
    """A time in UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Number(TypeDecorator[float]):
    """NaN is stored as NULL, since SQLite would do so anyway."""

    impl = Double()
    cache_ok = True

    def process_bind_param(self, value: float | None, dialect: Dialect) -> float | None:
        return None if value is None or math.isnan(value) else float(value)


class Words(TypeDecorator[str]):
    """Text from outside. PostgreSQL rejects NUL and both reject lone surrogates; tokens can be either."""

    impl = Text()
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\N{SYMBOL FOR NULL}").encode(errors="replace").decode()


class DataclassJson(TypeDecorator[Any]):
    """A flat dataclass, as JSON."""

    impl = JSON(none_as_null=True)
    cache_ok = True

    def __init__(self, record: type[Any]) -> None:
        super().__init__()
        self.record = record

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return value and asdict(value)

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return value and self.record(**value)


class Symptoms(TypeDecorator[tuple[Symptom, ...]]):
    """What is wrong with a run, as JSON. A run that has no judgement has none."""

    impl = JSON()
    cache_ok = True

    def process_bind_param(self, value: tuple[Symptom, ...] | None, dialect: Dialect) -> Any:
        return [asdict(symptom) for symptom in value or ()]

    def process_result_value(self, value: Any, dialect: Dialect) -> tuple[Symptom, ...]:
        return tuple(Symptom(**each | {"kind": Kind(each["kind"])}) for each in value or ())


def now() -> datetime:
    return datetime.now(UTC)


def row_id() -> Column[int]:
    return Column("id", Id, primary_key=True)


def unique_hash() -> Column[str]:
    return Column("hash", Text, nullable=False, unique=True)


def link(name: str, table: str, *, nullable: bool = False, **options: Any) -> Column[int]:
    return Column(name, Id, ForeignKey(f"{table}.id"), nullable=nullable, **options)


def required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)
