"""Reads how sweeps stand."""

from dataclasses import dataclass, fields
from datetime import datetime

from sqlalchemy import Connection, func, select

from farm.results import RunResult, SweepResult
from farm.store.records import Run, sweep_runs
from farm.store.schema import judgements, runs
from farm.store.sweeps import SweepState, find_sweeps, load_sweep, state_of


def sweep_result(connection: Connection, sweep_id: int) -> SweepResult:
    sweep = load_sweep(connection, sweep_id)
    results = tuple(map(run_result, sweep_runs(connection, sweep_id)))
    return SweepResult(
        sweep.id, sweep.job, results, state_of(connection, sweep), sweep.trial, tuple(sweep.notes)
    )


def run_result(run: Run) -> RunResult:
    return RunResult(run.id, *(getattr(run, field.name) for field in fields(RunResult)[1:]))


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
            .where(runs.c.sweep_id == sweep.id, runs.c.rerun_of.is_(None))
            .group_by(judgements.c.verdict)
        )
        rows = connection.execute(counts).all()
        verdicts = {verdict or "unjudged": count for verdict, count, _ in rows}
        accepted = {verdict: count for verdict, _, count in rows if count}
        state, times = state_of(connection, sweep), (sweep.started_at, sweep.finished_at)
        listed.append(SweepSummary(sweep.id, sweep.job, state, sweep.trial, *times, verdicts, accepted))
    return listed
