"""When a schedule's slots fall. Times are in UTC, since local ones repeat when the clocks go back."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim

from farm.plan import Schedule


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
        # In an hour that comes twice, cronsim names a time's first coming, which may have passed.
        if (slot := local.astimezone(UTC)) > after:
            yield slot
