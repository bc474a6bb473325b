"""What the webhook is told about a sweep."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping

from farm.errors import FarmError
from farm.nightly.outbox import deliver, enqueue
from farm.nightly.site import link_to, publish
from farm.nightly.webhook import webhook_url
from farm.results import SweepResult
from farm.store.columns import now
from farm.store.database import Connection, Database
from farm.store.findings import events_in
from farm.store.outcomes import sweep_result
from farm.store.sweeps import SweepState

#: A command waits for retries that are this near. Later ones are left to the next command or a scheduler.
_PATIENCE_SECONDS = 5
_MOST_CAUSES = 3
_LONGEST_CAUSE = 400

_log = logging.getLogger(__name__)


def notify(database: Database, sweep_id: int) -> None:
    """Publish a sweep's report, announce what it changed, and send whatever else is waiting.

    A failure is only a warning.
    """
    publish(database, sweep_id)
    try:
        if url := webhook_url():
            announce(database, lambda connection: sweep_news(connection, sweep_id))
            give_up = time.monotonic() + 2 * _PATIENCE_SECONDS
            while (due := deliver(database, url)) and time.monotonic() < give_up:
                if (wait := (due - now()).total_seconds()) > _PATIENCE_SECONDS:
                    break
                time.sleep(max(wait, 0))
    except FarmError as error:
        _log.warning("the webhook was not told of sweep %s: %s", sweep_id, error)


def announce(database: Database, news: Callable[[Connection], Mapping[str, str]]) -> None:
    """Queue texts by their keys. With no webhook nothing is queued, so a new one hears no old news."""
    if webhook_url():
        database.write(lambda connection: enqueue(connection, news(connection)))


def sweep_news(connection: Connection, sweep_id: int) -> dict[str, str]:
    sweep = sweep_result(connection, sweep_id)
    if sweep.trial:
        return {}
    news, parts = {}, [part for run in sweep.runs for part in run.parts]
    for event in events_in(connection, sweep_id):
        shown = next((run.run_id for run in parts if run.finding_id == event.finding_id), None)
        news[f"event:{event.id}"] = (
            f"Finding {event.finding_id} {event.kind} in sweep {sweep_id} of {sweep.job} ({event.culprit})\n"
            f"{event.title}\n" + (f"farm show {shown}" if shown else f"farm status {sweep_id}")
        )
    if failure := _failure(sweep):
        news[failure_key(sweep_id)] = (
            f"Sweep {sweep_id} of {sweep.job} failed: {failure}\nfarm status {sweep_id}"
        )
    link = link_to(sweep_id)
    return {key: f"{text}\n{link}" if link else text for key, text in news.items()}


def failure_key(sweep_id: int) -> str:
    return f"failed:{sweep_id}"


def _failure(sweep: SweepResult) -> str | None:
    if sweep.state != SweepState.FINISHED:
        return "it was interrupted" if sweep.state == SweepState.INTERRUPTED else None
    if all(run.shown == "skipped" for run in sweep.runs):
        return "every run was skipped"
    causes = Counter(f"{run.target}: {run.reason}" for run in sweep.runs if run.verdict == "error")
    lines = [cause[:_LONGEST_CAUSE] for cause, _ in causes.most_common(_MOST_CAUSES)]
    return (
        "\n".join([f"{causes.total()} of {len(sweep.runs)} runs ended in error", *lines]) if causes else None
    )
