"""Reads how sweeps stand."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime

from sqlalchemy import Connection, func, select

from farm.results import CallResult, RunResult, SweepResult
from farm.store.schema import judgements, runs
from farm.store.stored_runs import ASKED, Run, sweep_runs
from farm.store.sweeps import SweepState, find_sweeps, load_sweep, state_of


def sweep_result(connection: Connection, sweep_id: int) -> SweepResult:
    sweep = load_sweep(connection, sweep_id)
    every = sweep_runs(connection, sweep_id, calls=True)
    calls = defaultdict(list)
    for run in every:
        calls[run.call_of].append(run)
    results = tuple(run_result(run, calls[run.id]) for run in calls[None])
    return SweepResult(
        sweep.id, sweep.job, results, state_of(connection, sweep), sweep.trial, tuple(sweep.notes)
    )


def run_result(run: Run, calls: Iterable[Run]) -> RunResult:
    same = {field.name: getattr(run, field.name) for field in fields(RunResult)[1:-2]}
    return RunResult(run.id, **same, unverified=bool(run.unverified), calls=tuple(map(_call_result, calls)))


def _call_result(call: Run) -> CallResult:
    judged = (call.verdict, call.accepted, call.reason, call.finding_id, call.change, bool(call.unverified))
    return CallResult(call.id, str(call.call), *judged)


@dataclass(frozen=True)
class SweepSummary:
    """A line of `farm status`."""

    sweep_id: int
    job: str
    state: SweepState
    trial: bool
    started_at: datetime
    finished_at: datetime | None
    #: How many runs have each verdict.
    verdicts: dict[str, int]
    #: How many of those runs a finding allows, by verdict.
    accepted: dict[str, int]


def recent_sweeps(connection: Connection, limit: int) -> list[SweepSummary]:
    """The newest first."""
    listed = []
    for sweep in find_sweeps(connection, limit=limit):
        counts = (
            select(judgements.c.verdict, func.count(), func.count(judgements.c.allowed_by))
            .select_from(runs.outerjoin(judgements, judgements.c.id == runs.c.judgement_id))
            .where(runs.c.sweep_id == sweep.id, ASKED)
            .group_by(judgements.c.verdict)
        )
        rows = connection.execute(counts).all()
        verdicts = {verdict or "unjudged": count for verdict, count, _ in rows}
        accepted = {verdict: count for verdict, _, count in rows if count}
        state, times = state_of(connection, sweep), (sweep.started_at, sweep.finished_at)
        listed.append(SweepSummary(sweep.id, sweep.job, state, sweep.trial, *times, verdicts, accepted))
    return listed
