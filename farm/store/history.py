"""Runs over time: what the report, the API and the diagnoses ask about a series' past."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Boolean, ColumnElement, Connection, case, column, func, or_, select, table

from farm.results import PastRun
from farm.store.columns import Moment
from farm.store.rows import select_fields
from farm.store.schema import baseline_records, judgements, runs, sweeps
from farm.store.stored_runs import ASKED, Run, latest_run
from farm.store.sweeps import load_sweep
from farm.verdict.words import ACCEPTED

#: A run's verdict as tables print it.
SHOWN = case((judgements.c.allowed_by.is_not(None), ACCEPTED), else_=judgements.c.verdict).label("verdict")
_JUDGED = runs.join(judgements, judgements.c.id == runs.c.judgement_id)


@dataclass(frozen=True)
class Period:
    """The sweeps that a report covers."""

    #: The sweep that was asked for, if any. Then only its series are covered, and nothing after it.
    chosen: int | None
    since: datetime | None
    #: When each covered sweep began, by id.
    times: dict[int, datetime]
    #: The chosen sweep, or each job's latest; the newest first.
    latest: list[int]


def period_of(connection: Connection, sweep_id: int | None, length: timedelta) -> Period:
    """It ends at the newest sweep and not today, so that an old archive still has a report."""
    if sweep_id is not None:
        load_sweep(connection, sweep_id)
    newest = connection.scalar(select(func.max(sweeps.c.started_at)).where(*_sweeps_in(sweep_id, None)))
    since = newest and newest - length
    query = select(sweeps.c.id, sweeps.c.job, sweeps.c.started_at).where(*_sweeps_in(sweep_id, since))
    rows = connection.execute(query.order_by(sweeps.c.id)).all()
    latest = [sweep_id] if sweep_id is not None else {row.job: row.id for row in rows}.values()
    return Period(sweep_id, since, {row.id: row.started_at for row in rows}, sorted(latest, reverse=True))


def _sweeps_in(chosen: int | None, since: datetime | None) -> list[ColumnElement[bool]]:
    """A trial is covered only when it is asked for, since it is no part of any series' history."""
    covered: list[ColumnElement[bool]] = [~sweeps.c.trial]
    if chosen is not None:
        covered = [or_(~sweeps.c.trial, sweeps.c.id == chosen), sweeps.c.id <= chosen]
    return [*covered, sweeps.c.started_at >= since] if since else covered


def _runs_in(period: Period) -> list[ColumnElement[bool]]:
    covered: list[ColumnElement[bool]] = [
        runs.c.sweep_id.in_(select(sweeps.c.id).where(*_sweeps_in(period.chosen, period.since))),
        ASKED,
        runs.c.series_id.is_not(None),
        runs.c.judgement_id.is_not(None),
    ]
    if period.chosen is not None:
        own = select(runs.c.series_id).filter_by(sweep_id=period.chosen)
        covered.append(runs.c.series_id.in_(own.correlate(None)))
    return covered


@dataclass(frozen=True)
class VersionOutcome:
    """How a series last did at one version of its engine."""

    id: int
    sweep_id: int
    series_id: int
    model: str
    engine: str
    engine_version: str
    hardware: str
    verdict: str
    allowed_by: int | None

    @property
    def shown(self) -> str:
        return ACCEPTED if self.allowed_by is not None else self.verdict


def standings(connection: Connection, period: Period) -> list[VersionOutcome]:
    """For each series and engine version, the runs of the last sweep that had them; the oldest first."""
    # A sweep has several runs of one series when targets, nodes or names of a model share it.
    keys = (runs.c.series_id, runs.c.engine_version, runs.c.model, runs.c.target, runs.c.node)
    newest = select(func.max(runs.c.id)).where(*_runs_in(period)).group_by(*keys)
    query = select_fields(VersionOutcome, runs, judgements).select_from(_JUDGED)
    query = query.where(runs.c.id.in_(newest.correlate(None))).order_by(runs.c.sweep_id, runs.c.id)
    found = [VersionOutcome(*row) for row in connection.execute(query)]
    last = {(run.series_id, run.engine_version): run.sweep_id for run in found}
    return [run for run in found if run.sweep_id == last[run.series_id, run.engine_version]]


