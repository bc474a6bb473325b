"""`farm explain` for a run of traffic: shrinks each fault, and writes a reproducer."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from farm.diagnose.explain.explanation import Explanation
from farm.diagnose.explain.reproducer import SUMMARY
from farm.diagnose.reserving import node_of
from farm.diagnose.setups import Setup
from farm.diagnose.traffic import shrinking
from farm.diagnose.traffic.reproducer import write_reproducer
from farm.diagnose.traffic.shrinking import TrafficExplanation
from farm.errors import BadInput
from farm.progress import Progress
from farm.store.database import Database
from farm.store.stored_runs import load_run
from farm.store.sweep_history import History


def explain_traffic(
    database: Database,
    found: Explanation,
    bad: Setup,
    address: str | None,
    progress: Progress,
    folder: Path | None,
) -> Explanation:
    run = database.read(partial(load_run, run_id=found.run_id))
    replies = database.read(lambda connection: History(connection, run.sweep_id).replies(run.id))
    if replies is None or not replies.patterns:
        if folder:
            raise BadInput(f"--reproducer: no reply of run {run.id} is wrong, so there is nothing to replay")
        return TrafficExplanation(
            **vars(replace(found, notes=("no reply is wrong, so nothing was replayed",)))
        )
    searches = shrinking.searches_in(replies)
    searches, others = searches[: shrinking.MOST_FAULTS], searches[shrinking.MOST_FAULTS :]
    progress.say(f"playing parts of the trace again with {bad}")
    with node_of(bad, bad, address, progress) as node:
        ready = node.cluster.call(shrinking.get_ready, node.node, bad)
        results = node.run(
            shrinking.shrink, bad, *shrinking.task_arguments(replies, searches), node.threads, ready
        )
    faults = tuple(shrinking.shrunk(replies, *pair) for pair in zip(searches, results, strict=True))
    notes = [f"not shrunk: {search.pattern.code}" for search in others]
    if bad.target.url:
        notes.append(
            "the server was not restarted between replays, so it may have kept state from earlier ones"
        )
    explained = TrafficExplanation(**vars(replace(found, notes=tuple(notes))), faults=faults)
    if folder:
        report = write_reproducer(folder, explained, replies.audit, bad, ready.files)
        (folder / SUMMARY).write_text(report, "utf-8")
    return explained
