"""When a job's slots fall, and how schedulers agree on who runs each.

Times are in UTC, since local ones repeat when the clocks go back.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim

from farm.plan import Schedule
from farm.store.database import Connection, exclusive
from farm.store.schedule import Slot, SlotState, add_slot, last_slot, sweep_of, update_slot
from farm.store.sweeps import SweepState, is_running

#: A scheduler that has been quiet for this long is dead. It is longer than a database takes to restart.
SILENCE = timedelta(minutes=3)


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


def take_turn(connection: Connection, job: str, schedule: Schedule, now: datetime) -> Turn:
    exclusive(connection)
    last = last_slot(connection, job)
    if last is None:
        # Record when the job was first seen: slots from then on are run even if a restart misses them.
        add_slot(connection, Slot(job, now), SlotState.REGISTERED, now)
        return Turn(idle_until=next_slot(schedule, now))
    held = last.state in (SlotState.RUNNING, SlotState.RETRYING)
    if held and now - last.heartbeat_at <= SILENCE:
        return Turn()
    due = latest_slot(schedule, last.due_at, now)
    left_open = held or last.state == SlotState.RELEASED
    if due is None and not left_open:
        return Turn(idle_until=next_slot(schedule, last.due_at))
    if is_running(connection, job):
        # Submitted by hand, or still going after its scheduler died.
        return Turn()
    if due is not None and not left_open:
        add_slot(connection, Slot(job, due), SlotState.RUNNING, now)
        return Turn(start=Slot(job, due))
    slot = Slot(job, last.due_at)
    sweep = sweep_of(connection, slot)
    update_slot(connection, slot, state=SlotState.RETRYING, heartbeat_at=now)
    # A slot whose scheduler died is retried only once, since its sweep may be what kills the machine.
    if (
        due
        or last.state == SlotState.RETRYING
        or (sweep and sweep.state in (SweepState.FINISHED, SweepState.CANCELLED))
    ):
        return Turn(close=slot)
    return Turn(start=slot, resume=sweep.id if sweep else None)


def next_slot(schedule: Schedule, after: datetime) -> datetime:
    return next(_slots(schedule, after))


def latest_slot(schedule: Schedule, after: datetime, now: datetime) -> datetime | None:
    """The last slot later than `after` that has come."""
    # Looking back a little at a time spares a frequent schedule from counting through a long downtime.
    reach = timedelta(hours=1)
    while True:
        start = max(after, now - reach)
        latest = max(takewhile(lambda slot: slot <= now, _slots(schedule, start)), default=None)
        if latest or start == after:
            return latest
        reach *= 8


def _slots(schedule: Schedule, after: datetime) -> Iterator[datetime]:
    for local in CronSim(schedule.cron, after.astimezone(ZoneInfo(schedule.timezone))):
        # When the clocks go back, cronsim gives the first of a repeated time, which may have passed.
        if (slot := local.astimezone(UTC)) > after:
            yield slot