class Point(NamedTuple):
    """A run on a chart. A tuple, since a year holds a few hundred thousand."""

    sweep_id: int
    target: str
    software_id: int
    verdict: str
    rms_error: float | None
    detectable_ratio: float | None
    #: Of the baseline that the run counts towards.
    usual_error: float | None


def points_of(
    connection: Connection, period: Period, series_ids: Iterable[int | None]
) -> dict[int | None, list[Point]]:
    """By series, the oldest first."""
    query = (
        select(runs.c.series_id, runs.c.sweep_id, runs.c.target, runs.c.software_id, SHOWN)
        .add_columns(runs.c.rms_error, judgements.c.detectable_ratio, baseline_records.c.usual_error)
        .select_from(_JUDGED.outerjoin(baseline_records, baseline_records.c.id == runs.c.baseline_id))
        .where(*_runs_in(period), runs.c.series_id.in_(series_ids))
        .order_by(runs.c.sweep_id, runs.c.id)
    )
    points: dict[int | None, list[Point]] = defaultdict(list)
    for row in connection.execute(query):
        points[row[0]].append(Point._make(row[1:]))
    return points


@dataclass(frozen=True)
class BaselineSummary:
    engine_version: str
    precision: str
    usual_error: float | None
    spread: float | None
    run_count: int
    verified: bool


def baseline_summaries(connection: Connection, run: Run) -> list[BaselineSummary]:
    """Of a run's series and reference, as they stand now."""
    query = select_fields(BaselineSummary, baseline_records)
    query = query.filter_by(series_id=run.series_id, reference_id=run.reference_id)
    query = query.where(baseline_records.c.run_count > 0).order_by(baseline_records.c.id)
    return [BaselineSummary(*row) for row in connection.execute(query)]


def latest_in_series(
    connection: Connection, series_id: int | None, mark: int, verdicts: Iterable[str]
) -> Run | None:
    """The last run with one of these verdicts, of those judged up to `mark`."""
    earlier = (runs.c.series_id == series_id, runs.c.judged_order <= mark, runs.c.rerun_of.is_(None))
    return latest_run(connection, *earlier, SHOWN.in_(verdicts))


@dataclass(frozen=True)
class LockedRun:
    """A judged run, with the package versions that its sweep resolved."""

    id: int
    sweep_id: int
    model: str
    target: str
    locks: dict[str, list[str]]


def locked_runs(
    connection: Connection, reference_id: int, engine: str, path: str, node_class: str, node: str | None
) -> list[LockedRun]:
    """The newest first. With no `node`, those of any node in the class."""
    alike = {"reference_id": reference_id, "engine": engine, "path": path, "node_class": node_class}
    wanted = alike | {"rerun_of": None, "call_of": None} | ({"node": node} if node else {})
    query = select_fields(LockedRun, runs, sweeps).join_from(runs, sweeps)
    query = query.where(runs.c.judgement_id.is_not(None), *(runs.c[k] == v for k, v in wanted.items()))
    return [LockedRun(*row) for row in connection.execute(query.order_by(runs.c.id.desc()))]


def past_runs(connection: Connection, limit: int | None, **wanted: str | int | None) -> list[PastRun]:
    """The latest rows of the `drift` view whose columns have these values, oldest first. None matches any."""
    types: dict[Any, Any] = {bool: Boolean, datetime: Moment}
    drift = table("drift", *(column(field.name, types.get(field.type)) for field in fields(PastRun)))
    chosen = select(drift).filter_by(**{name: value for name, value in wanted.items() if value is not None})
    rows = connection.execute(chosen.order_by(drift.c.run_id.desc()).limit(limit)).all()
    return [PastRun(*row) for row in reversed(rows)]
