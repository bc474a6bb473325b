"""Sweeps, from their creation to their end, and the bundles that some are imported from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, func, select

from farm.errors import BadInput
from farm.plan import Cell, Plan, content_hash
from farm.store.catalogue import StoredModel, store_facts
from farm.store.columns import now
from farm.store.database import database_time
from farm.store.drivers import Driver, this_driver
from farm.store.rows import intern, select_fields
from farm.store.schema import bundle_results, bundles, plans, runs, sweeps
from farm.store.stored_runs import RunState
from farm_workers.protocol import Failure
from farm_workers.secrets import hide

PLAN = TypeAdapter(Plan)
_FAILURE_AT_START = {RunState.SKIPPED: Failure.UNSUPPORTED.value, RunState.ERROR: Failure.REFUSED.value}

#: A driver beats every two seconds, but on SQLite it may have to wait for other writers.
SILENCE = timedelta(seconds=30)
#: How far back a job looks when it picks the node that has waited longest.
_ROTATION_SWEEPS = 200


class SweepState(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    INTERRUPTED = "interrupted"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Sweep:
    id: int
    job: str
    plan_id: int
    tags_id: int
    trial: bool
    #: As it was last written. `state_of` also notices that a driver has died.
    state: SweepState
    started_at: datetime
    heartbeat_at: datetime
    driver: Driver | None
    finished_at: datetime | None
    #: Sweeps are numbered again as they are first judged. None until then.
    judged_order: int | None
    #: Each list of packages, with the versions that it resolved to for this sweep.
    locks: dict[str, list[str]]
    notes: list[str]


@dataclass(frozen=True)
class NewRun:
    """A cell on a node. One that cannot happen is created already ended, with its cause."""

    cell: Cell
    node: str | None
    node_class: str | None
    state: RunState = RunState.PENDING
    cause: str | None = None
    rerun_of: int | None = None


def store_plan(connection: Connection, plan: Plan) -> int:
    body = plan.hidden()
    return intern(connection, plans, {"hash": content_hash(body)}, body=body)[0]


def create_sweep(connection: Connection, plan: Plan, *, trial: bool, tags: Mapping[str, str]) -> int:
    plan_id = store_plan(connection, plan)
    made = sweeps.insert().values(
        job=plan.name,
        plan_id=plan_id,
        tags_id=store_facts(connection, hide(tags)),
        trial=trial,
        state=SweepState.RUNNING,
        started_at=now(),
        heartbeat_at=func.now(),
        driver=this_driver(),
        locks={},
        notes=[],
    )
    sweep_id: int = connection.execute(made.returning(sweeps.c.id)).scalar_one()
    return sweep_id


def add_runs(
    connection: Connection,
    sweep_id: int,
    plan: Plan,
    stored: Mapping[str, StoredModel],
    new: Sequence[NewRun],
) -> None:
    models = {model.name: model for model in plan.models}
    targets = {target.name: target for target in plan.targets}
    started_at = now()
    rows = [
        {
            "sweep_id": sweep_id,
            "rerun_of": run.rerun_of,
            "model": run.cell.model,
            "model_revision": models[run.cell.model].source.revision,
            "weights_id": stored[run.cell.model].weights_id,
            "target": run.cell.target,
            "against": targets[run.cell.target].against,
            "engine": targets[run.cell.target].engine,
            "dtype": targets[run.cell.target].dtype,
            "quant": targets[run.cell.target].quant,
            "path": run.cell.path,
            "node": run.node,
            "node_class": run.node_class,
            "hardware": run.node_class,
            "state": run.state,
            "failure": _FAILURE_AT_START.get(run.state),
            "cause": run.cause,
            "started_at": started_at,
        }
        for run in new
    ]
    if rows:
        connection.execute(runs.insert(), rows)


def last_judged_order(connection: Connection) -> int:
    return connection.scalar(select(func.max(sweeps.c.judged_order))) or 0


def find_sweeps(
    connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None
) -> list[Sweep]:
    """The newest first."""
    query = select_fields(Sweep, sweeps).where(*conditions).order_by(sweeps.c.id.desc()).limit(limit)
    return [Sweep(*row) for row in connection.execute(query)]


def load_sweep(connection: Connection, sweep_id: int) -> Sweep:
    found = find_sweeps(connection, sweeps.c.id == sweep_id)
    if not found:
        raise BadInput(f"there is no sweep {sweep_id}; `farm status` lists them")
    return found[0]


def previous_night(connection: Connection, sweep: Sweep) -> Sweep | None:
    """The job's last judged sweep before this one, leaving out trials."""
    earlier = (sweeps.c.job == sweep.job, sweeps.c.id < sweep.id, sweeps.c.judged_order.is_not(None))
    return next(iter(find_sweeps(connection, *earlier, ~sweeps.c.trial, limit=1)), None)


