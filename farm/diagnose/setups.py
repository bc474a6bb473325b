"""How a stored run was made, and the good run behind it, so that either can be made again."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from farm.errors import FarmError
from farm.fleet.nodes import Node
from farm.fleet.placement import peers
from farm.job.targets import with_gguf_reader, with_reader
from farm.plan import CHECKPOINT, NodeChoice, Plan, PlannedModel, PlannedTarget
from farm.store.baselines import baselines_of, last_good, latest_run_in
from farm.store.catalogue import load_facts
from farm.store.database import Connection
from farm.store.pins import REFERENCE, load_pin, pinned
from farm.store.stored_runs import Run
from farm.store.sweep_history import History
from farm.store.sweeps import last_judged_order, load_plan, load_sweep
from farm.sweep.secrets import restored, with_secrets
from farm.verdict.words import SOUND
from farm_workers.secrets import HIDDEN, hide


@dataclass(frozen=True)
class Setup:
    """What was asked of an engine, and what it turned out to be."""

    model: PlannedModel
    target: PlannedTarget
    #: Empty where the farm built no environment, or the lock held a password.
    lock: tuple[str, ...]
    software: dict[str, str]
    settings: dict[str, str]
    #: None for a reference.
    run: Run | None = None

    @property
    def version(self) -> str:
        return self.software.get("engine_version", "unknown")

    def __str__(self) -> str:
        return f"{self.target.engine} {self.version}"


def plan_of(connection: Connection, run: Run) -> Plan:
    """Its sweep's plan. A secret that cannot be had back is left out, so that the node's own applies."""
    return with_secrets(load_plan(connection, run.sweep_id), needed=False)


def setup_of(connection: Connection, run: Run) -> Setup:
    plan = plan_of(connection, run)
    target = plan.target(run.target)
    lock = lock_in(load_sweep(connection, run.sweep_id).locks, target)
    return Setup(
        plan.model(run.model),
        target,
        () if any(HIDDEN in line for line in lock) else lock,
        load_facts(connection, run.software_id),
        load_facts(connection, run.settings_id),
        run,
    )


def lock_in(locks: dict[str, list[str]], target: PlannedTarget) -> tuple[str, ...]:
    """A target's lock, among a sweep's."""
    return tuple(locks.get(json.dumps(hide(sorted(target.packages))), ()))


def good_setup(connection: Connection, bad: Setup) -> Setup:
    """The `against` target, or else the series' last good run, or else the reference."""
    assert bad.run is not None, "only a run has a good side"
    good = _good_run(connection, bad.run, bad.target)
    return setup_of(connection, good) if good else reference_setup(connection, bad)


def reference_setup(connection: Connection, bad: Setup) -> Setup:
    assert bad.run is not None and bad.run.reference_id is not None, "only a scored run has a reference"
    pin = load_pin(connection, bad.run.reference_id)
    assert pin is not None, "a run's reference is a foreign key"
    scored = next(iter(pinned(connection, pin.id, REFERENCE).values()), None)
    asked = bad.model.reference
    same_weights = asked.source.weights_hash == pin.recipe.source.weights_hash
    source = asked.source if same_weights else pin.recipe.source
    target = restored(pin.recipe.target, asked.target, bad.target)[0]
    model = replace(bad.model, source=source, gguf=None, dequantised=CHECKPOINT)
    target = with_reader(with_reader(target, pin.recipe.quantisation), bad.model.quantisation)
    return Setup(
        model,
        with_gguf_reader(target, model),
        (),
        load_facts(connection, scored.software_id if scored else None),
        {},
    )


def node_for(run: Run, target: PlannedTarget, nodes: Sequence[Node]) -> Node:
    """The run's own node, or another of its class."""
    alike = peers(replace(target, nodes=NodeChoice()), str(run.node_class), nodes)
    if not alike:
        raise FarmError(
            f"run {run.id} was on {run.node_class}, and this cluster has no such node that fits its target. "
            "Join the run's cluster with `--address`"
        )
    return min(alike, key=lambda node: node.name != run.node)


def _good_run(connection: Connection, run: Run, target: PlannedTarget) -> Run | None:
    history = History(connection, run.sweep_id)
    for other in history.beside(run, target.against) if target.against else ():
        if other.way == run.way and other.verdict in SOUND and not other.symptoms:
            return other
    # A series that failed from its first night may have passed since.
    for mark in (history.mark(run), last_judged_order(connection)):
        if baseline := last_good(run, baselines_of(connection, run, mark)):
            return latest_run_in(connection, baseline)
    return None
