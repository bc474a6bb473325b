"""Findings, the series that show each, and what has happened to them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from farm.errors import BadInput
from farm.store.columns import now
from farm.store.database import exclusive
from farm.store.records import Run, find_runs, load_run
from farm.store.rows import select_fields
from farm.store.schema import finding_events, finding_records, finding_series, judgements, runs


@dataclass(frozen=True)
class Finding:
    id: int
    state: str
    cause_key: str
    title: str
    engine: str
    scope: str
    culprit: str
    reproducibility: str | None
    opened_at: datetime
    last_seen_at: datetime
    fixed_at: datetime | None
    accepted_at: datetime | None
    accepted_by: str | None
    accepted_reason: str | None


@dataclass(frozen=True)
class FindingEvent:
    id: int
    finding_id: int
    kind: str
    title: str
    culprit: str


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


def load_finding(connection: Connection, finding_id: int) -> Finding:
    row = connection.execute(select_fields(Finding, finding_records).filter_by(id=finding_id)).first()
    if row is None:
        raise BadInput(f"there is no finding {finding_id}; `farm findings --all` lists them")
    return Finding(*row)


def findings_in(connection: Connection, *states: str) -> list[Finding]:
    """The most recently seen first."""
    record = finding_records.c
    query = select_fields(Finding, finding_records).where(record.state.in_(states))
    return [
        Finding(*row) for row in connection.execute(query.order_by(record.last_seen_at.desc(), record.id))
    ]


def latest_runs_showing(connection: Connection, finding_id: int) -> list[Run]:
    """The latest run of each series that still fails."""
    latest = select(finding_series.c.run_id).filter_by(finding_id=finding_id)
    failing = find_runs(connection, runs.c.id.in_(latest.filter_by(state="failing")))
    # A relapse in one series reopens an accepted finding, which stays open after that series recovers.
    return failing or find_runs(connection, runs.c.id.in_(latest))


def first_runs_showing(connection: Connection, finding_id: int) -> list[Run]:
    """The first run of each series that was filed under the finding."""
    first = []
    for member in members(connection, finding_series.c.finding_id == finding_id):
        since = (runs.c.series_id == member.series_id, runs.c.judged_order >= member.first_order)
        filed = find_runs(connection, *since, judgements.c.finding_id == finding_id)
        first.append(filed[0] if filed else load_run(connection, member.run_id))
    return first


def events_in(connection: Connection, sweep_id: int) -> list[FindingEvent]:
    """The findings that a sweep opened, reopened or fixed."""
    event = finding_events.c
    query = (
        select_fields(FindingEvent, finding_events, finding_records)
        .join_from(finding_events, finding_records)
        .where(event.sweep_id == sweep_id, event.kind.in_(("opened", "reopened", "fixed")))
    )
    return [FindingEvent(*row) for row in connection.execute(query.order_by(event.id))]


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
