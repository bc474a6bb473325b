"""The architectures that an archive has adopted into its zoo."""

from collections.abc import Iterable
from contextlib import closing

from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from farm.errors import BadInput
from farm.plan import Adoption, PlannedTarget
from farm.store.columns import now
from farm.store.migrate import open_database
from farm.store.rows import insert_missing
from farm.store.schema import adoptions

_TARGET = TypeAdapter(PlannedTarget)


def load_adoptions(connection: Connection) -> list[Adoption]:
    rows = connection.execute(select(adoptions).order_by(adoptions.c.architecture))
    return [Adoption(row.architecture, row.recipes, _TARGET.validate_python(row.reference)) for row in rows]


def adoptions_at(given: str | None) -> list[Adoption]:
    """A job is read before its archive is created, and an archive that is not there has adopted nothing."""
    try:
        database = open_database(given)
    except BadInput:
        return []
    with closing(database):
        return database.read(load_adoptions)


def add_adoptions(connection: Connection, new: Iterable[Adoption], who: str, why: str) -> None:
    """The first canaries of an architecture stay, since its history is theirs."""
    signed = {"adopted_at": now(), "adopted_by": who, "reason": why}
    rows = [
        {"architecture": each.architecture, "recipes": each.recipes, "reference": each.reference.hidden()}
        for each in new
    ]
    insert_missing(connection, adoptions, [row | signed for row in rows])
