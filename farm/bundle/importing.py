"""Makes a sweep of a bundle's result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from farm.bundle.checking import Origin, keyed_cells, origin_of, targets_in
from farm.bundle.reading import ResultFile
from farm.errors import BadInput
from farm.fleet.assignment import Assignment, Item
from farm.fleet.cluster import Cluster
from farm.fleet.ingest import Ingest
from farm.plan import Plan
from farm.progress import Progress
from farm.store.bundles import imported_sweep, plan_of_bundle, record_import
from farm.store.catalogue import store_model
from farm.store.database import Connection, Database, exclusive
from farm.store.records import RunState, pending_runs
from farm.store.runs import has_retriable_runs
from farm.store.sweeps import NewRun, SweepState, add_runs, create_sweep
from farm.sweep.driver import finish_sweep
from farm.sweep.resuming import with_secrets
from farm_workers.secrets import scrub
from farm_workers.spool import Message


@dataclass(frozen=True)
class Checked:
    result: ResultFile
    origin: Origin
    plan: Plan
    targets: list[str]


def check(database: Database, result: ResultFile) -> Checked:
    origin = origin_of(result)
    plan = database.read(partial(plan_of_bundle, digest=origin.bundle))
    if plan is None:
        raise BadInput(
            f"{result.path} comes from a bundle that {database} did not pack, or that was changed since. "
            "Import it with the `--db` that `farm bundle pack` used"
        )
    return Checked(result, origin, plan, targets_in(result, plan))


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
    # Only references run here, so only their secrets are needed.
    plan = replace(with_secrets(replace(checked.plan, targets=())), targets=checked.plan.targets)
    sweep_id = database.write(partial(_begin, checked=checked, trial=trial, tags=tags))
    finish_sweep(database, cluster, plan, progress, sweep_id, partial(_ingest, database, checked, sweep_id))
    return sweep_id


def _begin(connection: Connection, checked: Checked, *, trial: bool, tags: Mapping[str, str]) -> int:
    exclusive(connection)
    if known := imported_sweep(connection, checked.result.checksum, trial=trial):
        return known.id
    plan, origin = checked.plan, checked.origin
    facts = {"bundle": origin.bundle[:12], "scored_at": origin.scored_at.isoformat(timespec="seconds")}
    sweep_id = create_sweep(connection, plan, trial=trial, tags=facts | dict(tags))
    # With no class, since the machine is not one that the cluster could be asked for again.
    new = [
        NewRun(cell, origin.node, None, RunState.SKIPPED if cell.skip else RunState.PENDING, cell.skip)
        for cell in plan.cells
        if cell.target in checked.targets
    ]
    add_runs(connection, sweep_id, plan, {m.name: store_model(connection, m) for m in plan.models}, new)
    record_import(connection, sweep_id, checked.result.checksum)
    return sweep_id


def _ingest(database: Database, checked: Checked, sweep_id: int, go_on: Callable[[], None]) -> None:
    ingest: Ingest | None = None
    run_ids: dict[int, int] = {}
    for message in checked.result.messages():
        go_on()
        if message.kind == "target":
            work = partial(_assignment, plan=checked.plan, sweep_id=sweep_id, target=message.fields["name"])
            assignment, run_ids = database.write(work)
            ingest = Ingest(database, assignment)
        elif ingest is not None:
            log = message.fields.get("log") if message.kind == "error" else None
            list(ingest.take(_readdressed(message, run_ids), log and scrub(log)))


def _assignment(
    connection: Connection, plan: Plan, sweep_id: int, target: str
) -> tuple[Assignment, dict[int, int]]:
    """A target's pending runs, and their ids by the bundle's keys."""
    pending = {(run.model, run.target, run.path): run for run in pending_runs(connection, sweep_id)}
    items = {
        key: Item(run.id, cell.model, cell.path, cell.slots, run.reference_id or 0)
        for key, cell in keyed_cells(plan, target)
        if (run := pending.get((cell.model, target, cell.path)))
    }
    models = {item.model: plan.model(item.model) for item in items.values()}
    stored = {name: store_model(connection, model) for name, model in models.items()}
    assignment = Assignment(plan.target(target), (), 1, models, stored, tuple(items.values()), plan.samplers)
    return assignment, {key: item.key for key, item in items.items()}


def _readdressed(message: Message, run_ids: Mapping[int, int]) -> Message:
    """A run that has ended already gets the key 0, which `Ingest` passes over."""
    fields = dict(message.fields)
    if message.kind in ("skipped", "error"):
        fields |= {"keys": [run_ids.get(key, 0) for key in fields["keys"]], "reason": scrub(fields["reason"])}
    elif "key" in fields:
        fields["key"] = run_ids.get(fields["key"], 0)
    return replace(message, fields=fields)
