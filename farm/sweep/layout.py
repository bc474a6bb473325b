"""Lays a plan's cells out over a cluster's nodes as runs, and checks that the disk can hold them."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from farm.errors import BadInput
from farm.fleet.nodes import Node
from farm.fleet.placement import Placement, fits, peers, place
from farm.job.estimate import estimate
from farm.plan import Cell, Plan, PlannedTarget
from farm.store.catalogue import find_weights
from farm.store.database import Connection, Database
from farm.store.pins import pin_in_force, pinned_prompts, request_of
from farm.store.stored_runs import Run, RunState
from farm.store.sweeps import NewRun


def first_runs(plan: Plan, nodes: Sequence[Node], last_used: Mapping[str, Mapping[str, int]]) -> list[NewRun]:
    placements = {target.name: _place(plan, target, nodes, last_used) for target in plan.targets}
    targets = {target.name: target for target in plan.targets}
    return [run for cell in plan.cells for run in _runs(cell, targets[cell.target], placements[cell.target])]


def reruns(plan: Plan, suspects: Sequence[Run], nodes: Sequence[Node]) -> list[NewRun]:
    """Each suspect once more on its node, and once on a peer of its class if there is one."""
    cells = {(cell.model, cell.target, cell.path): cell for cell in plan.cells}
    failing = {(run.model, run.target, run.path, run.node) for run in suspects}
    new = []
    for run in suspects:
        key = (run.model, run.target, run.path)
        alike = peers(plan.target(run.target), str(run.node_class), nodes)
        own = [node for node in alike if node.name == run.node]
        others = [node for node in alike if (*key, node.name) not in failing]
        new += [NewRun(cells[key], node.name, run.node_class, rerun_of=run.id) for node in own + others[:1]]
    return new


def _place(
    plan: Plan, target: PlannedTarget, nodes: Sequence[Node], last_used: Mapping[str, Mapping[str, int]]
) -> Placement:
    if target.against:
        # It runs on the same nodes as its `against` target, so that hardware cannot explain a difference.
        theirs = _place(plan, plan.target(target.against), nodes, last_used).nodes
        shared = place(target.on_each("node"), [node for node in theirs if fits(target, node)], {})
        if shared.nodes and not shared.missing:
            return shared
    return place(target, nodes, last_used.get(target.name, {}))


def _runs(cell: Cell, target: PlannedTarget, placement: Placement) -> Iterator[NewRun]:
    for node in placement.nodes:
        yield NewRun(
            cell,
            node.name,
            node.hardware(target),
            RunState.SKIPPED if cell.skip else RunState.PENDING,
            cell.skip,
        )
    for name, problem in placement.missing.items():
        yield NewRun(
            cell,
            None,
            name,
            RunState.SKIPPED if target.optional or cell.skip else RunState.ERROR,
            cell.skip or problem,
        )


def unreferenced_models(connection: Connection, plan: Plan) -> set[str]:
    """The names of those whose reference has not scored all of their prompts."""
    names = set()
    for model in plan.models:
        weights_id = find_weights(connection, model.source.weights_hash)
        pin = (
            None if weights_id is None else pin_in_force(connection, weights_id, request_of(model.reference))
        )
        scored = {prompt.ids for prompt in pinned_prompts(connection, pin.id).values()} if pin else set()
        if any(prompt.ids not in scored for prompt in model.scored.values()):
            names.add(model.name)
    return names


def check_disk(database: Database, plan: Plan) -> None:
    """Refuse a job that would fill SQLite's disk. A PostgreSQL server's disk cannot be seen from here."""
    if database.file is None:
        return
    needed = estimate(plan).stored_bytes
    free = shutil.disk_usage(next(folder for folder in database.file.parents if folder.exists())).free
    if needed > free:
        needed = estimate(plan, database.read(partial(unreferenced_models, plan=plan))).stored_bytes
    if needed > free:
        raise BadInput(
            f"{plan.file or plan.name}: this job may store {needed / 1e9:,.1f} GB, "
            f"but the disk of {database} has {free / 1e9:,.1f} GB free. "
            "Use fewer or shorter prompts, fewer paths or targets, or `--db` on a larger disk"
        )
