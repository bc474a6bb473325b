"""Messages wait in the database until they are delivered, so that a restart loses none."""

import logging
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import partial

from farm.nightly.webhook import Refusal, post, slack_payload
from farm.store.columns import now
from farm.store.database import Connection, Database
from farm.store.schedule import add_deliveries, oldest_delivery, update_delivery

#: With the waits below, about three days of trying.
MOST_ATTEMPTS = 80
_LONGEST_WAIT_SECONDS = 3600
#: These say that the message itself is unwelcome. It must not hold up the others for days.
_REJECTIONS = (400, 413, 422)
_MOST_REJECTIONS = 3
#: Longer than a post can take. If the sender dies, another process takes over after this.
_LEASE = timedelta(minutes=1)

_log = logging.getLogger(__name__)


def enqueue(connection: Connection, texts: Mapping[str, str]) -> None:
    """Each key names an event, which is queued only the first time."""
    add_deliveries(connection, {key: slack_payload(text) for key, text in texts.items()})


def deliver(database: Database, url: str, clock: Callable[[], datetime] = now) -> datetime | None:
    """Send what is due, in order, so that a fix never overtakes its finding. Returns when to call again."""
    while message := database.read(lambda connection: oldest_delivery(connection, MOST_ATTEMPTS)):
        if message.next_attempt_at > clock():
            return message.next_attempt_at
        attempt = message.attempts + 1
        change = partial(_change, database, message.id)
        if not change(message.attempts, attempts=attempt, next_attempt_at=clock() + _LEASE):
            continue
        refusal = post(url, message.payload)
        if refusal is None:
            change(attempt, delivered_at=clock())
        elif _hopeless(refusal, attempt):
            change(attempt, attempts=MOST_ATTEMPTS)
            _log.warning("the webhook failed (%s); giving up on: %s", refusal.why, message.payload["text"])
        else:
            wait = min(max(4 ** (attempt - 1), refusal.wait), _LONGEST_WAIT_SECONDS)
            change(attempt, next_attempt_at=clock() + timedelta(seconds=wait))
            _log.warning("the webhook failed (%s); the message is kept, to be sent again", refusal.why)
    return None


def _hopeless(refusal: Refusal, attempt: int) -> bool:
    return attempt >= (_MOST_REJECTIONS if refusal.status in _REJECTIONS else MOST_ATTEMPTS)


def _change(database: Database, message_id: int, seen_attempts: int, **values: object) -> bool:
    return database.write(lambda connection: update_delivery(connection, message_id, seen_attempts, **values))