def is_mine(connection: Connection, sweep_id: int) -> bool:
    """Whether the sweep exists and this process is its driver."""
    return any(sweep.driver == this_driver() for sweep in find_sweeps(connection, sweeps.c.id == sweep_id))


def is_driven(connection: Connection, sweep: Sweep) -> bool:
    """A driver on this machine is checked directly. Any other is dead once its heartbeat stops."""
    if sweep.driver is None or sweep.driver.has_died():
        return False
    return database_time(connection) - sweep.heartbeat_at <= SILENCE


def state_of(connection: Connection, sweep: Sweep) -> SweepState:
    """A sweep whose driver has died or gone quiet is interrupted, whatever its row says."""
    lost = sweep.state == SweepState.RUNNING and not is_driven(connection, sweep)
    return SweepState.INTERRUPTED if lost else sweep.state


def is_running(connection: Connection, job: str) -> bool:
    """Whether a sweep of the job, other than a trial, has a living driver."""
    running = (sweeps.c.job == job, sweeps.c.state == SweepState.RUNNING, ~sweeps.c.trial)
    return any(is_driven(connection, sweep) for sweep in find_sweeps(connection, *running))


def load_plan(connection: Connection, sweep_id: int) -> Plan:
    """A sweep's plan, with its secrets hidden."""
    plan_id = load_sweep(connection, sweep_id).plan_id
    return PLAN.validate_python(connection.scalar(select(plans.c.body).filter_by(id=plan_id)))


def update_sweep(connection: Connection, sweep_id: int, **values: Any) -> None:
    connection.execute(sweeps.update().filter_by(id=sweep_id).values(**values))


def beat(connection: Connection, sweep_id: int) -> None:
    """Record, by the database's clock, that the sweep's driver is alive."""
    update_sweep(connection, sweep_id, heartbeat_at=func.now())


def nodes_last_used(connection: Connection, job: str) -> dict[str, dict[str, int]]:
    """By target and node: the latest of the job's sweeps that ran there."""
    # Trials are left out, or they would move the rotation past nodes that the nightly job never gets.
    nights = select(sweeps.c.id).filter_by(job=job, trial=False)
    recent = nights.order_by(sweeps.c.id.desc()).limit(_ROTATION_SWEEPS)
    query = (
        select(runs.c.target, runs.c.node, func.max(runs.c.sweep_id))
        .where(runs.c.sweep_id.in_(recent), runs.c.rerun_of.is_(None))
        .group_by(runs.c.target, runs.c.node)
    )
    used: dict[str, dict[str, int]] = {}
    for target, node, sweep_id in connection.execute(query):
        used.setdefault(target, {})[node] = sweep_id
    return used


def add_notes(connection: Connection, sweep_id: int, notes: Iterable[str]) -> None:
    """Things that a person should know about a sweep as a whole. Each is said once."""
    known = load_sweep(connection, sweep_id).notes
    update_sweep(connection, sweep_id, notes=list(dict.fromkeys([*known, *notes])))


def record_bundle(connection: Connection, digest: str, plan: Plan) -> None:
    intern(connection, bundles, {"hash": digest}, plan_id=store_plan(connection, plan))


def plan_of_bundle(connection: Connection, digest: str) -> Plan | None:
    """With its secrets hidden. A result's plan comes from here, never from the result itself."""
    query = (
        select(plans.c.body).join(bundles, bundles.c.plan_id == plans.c.id).where(bundles.c.hash == digest)
    )
    body = connection.scalar(query)
    return None if body is None else PLAN.validate_python(body)


def refuse_imported(connection: Connection, sweep_id: int) -> None:
    """The cluster must not score what another machine was asked to."""
    if connection.scalar(select(bundle_results.c.hash).filter_by(sweep_id=sweep_id)):
        raise BadInput(f"sweep {sweep_id} came from a bundle. To finish it, run `farm bundle import` again")


def imported_sweep(connection: Connection, checksum: str, *, trial: bool) -> Sweep | None:
    """The sweep that a bundle's result has become."""
    imported = select(bundle_results.c.sweep_id).filter_by(hash=checksum)
    return next(iter(find_sweeps(connection, sweeps.c.id.in_(imported), sweeps.c.trial == trial)), None)


def record_import(connection: Connection, sweep_id: int, checksum: str) -> None:
    connection.execute(bundle_results.insert(), {"sweep_id": sweep_id, "hash": checksum})
