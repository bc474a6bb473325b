"""Findings, the series that show each, and what has happened to them."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from farm.errors import BadInput
from farm.store.columns import now
from farm.store.database import exclusive
from farm.store.schema import finding_events, finding_records, finding_series


@dataclass(frozen=True)
class Member:
    """A series' part in a finding."""

    finding_id: int
    series_id: int
    run_id: int
    first_order: int
    last_order: int
    state: str


def members(connection: Connection, *conditions: ColumnElement[bool]) -> list[Member]:
    joined = finding_series.join(finding_records, finding_records.c.id == finding_series.c.finding_id)
    query = (
        select(finding_series)
        .select_from(joined)
        .where(*conditions)
        .order_by(finding_series.c.finding_id.desc())
    )
    return [Member(*row) for row in connection.execute(query)]


def members_in(connection: Connection, series_id: int | None) -> list[Member]:
    """The newest finding first."""
    return members(connection, finding_series.c.series_id == series_id)


def update_member(connection: Connection, member: Member, **values: Any) -> None:
    key = {"finding_id": member.finding_id, "series_id": member.series_id}
    connection.execute(finding_series.update().filter_by(**key).values(**values))


def load_finding(connection: Connection, finding_id: int) -> Any:
    row = connection.execute(select(finding_records).filter_by(id=finding_id)).first()
    if row is None:
        raise BadInput(f"there is no finding {finding_id}; `farm findings --all` lists them")
    return row


def update_finding(connection: Connection, finding_id: int, **values: Any) -> None:
    connection.execute(finding_records.update().filter_by(id=finding_id).values(**values))


def add_event(connection: Connection, finding_id: int, kind: str, **details: Any) -> None:
    connection.execute(
        finding_events.insert().values(finding_id=finding_id, kind=kind, happened_at=now(), **details)
    )


def last_event(connection: Connection) -> int | None:
    """It changes whenever a finding is opened, accepted, fixed or reopened."""
    found: int | None = connection.scalar(select(func.max(finding_events.c.id)))
    return found


def accept(connection: Connection, finding_id: int, who: str, reason: str) -> int:
    """Allow what the finding's series now show, in those series. Returns how many there are."""
    exclusive(connection)
    finding = load_finding(connection, finding_id)
    if finding.state != "open":
        raise BadInput(f"finding {finding_id} is {finding.state} already; only an open one can be accepted")
    allow = finding_series.update().filter_by(finding_id=finding_id, state="failing").values(state="allowed")
    count = connection.execute(allow).rowcount
    update_finding(
        connection, finding_id, state="accepted", accepted_at=now(), accepted_by=who, accepted_reason=reason
    )
    add_event(connection, finding_id, "accepted", who=who, note=reason)
    return count
