"""Makes a sweep of a bundle's result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from farm.bundle.result import Provenance, ResultFile, keyed_cells
from farm.errors import BadInput
from farm.fleet.cluster import Cluster
from farm.plan import Plan
from farm.progress import Progress
from farm.store.catalogue import store_model
from farm.store.database import Connection, Database, exclusive
from farm.store.runs import has_retriable_runs
from farm.store.stored_runs import RunState, pending_runs
from farm.store.sweeps import (
    NewRun,
    SweepState,
    add_runs,
    create_sweep,
    imported_sweep,
    plan_of_bundle,
    record_import,
)
from farm.sweep.driver import finish_sweep
from farm.sweep.ingest import Ingest
from farm.sweep.secrets import with_secrets
from farm_workers.bundle.formats import TargetStart
from farm_workers.protocol import Begin, Block, Failed, Message, Order, Scored
from farm_workers.secrets import scrub


@dataclass(frozen=True)
class Checked:
    result: ResultFile
    provenance: Provenance
    plan: Plan
    targets: list[str]


def check(database: Database, result: ResultFile) -> Checked:
    provenance = result.provenance()
    plan = database.read(partial(plan_of_bundle, digest=provenance.bundle))
    if plan is None:
        raise BadInput(
            f"{result.path} comes from a bundle that {database} did not pack, or that was changed since. "
            "Import it with the `--db` that `farm bundle pack` used"
        )
    return Checked(result, provenance, plan, result.targets(plan))


def imported_as(connection: Connection, checked: Checked, *, trial: bool) -> int | None:
    """The sweep that this result has already become, if that lacks nothing."""
    sweep = imported_sweep(connection, checked.result.checksum, trial=trial)
    if sweep is None or sweep.state != SweepState.FINISHED or has_retriable_runs(connection, sweep.id):
        return None
    return sweep.id


def import_result(
    database: Database,
    cluster: Cluster,
    checked: Checked,
    progress: Progress,
    *,
    trial: bool,
    tags: Mapping[str, str],
) -> int:
    """Returns the sweep's id, once it has been judged. An import that was cut short is taken up again."""
    # Only references run here, and they may be pinned already, so a value that was not stored can wait.
    plan = replace(with_secrets(checked.plan, needed=False), targets=checked.plan.targets)
    sweep_id = database.write(partial(_begin, checked=checked, trial=trial, tags=tags))
    finish_sweep(database, cluster, plan, progress, sweep_id, partial(_ingest, database, checked, sweep_id))
    return sweep_id


def _begin(connection: Connection, checked: Checked, *, trial: bool, tags: Mapping[str, str]) -> int:
    exclusive(connection)
    if known := imported_sweep(connection, checked.result.checksum, trial=trial):
        return known.id
    plan, provenance = checked.plan, checked.provenance
    facts = {
        "bundle": provenance.bundle[:12],
        "scored_at": provenance.scored_at.isoformat(timespec="seconds"),
    }
    sweep_id = create_sweep(connection, plan, trial=trial, tags=facts | dict(tags))
    # The runs get no node class, since the cluster cannot score them again on that machine.
    new = [
        NewRun(cell, provenance.node, None, RunState.SKIPPED if cell.skip else RunState.PENDING, cell.skip)
        for cell in plan.cells
        if cell.target in checked.targets
    ]
    # A gate has to see that a candidate was left out.
    absent = (c for c in plan.cells if c.target not in checked.targets and plan.target(c.target).against)
    new += [
        NewRun(cell, None, None, RunState.SKIPPED, "the bundle was run without this target")
        for cell in absent
    ]
    add_runs(connection, sweep_id, plan, {m.name: store_model(connection, m) for m in plan.models}, new)
    record_import(connection, sweep_id, checked.result.checksum)
    return sweep_id


def _ingest(database: Database, checked: Checked, sweep_id: int, go_on: Callable[[], None]) -> None:
    ingest: Ingest | None = None
    orders: dict[int, Order] = {}
    for message in checked.result.messages():
        go_on()
        if isinstance(message, TargetStart):
            plan = checked.plan
            orders = database.read(partial(_orders, plan=plan, sweep_id=sweep_id, target=message.name))
            models = {order.model: plan.model(order.model) for order in orders.values()}
            stored = {name: database.write(partial(store_model, model=one)) for name, one in models.items()}
            # Importing again would not undo what went wrong on the other machine.
            ingest = Ingest(
                database, plan.target(message.name), models, stored, orders.values(), resumable=False
            )
        elif ingest is not None:
            list(ingest.take(_readdressed(message, orders)))


def _orders(connection: Connection, plan: Plan, sweep_id: int, target: str) -> dict[int, Order]:
    """The orders of a target's pending runs, by the keys that they have in the bundle."""
    pending = {(run.model, run.target, run.path): run for run in pending_runs(connection, sweep_id)}
    return {
        key: Order(run.id, cell.model, cell.path, cell.slots, pin_id=run.reference_id or 0)
        for key, cell in keyed_cells(plan, target)
        if (run := pending.get((cell.model, target, cell.path)))
    }


def _readdressed(message: Message, orders: Mapping[int, Order]) -> Message:
    """With runs' ids for the bundle's keys. A run that has ended already gets 0, which is no run's id."""
    match message:
        case Failed():
            keys = tuple(orders[key].key for key in message.keys if key in orders)
            # A bundle that an older release packed knew of fewer kinds of secret.
            return replace(
                message, keys=keys, reason=scrub(message.reason), log=message.log and scrub(message.log)
            )
        case Begin() | Block() | Scored():
            return replace(message, key=orders[message.key].key if message.key in orders else 0)
    return message
