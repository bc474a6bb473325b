"""Which sweeps and runs a report covers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, or_, select

from farm.store.records import Run, sweep_runs
from farm.store.schema import judgements, runs, sweeps
from farm.store.sweeps import load_sweep, state_of
from farm.verdict.words import VERDICTS

#: Counted back from the newest sweep that is covered, so an old archive still has a report.
HISTORY = timedelta(days=365)
UNJUDGED = "unjudged"
#: The most urgent first.
URGENCY = (*VERDICTS, UNJUDGED)


@dataclass(frozen=True)
class Sweep:
    id: int
    job: str
    trial: bool
    state: str
    started_at: datetime
    notes: Sequence[str]
    runs: Sequence[Run]

    @property
    def tally(self) -> dict[str, int]:
        return tally([run.verdict for run in self.runs])


@dataclass(frozen=True)
class Scope:
    #: The sweep that was asked for, if any.
    chosen: int | None
    #: When each covered sweep began, by id.
    times: dict[int, datetime]
    #: The chosen sweep, or each job's latest; the newest first.
    latest: list[int]
    #: Selects the covered rows of `runs`.
    conditions: tuple[ColumnElement[bool], ...]


def scope_of(connection: Connection, sweep_id: int | None) -> Scope:
    """A trial is covered only when it is asked for, since it is no part of any series' history."""
    covered: list[ColumnElement[bool]] = [~sweeps.c.trial]
    own: list[ColumnElement[bool]] = []
    if sweep_id is not None:
        load_sweep(connection, sweep_id)
        covered = [or_(~sweeps.c.trial, sweeps.c.id == sweep_id), sweeps.c.id <= sweep_id]
        own = [runs.c.series_id.in_(select(runs.c.series_id).filter_by(sweep_id=sweep_id).correlate(None))]
    if newest := connection.scalar(select(func.max(sweeps.c.started_at)).where(*covered)):
        covered.append(sweeps.c.started_at >= newest - HISTORY)
    query = select(sweeps.c.id, sweeps.c.job, sweeps.c.started_at).where(*covered).order_by(sweeps.c.id)
    rows = connection.execute(query).all()
    latest = [sweep_id] if sweep_id is not None else {row.job: row.id for row in rows}.values()
    conditions = (
        runs.c.sweep_id.in_(select(sweeps.c.id).where(*covered)),
        runs.c.rerun_of.is_(None),
        runs.c.series_id.is_not(None),
        runs.c.judgement_id.is_not(None),
        *own,
    )
    return Scope(sweep_id, {row.id: row.started_at for row in rows}, sorted(latest, reverse=True), conditions)


def describe_sweep(connection: Connection, sweep_id: int) -> Sweep:
    row = load_sweep(connection, sweep_id)
    state = state_of(connection, row)
    return Sweep(row.id, row.job, row.trial, state, row.started_at, row.notes, sweep_runs(connection, row.id))


def standings(connection: Connection, scope: Scope) -> Sequence[Row[Any]]:
    """For each series and engine version, the runs of the last sweep that had them; the oldest first."""
    keys = (runs.c.series_id, runs.c.engine_version, runs.c.model)
    # A sweep has several runs of one series when targets, nodes or names of a model share it.
    newest = select(func.max(runs.c.id)).where(*scope.conditions).group_by(*keys, runs.c.target, runs.c.node)
    query = (
        select(runs.c.id, runs.c.sweep_id, *keys, runs.c.engine, runs.c.hardware, judgements.c.verdict)
        .join_from(runs, judgements, judgements.c.id == runs.c.judgement_id)
        .where(runs.c.id.in_(newest.correlate(None)))
    )
    found: Sequence[Any] = connection.execute(query.order_by(runs.c.sweep_id, runs.c.id)).all()
    last = {(run.series_id, run.engine_version): run.sweep_id for run in found}
    return [run for run in found if run.sweep_id == last[run.series_id, run.engine_version]]


def tally(verdicts: Sequence[str | None]) -> dict[str, int]:
    """The most urgent first."""
    counts = Counter(verdict or UNJUDGED for verdict in verdicts)
    return {verdict: counts[verdict] for verdict in URGENCY if counts[verdict]}


def unanswered(latest: Sequence[Sweep]) -> list[list[Run]]:
    """The runs that ended in an error, grouped by its cause."""
    groups: dict[str | None, list[Run]] = defaultdict(list)
    for sweep in latest:
        for run in sweep.runs:
            if run.verdict == "error":
                groups[run.reason].append(run)
    return list(groups.values())
