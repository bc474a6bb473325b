"""The record of slots, through which schedulers agree on who runs what."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, func, select

from farm.nightly.timetable import latest_slot, next_slot
from farm.plan import Schedule
from farm.store.columns import Moment
from farm.store.database import exclusive
from farm.store.schema import facts, schedule_slots, sweeps
from farm.store.sweeps import find_sweeps, state_of

#: The tag by which a sweep names its slot.
SLOT_TAG = "slot"
#: A scheduler that has been quiet for this long is dead. It outlasts the retries of a database's restart.
SILENCE = timedelta(minutes=3)


@dataclass(frozen=True)
class Slot:
    job: str
    due_at: datetime

    @property
    def label(self) -> str:
        return f"{self.due_at:%Y-%m-%dT%H:%MZ}"


@dataclass(frozen=True)
class Turn:
    """What a scheduler is to do about a job."""

    #: A slot that is now this scheduler's, with its interrupted sweep if it has one.
    start: Slot | None = None
    resume: int | None = None
    #: A slot that its scheduler left open, and that is only to be closed.
    close: Slot | None = None
    #: There is nothing to do before this time.
    idle_until: datetime | None = None


def database_time(connection: Connection) -> datetime:
    """Schedulers on different machines share this clock."""
    return connection.execute(select(func.current_timestamp(type_=Moment))).scalar_one()


def take_turn(connection: Connection, job: str, schedule: Schedule, now: datetime) -> Turn:
    exclusive(connection)
    newest = select(schedule_slots).filter_by(job=job).order_by(schedule_slots.c.due_at.desc()).limit(1)
    last = connection.execute(newest).first()
    if last is None:
        # Slots before a job was first seen were not missed. Those after it are owed, even across a restart.
        _insert(connection, Slot(job, now), "registered", now)
        return Turn(idle_until=next_slot(schedule, now))
    held = last.state in ("running", "retrying")
    if held and now - last.heartbeat_at <= SILENCE:
        return Turn()
    due = latest_slot(schedule, last.due_at, now)
    left_open = held or last.state == "released"
    if due is None and not left_open:
        return Turn(idle_until=next_slot(schedule, last.due_at))
    if _is_running(connection, job):
        # Submitted by hand, or still going after its scheduler died.
        return Turn()
    if due is not None and not left_open:
        _insert(connection, Slot(job, due), "running", now)
        return Turn(start=Slot(job, due))
    slot = Slot(job, last.due_at)
    sweep = sweep_of(connection, slot)
    update_slot(connection, slot, state="retrying", heartbeat_at=now)
    # Only one retry after a death, since the sweep may be what kills the machine.
    if due or last.state == "retrying" or (sweep and sweep.state in ("finished", "cancelled")):
        return Turn(close=slot)
    return Turn(start=slot, resume=sweep.id if sweep else None)


def sweep_of(connection: Connection, slot: Slot) -> Any:
    tagged = select(facts.c.set_id).filter_by(key=SLOT_TAG, value=slot.label)
    query = select(sweeps).filter_by(job=slot.job, trial=False).where(sweeps.c.tags_id.in_(tagged))
    return connection.execute(query.order_by(sweeps.c.id.desc()).limit(1)).first()


def update_slot(connection: Connection, slot: Slot, **values: Any) -> None:
    connection.execute(schedule_slots.update().filter_by(job=slot.job, due_at=slot.due_at).values(**values))


def _insert(connection: Connection, slot: Slot, state: str, now: datetime) -> None:
    row = {"job": slot.job, "due_at": slot.due_at, "state": state, "heartbeat_at": now}
    connection.execute(schedule_slots.insert(), row)


def _is_running(connection: Connection, job: str) -> bool:
    rows = find_sweeps(connection, sweeps.c.job == job, sweeps.c.state == "running", ~sweeps.c.trial)
    return any(state_of(connection, row) == "running" for row in rows)
