"""What schedulers keep: the slots at which jobs were due, and the webhook's undelivered messages."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, select

from farm.store.columns import now
from farm.store.rows import insert_missing, select_fields
from farm.store.schema import deliveries, facts, schedule_slots, sweeps
from farm.store.sweeps import Sweep, find_sweeps

#: The tag by which a sweep names its slot.
SLOT_TAG = "slot"


class SlotState(StrEnum):
    #: Not a time at which the job was due, but the time at which a scheduler first saw it.
    REGISTERED = "registered"
    RUNNING = "running"
    #: Its scheduler was stopped, and left it for the next one.
    RELEASED = "released"
    RETRYING = "retrying"
    FINISHED = "finished"
    FAILED = "failed"


@dataclass(frozen=True)
class Slot:
    job: str
    due_at: datetime

    @property
    def label(self) -> str:
        return f"{self.due_at:%Y-%m-%dT%H:%MZ}"


@dataclass(frozen=True)
class SlotStatus:
    due_at: datetime
    state: SlotState
    heartbeat_at: datetime


def last_slot(connection: Connection, job: str) -> SlotStatus | None:
    query = select_fields(SlotStatus, schedule_slots).filter_by(job=job)
    row = connection.execute(query.order_by(schedule_slots.c.due_at.desc()).limit(1)).first()
    return None if row is None else SlotStatus(*row)


def add_slot(connection: Connection, slot: Slot, state: SlotState, heartbeat_at: datetime) -> None:
    row = {"job": slot.job, "due_at": slot.due_at, "state": state, "heartbeat_at": heartbeat_at}
    connection.execute(schedule_slots.insert(), row)


def update_slot(connection: Connection, slot: Slot, **values: object) -> None:
    connection.execute(schedule_slots.update().filter_by(job=slot.job, due_at=slot.due_at).values(**values))


def sweep_of(connection: Connection, slot: Slot) -> Sweep | None:
    tagged = select(facts.c.set_id).filter_by(key=SLOT_TAG, value=slot.label)
    its_own = (sweeps.c.job == slot.job, ~sweeps.c.trial, sweeps.c.tags_id.in_(tagged))
    return next(iter(find_sweeps(connection, *its_own, limit=1)), None)


@dataclass(frozen=True)
class Delivery:
    id: int
    #: The JSON to post.
    payload: dict[str, Any]
    attempts: int
    next_attempt_at: datetime


def add_deliveries(connection: Connection, payloads: Mapping[str, Mapping[str, Any]]) -> None:
    """Each key names an event, which is queued only the first time."""
    waiting = {"attempts": 0, "next_attempt_at": now()}
    rows = [{"key": key, "payload": payload} | waiting for key, payload in payloads.items()]
    insert_missing(connection, deliveries, rows)


def oldest_delivery(connection: Connection, most_attempts: int) -> Delivery | None:
    """Of those that are neither delivered nor given up."""
    waiting = (deliveries.c.delivered_at.is_(None), deliveries.c.attempts < most_attempts)
    query = select_fields(Delivery, deliveries).where(*waiting).order_by(deliveries.c.id)
    row = connection.execute(query.limit(1)).first()
    return None if row is None else Delivery(*row)


def update_delivery(connection: Connection, delivery_id: int, seen_attempts: int, **values: object) -> bool:
    """False if another sender has taken the message since it was seen."""
    update = deliveries.update().filter_by(id=delivery_id, attempts=seen_attempts).values(**values)
    return bool(connection.execute(update).rowcount)
