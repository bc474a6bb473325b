"""Findings, the series that show each, and what has happened to them."""

from dataclasses import asdict, dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from farm.errors import BadInput
from farm.store.columns import now
from farm.store.rows import insert_missing, insert_one, select_fields
from farm.store.schema import finding_events, finding_records, finding_series, judgements, runs, sweeps
from farm.store.stored_runs import Run, find_runs


class FindingState(StrEnum):
    OPEN = "open"
    ACCEPTED = "accepted"
    FIXED = "fixed"
    #: Retired by hand.
    CLOSED = "closed"


#: The states of a fault that is still there.
STANDING = (FindingState.OPEN, FindingState.ACCEPTED)


class MemberState(StrEnum):
    FAILING = "failing"
    ALLOWED = "allowed"
    #: A job's known faults have excused it since it failed. Only they can excuse it again.
    LISTED = "listed"
    CLEARED = "cleared"


class Scope(StrEnum):
    """What a fault follows."""

    SOFTWARE = "software"
    HARDWARE = "hardware"
    NODE = "node"


class Reproducibility(StrEnum):
    REPRODUCIBLE = "reproducible"
    FLAKY = "flaky"


class EventKind(StrEnum):
    OPENED = "opened"
    REOPENED = "reopened"
    ACCEPTED = "accepted"
    FIXED = "fixed"
    CLOSED = "closed"


@dataclass(frozen=True)
class Finding:
    id: int
    state: FindingState
    title: str
    engine: str
    scope: Scope
    culprit: str
    reproducibility: Reproducibility | None
    opened_at: datetime
    last_seen_at: datetime
    fixed_at: datetime | None
    accepted_at: datetime | None
    accepted_by: str | None
    accepted_reason: str | None
    closed_at: datetime | None
    closed_by: str | None
    closed_reason: str | None


@dataclass(frozen=True)
class FindingEvent:
    id: int
    finding_id: int
    kind: EventKind
    title: str
    culprit: str


@dataclass(frozen=True)
class Member:
    """A series' part in a finding, since the fault last began there."""

    finding_id: int
    series_id: int
    state: MemberState
    #: The first run that showed it, and when that was judged. Later runs join by being like that one.
    first_run_id: int
    first_order: int
    #: The latest run that showed it. Once it is accepted, this stays the run that was accepted.
    run_id: int
    #: The latest sweep that showed it, or that cleared it.
    last_sweep_id: int


def _members(connection: Connection, *conditions: ColumnElement[bool]) -> list[Member]:
    """The newest finding first."""
    query = select_fields(Member, finding_series).where(*conditions)
    order = (finding_series.c.finding_id.desc(), finding_series.c.series_id)
    return [Member(*row) for row in connection.execute(query.order_by(*order))]


def members_in(connection: Connection, series_id: int | None) -> list[Member]:
    return _members(connection, finding_series.c.series_id == series_id)


def members_of(connection: Connection, finding_id: int) -> list[Member]:
    return _members(connection, finding_series.c.finding_id == finding_id)


def members_on(connection: Connection, weights_id: int) -> list[Member]:
    own = select(runs.c.id).where(runs.c.id == finding_series.c.run_id, runs.c.weights_id == weights_id)
    return _members(connection, own.exists())


def standing_members(connection: Connection) -> list[Member]:
    return _members(connection, finding_series.c.state != MemberState.CLEARED)


def save_member(connection: Connection, member: Member) -> None:
    key = {"finding_id": member.finding_id, "series_id": member.series_id}
    insert_missing(connection, finding_series, [asdict(member)])
    connection.execute(finding_series.update().filter_by(**key).values(asdict(member)))


def sightings(connection: Connection, member: Member) -> list[Run]:
    """The runs that are filed under a finding in one series, since the fault last began there."""
    since = (runs.c.series_id == member.series_id, runs.c.judged_order >= member.first_order)
    return find_runs(connection, *since, judgements.c.finding_id == member.finding_id)


def latest_runs_showing(connection: Connection, finding_id: int) -> list[Run]:
    """The latest run of each series that still fails, or of every series if none does."""
    latest = select(finding_series.c.run_id).filter_by(finding_id=finding_id)
    failing = find_runs(connection, runs.c.id.in_(latest.filter_by(state=MemberState.FAILING)))
    return failing or find_runs(connection, runs.c.id.in_(latest))


def first_runs_showing(connection: Connection, finding_id: int) -> list[Run]:
    first = select(finding_series.c.first_run_id).filter_by(finding_id=finding_id)
    return find_runs(connection, runs.c.id.in_(first))


def last_night_of_each_job(connection: Connection) -> list[int]:
    """Each job's latest judged sweep, leaving out trials."""
    judged = select(func.max(sweeps.c.id)).where(sweeps.c.judged_order.is_not(None), ~sweeps.c.trial)
    return list(connection.scalars(judged.group_by(sweeps.c.job)))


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


def open_finding(connection: Connection, run: Run, title: str, scope: Scope, culprit: str) -> int:
    times = {"opened_at": now(), "last_seen_at": run.started_at}
    facts = {"title": title, "engine": run.engine, "scope": scope, "culprit": culprit}
    finding_id = insert_one(connection, finding_records, state=FindingState.OPEN, **facts, **times)
    add_event(connection, finding_id, EventKind.OPENED, sweep_id=run.sweep_id)
    return finding_id


def update_finding(connection: Connection, finding_id: int, **values: Any) -> None:
    connection.execute(finding_records.update().filter_by(id=finding_id).values(**values))


def add_event(connection: Connection, finding_id: int, kind: EventKind, **details: Any) -> None:
    connection.execute(
        finding_events.insert().values(finding_id=finding_id, kind=kind, happened_at=now(), **details)
    )


def events_in(connection: Connection, sweep_id: int) -> list[FindingEvent]:
    """The findings that a sweep opened, reopened or fixed."""
    query = select_fields(FindingEvent, finding_events, finding_records)
    query = query.join_from(finding_events, finding_records).where(finding_events.c.sweep_id == sweep_id)
    return [FindingEvent(*row) for row in connection.execute(query.order_by(finding_events.c.id))]


def last_event(connection: Connection) -> int | None:
    """It changes whenever a finding does."""
    found: int | None = connection.scalar(select(func.max(finding_events.c.id)))
    return found
