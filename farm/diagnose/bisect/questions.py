"""What a bisect is to find out: from a job and two versions, or from a finding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from farm.diagnose.bisect.suspects import Suspect, changed_packages
from farm.diagnose.setups import good_setup, node_for, plan_of, setup_of
from farm.errors import BadInput, FarmError
from farm.fleet.nodes import Node
from farm.fleet.placement import place, threads_for
from farm.plan import Cell, NodeChoice, Plan, PlannedModel, PlannedTarget
from farm.store.database import Connection
from farm.store.findings import first_runs_showing, load_finding
from farm.store.stored_runs import Run
from farm_workers.interface import PATHS

#: Models are tried in groups, each up to this many times the size of its smallest.
_GROUP_RATIO = 10
_NODE_LABEL = "ray.io/node-id"


@dataclass(frozen=True)
class Question:
    #: With the one target, and the cells in which it may fail.
    plan: Plan
    suspects: tuple[Suspect, ...]
    #: The run that showed the problem, and its finding, if the question comes from one.
    shown_by: Run | None = None
    finding_id: int | None = None
    #: The plan that the target came from, which decided its number of threads.
    whole: Plan | None = None


@dataclass(frozen=True)
class Experiment:
    """Some of a target's cells, on one node."""

    plan: Plan
    node: Node
    #: On a path of several calls, the one whose runs count.
    call: str | None = None

    @property
    def target(self) -> PlannedTarget:
        return self.plan.targets[0]

    def only(self, *cells: Cell) -> "Experiment":
        return replace(self, plan=_only(self.plan, cells))


def about_target(plan: Plan, name: str, suspect: Suspect) -> Question:
    names = [target.name for target in plan.targets]
    if name not in names:
        raise BadInput(
            f"--target: {plan.file or plan.name} has no target {name!r}; it has {', '.join(names)}"
        )
    cells = [cell for cell in plan.cells if cell.target == name and not cell.skip]
    if not cells:
        raise BadInput(f"--target: none of the job's paths applies to {name}; see `farm submit --dry-run`")
    return Question(_only(plan, cells), (suspect,), whole=plan)


def about_finding(connection: Connection, finding_id: int, named: Suspect | None = None) -> Question:
    """Unless a suspect is `named`, they are the packages that changed."""
    finding = load_finding(connection, finding_id)
    # Start from the runs that first showed the fault, since they leave the fewest releases to search.
    shown = [setup_of(connection, run) for run in first_runs_showing(connection, finding_id)]
    shown.sort(key=lambda s: (s.model.parameters, PATHS.index(s.run.path) if s.run else 0))
    for bad in shown:
        suspects = [named] if named else changed_packages(good_setup(connection, bad), bad)
        if bad.run and suspects:
            whole, key = plan_of(connection, bad.run), (bad.run.model, bad.run.target, bad.run.path)
            plan = _only(whole, [c for c in whole.cells if (c.model, c.target, c.path) == key])
            if finding.scope == "node":
                plan = replace(plan, targets=(replace(plan.targets[0], nodes=NodeChoice(each="node")),))
            return Question(plan, tuple(suspects), bad.run, finding_id, whole)
    raise FarmError(
        f"finding {finding_id}: no package's release differs between its runs and their last good ones, "
        "so there is nothing to bisect. Try `farm explain RUN`, or name the releases: "
        "`farm bisect JOB --target NAME --package P --good V --bad V`"
    )


def experiments(question: Question, nodes: Sequence[Node]) -> Iterator[Experiment]:
    """Where to look for the problem, the cheapest first."""
    plan, target = question.plan, question.plan.targets[0]
    if question.shown_by:
        chosen: Sequence[Node] = [node_for(question.shown_by, target, nodes)]
    elif not (chosen := (placement := place(target, nodes, {})).nodes):
        raise FarmError(f"{target.name}: {next(iter(placement.missing.values()))}")
    for group in _by_size(plan.models):
        for node in chosen:
            here = NodeChoice({_NODE_LABEL: node.id}, each=target.nodes.each)
            placed = replace(target, nodes=here, against=None, optional=False, python=None)
            # A small model on its own would get fewer threads, and threads can be the fault.
            threads = threads_in(question.whole or plan, target, node)
            if any(threads_for(target, [model], node) != threads for model in group):
                placed = replace(placed, threads=threads)
            trial = replace(plan, name=f"{plan.name} (bisect)", targets=(placed,), schedule=None)
            names = {model.name for model in group}
            call = question.shown_by.call if question.shown_by else None
            yield Experiment(trial, node, call).only(*(cell for cell in plan.cells if cell.model in names))


def threads_in(plan: Plan, target: PlannedTarget, node: Node) -> int:
    names = {cell.model for cell in plan.cells if cell.target == target.name}
    return threads_for(target, [model for model in plan.models if model.name in names], node)


def _only(plan: Plan, cells: Sequence[Cell]) -> Plan:
    names = {cell.model for cell in cells}
    models = tuple(model for model in plan.models if model.name in names)
    return replace(plan, models=models, targets=(plan.target(cells[0].target),), cells=tuple(cells))


def _by_size(models: Sequence[PlannedModel]) -> list[list[PlannedModel]]:
    groups: list[list[PlannedModel]] = []
    for model in sorted(models, key=lambda model: model.parameters):
        if not groups or model.parameters > _GROUP_RATIO * groups[-1][0].parameters:
            groups.append([])
        groups[-1].append(model)
    return groups
