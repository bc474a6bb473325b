"""Finds a stored run that a trial would only repeat."""

from dataclasses import replace
from functools import cache, partial

from farm.diagnose.bisect.questions import Experiment, threads_in
from farm.diagnose.setups import lock_in
from farm.plan import SETTING_GROUPS, Cell, Plan, PlannedPrompt, PlannedTarget
from farm.store.catalogue import find_weights, load_facts
from farm.store.database import Connection
from farm.store.history import locked_runs
from farm.store.pins import pin_in_force, request_of
from farm.store.stored_runs import Run, load_run
from farm.store.sweeps import load_plan
from farm_workers.paths import PATH_TABLE
from farm_workers.secrets import HIDDEN, hide


def stored_run(
    connection: Connection,
    experiment: Experiment,
    cell: Cell,
    lock: tuple[str, ...],
    torch: str | None,
    *,
    exact: bool,
) -> Run | None:
    """The latest with the cell's prompts, weights, settings, environment, hardware and reference.

    `torch` is the version that the node lends today. Unless `exact`, the run may have further prompts.
    """
    model, target = experiment.plan.model(cell.model), experiment.target
    weights_id = find_weights(connection, model.source.weights_hash)
    pin = pin_in_force(connection, weights_id, request_of(model.reference)) if weights_id else None
    if pin is None:
        return None
    node = experiment.node.name if target.nodes.each == "node" else None
    plans, hidden = cache(partial(load_plan, connection)), hide(lock)
    wanted = _prompts(experiment.plan, cell)
    for row in locked_runs(
        connection, pin.id, target.engine, cell.path, experiment.node.hardware(target), node
    ):
        # Most runs are ruled out here, without reading their plans.
        if hidden not in row.locks.values():
            continue
        plan = plans(row.sweep_id)
        theirs, key = plan.target(row.target), (row.model, row.target, cell.path)
        scored = _prompts(plan, next(c for c in plan.cells if (c.model, c.target, c.path) == key))
        whole = exact or PATH_TABLE[cell.path].shares_state
        if (
            list(lock_in(row.locks, theirs)) == hidden
            and _decisive(plan, theirs, experiment, lock)
            == _decisive(experiment.plan, target, experiment, lock)
            and plan.model(row.model).gguf == model.gguf
            and (not PATH_TABLE[cell.path].has_replies or plan.model(row.model).traffic == model.traffic)
            and (cell.path != "sampler" or plan.samplers == experiment.plan.samplers)
            and (scored == wanted if whole else all(prompt in scored for prompt in wanted))
            and _same_torch(connection, run := load_run(connection, row.id), lock, torch)
        ):
            return run
    return None


def _prompts(plan: Plan, cell: Cell) -> list[PlannedPrompt]:
    prompts = plan.model(cell.model).prompts
    return [replace(prompts[slot], index=0) for slot in cell.slots]


def _decisive(plan: Plan, target: PlannedTarget, experiment: Experiment, lock: tuple[str, ...]) -> object:
    """All that can change a target's logits, beside its lock."""
    stored = replace(target, harmless=()).hidden()
    groups = (stored[group] for group in SETTING_GROUPS)
    settings = [{name: value for name, value in group.items() if value != HIDDEN} for group in groups]
    software = (target.python, [] if lock else sorted(target.packages))
    threads = threads_in(plan, target, experiment.node)
    return hide(
        [
            target.dtype,
            target.quant,
            target.device,
            target.gpus,
            threads,
            settings,
            software,
            target.url,
            stored["serve"],
        ]
    )


def _same_torch(connection: Connection, run: Run, lock: tuple[str, ...], torch: str | None) -> bool:
    used = load_facts(connection, run.software_id).get("torch")
    own = any(line.startswith(("torch==", "torch @")) for line in lock)
    return used is None or own or used.partition("+")[0] == torch
