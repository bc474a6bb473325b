"""The series that each of a job's targets has been in, and what earlier runs of them showed."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass

from sqlalchemy import ColumnElement, Connection, func, select

from farm.store.rows import insert_missing, select_fields
from farm.store.schema import judgements, runs, series, sweeps, target_series
from farm.store.stored_runs import Run, RunState, find_runs


@dataclass(frozen=True)
class Stay:
    """A target's time in one series, under one reference."""

    job: str
    model: str
    target: str
    series_id: int
    reference_id: int
    #: Its first run there, when that was judged, and when it first trained a baseline there.
    run_id: int
    first_order: int
    passed_order: int | None


#: By model, target, path and call; the earliest first.
Stays = dict[tuple[str, str, str, str | None], list[Stay]]


def stays_of(connection: Connection, job: str) -> Stays:
    query = select_fields(Stay, target_series).add_columns(series.c.path, series.c.call)
    query = query.join_from(target_series, series).where(target_series.c.job == job)
    found: Stays = defaultdict(list)
    for *fields, path, call in connection.execute(query.order_by(target_series.c.first_order)):
        stay = Stay(*fields)
        found[stay.model, stay.target, path, call].append(stay)
    return found


def record_stay(connection: Connection, run: Run, stay: Stay | None, order: int, *, teaches: bool) -> None:
    """`stay` is the one that is recorded already for the run's target, series and reference."""
    assert run.series_id and run.reference_id, "only a run that was measured has a stay"
    key = {"job": run.job, "model": run.model, "target": run.target}
    if stay is None:
        new = Stay(
            run.job,
            run.model,
            run.target,
            run.series_id,
            run.reference_id,
            run.id,
            order,
            order if teaches else None,
        )
        insert_missing(connection, target_series, [asdict(new)])
    elif stay.passed_order == (None if teaches else order):
        own = target_series.update().filter_by(**key, series_id=run.series_id, reference_id=run.reference_id)
        connection.execute(own.values(passed_order=order if teaches else None))


def scored_before(connection: Connection, series_ids: Collection[int | None], mark: int) -> list[Run]:
    """In these series up to `mark`, runs that stand for all that each version scored, passing or not.

    A later run may have scored less than an earlier one, and must not take its place.
    """
    ends = (
        select(func.min(runs.c.id), func.max(runs.c.id))
        .join(sweeps, sweeps.c.id == runs.c.sweep_id)
        .where(runs.c.series_id.in_(series_ids), runs.c.judged_order <= mark, ~sweeps.c.trial)
        .where(runs.c.state == RunState.SCORED)
        .group_by(runs.c.engine_version, sweeps.c.job, runs.c.position_count, runs.c.baseline_id.is_(None))
    )
    ids = {run_id for row in connection.execute(ends) for run_id in row}
    return find_runs(connection, runs.c.id.in_(ids)) if ids else []


def allowed_before(
    connection: Connection, series_ids: Collection[int | None], mark: int, allowed_by: int
) -> list[Run]:
    """In these series up to `mark`, the first run of each plan, target and version that had this excuse."""
    return _firsts(connection, series_ids, mark, judgements.c.allowed_by == allowed_by)


def failed_before(connection: Connection, series_ids: Collection[int | None], mark: int) -> list[Run]:
    """In these series up to `mark`, the first run of each plan, target and version under each finding."""
    return _firsts(connection, series_ids, mark, judgements.c.finding_id.is_not(None))


def _firsts(
    connection: Connection, series_ids: Collection[int | None], mark: int, wanted: ColumnElement[bool]
) -> list[Run]:
    first = (
        select(func.min(runs.c.id))
        .join(sweeps, sweeps.c.id == runs.c.sweep_id)
        .join(judgements, judgements.c.id == runs.c.judgement_id)
        .where(runs.c.series_id.in_(series_ids), runs.c.judged_order <= mark, ~sweeps.c.trial)
        .where(wanted)
        .group_by(sweeps.c.plan_id, runs.c.target, runs.c.engine_version, judgements.c.finding_id)
    )
    ids = connection.scalars(first).all()
    return find_runs(connection, runs.c.id.in_(ids)) if ids else []
