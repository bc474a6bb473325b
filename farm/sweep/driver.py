"""Drives a sweep from its plan to its verdicts."""

import socket
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from farm.engines import traits
from farm.errors import BadInput, FarmError, InfrastructureFault, Obstacle
from farm.fleet.autoscaling import keep, keeping, wake
from farm.fleet.cluster import Cluster
from farm.fleet.nodes import Node
from farm.fleet.placement import peers, threads_for
from farm.plan import Plan, PlannedTarget
from farm.progress import Progress
from farm.store.catalogue import store_model
from farm.store.database import Connection, Database, exclusive
from farm.store.pins import REFERENCE
from farm.store.runs import abandon_runs, move_runs, set_reference
from farm.store.stored_runs import Run, pending_runs, sweep_runs
from farm.store.sweeps import (
    SweepState,
    add_notes,
    add_runs,
    create_sweep,
    is_mine,
    load_sweep,
    nodes_last_used,
    update_sweep,
)
from farm.sweep import control, layout, tasks
from farm.sweep.dispatcher import Dispatcher
from farm.sweep.distances import keep_distances
from farm.sweep.evidence import Evidence
from farm.sweep.generated import precisions_of, with_generated_text
from farm.sweep.judge import Draft, draft, judge, suspects
from farm.sweep.orders import Generated, NodeOrders
from farm.sweep.references import Need, Pinned, References, float32_notes, for_precisions, logits_for
from farm.sweep.tasks import Locks
from farm_workers.interface import AUDIT_PATHS
from farm_workers.paths import PATH_TABLE
from farm_workers.protocol import Failure, Order


def run_sweep(
    database: Database,
    cluster: Cluster,
    plan: Plan,
    progress: Progress,
    *,
    trial: bool,
    tags: Mapping[str, str],
) -> int:
    """Returns the sweep's id, once it has been judged."""
    made: list[int] = []

    def begin(connection: Connection) -> int:
        # One sweep begins at a time, so that two cannot deadlock over a model or both pick the same node.
        exclusive(connection)
        # A restart of the database can hide that the last try was committed.
        if made and is_mine(connection, made[-1]):
            return made[-1]
        new = layout.first_runs(plan, cluster.nodes, nodes_last_used(connection, plan.name))
        sweep_id = create_sweep(connection, plan, trial=trial, tags=tags)
        add_runs(connection, sweep_id, plan, {m.name: store_model(connection, m) for m in plan.models}, new)
        add_notes(connection, sweep_id, (f"could not use {problem}" for problem in cluster.unusable))
        made.append(sweep_id)
        return sweep_id

    with keeping(cluster):
        wake(cluster, map(plan.target, {cell.target for cell in plan.cells if not cell.skip}), progress.say)
        _look_at_nodes(database, cluster)
        sweep_id = database.write(begin)
        _drive(database, cluster, plan, progress, sweep_id)
    return sweep_id


#: Stores runs that were scored elsewhere. It is given a check to call often, which raises to stop it.
Intake = Callable[[Callable[[], None]], None]


def finish_sweep(
    database: Database,
    cluster: Cluster,
    plan: Plan,
    progress: Progress,
    sweep_id: int,
    intake: Intake | None = None,
) -> None:
    """Do whatever a sweep still lacks. Refuses one that lacks nothing, or that has a living driver."""
    _look_at_nodes(database, cluster)
    database.write(partial(control.take_up, sweep_id=sweep_id))
    with keeping(cluster):
        _drive(database, cluster, plan, progress, sweep_id, intake)


def _look_at_nodes(database: Database, cluster: Cluster) -> None:
    cluster.refresh()
    remote = [node.name for node in cluster.nodes if node.host != socket.gethostname()]
    if database.file and remote:
        raise BadInput(
            f"SQLite cannot be shared with nodes on other machines, such as {remote[0]}. "
            "Use PostgreSQL: `--db postgresql://USER@HOST/NAME`, or set FARM_DB"
        )


def _drive(
    database: Database,
    cluster: Cluster,
    plan: Plan,
    progress: Progress,
    sweep_id: int,
    intake: Intake | None = None,
) -> None:
    """The whole of a sweep. Each step starts from the database, so any can be taken up again."""
    again = "importing again" if intake else f"`farm resume {sweep_id}`"
    say_unfinished = partial(progress.say, f"sweep {sweep_id} is unfinished; {again} does the rest")
    with control.heartbeat(database, sweep_id, say_unfinished) as check:
        sweep = _Sweep(database, Dispatcher(cluster, database, progress, check), plan, sweep_id)
        progress.doing("scoring the prompts")
        if not intake:
            sweep.gather_nodes()
        # The machine that scored a bundle may be gone, so importing again must retry a failed reference.
        sweep.compute_references(retriable=intake is not None)
        if intake:
            intake(check)
        else:
            sweep.score_pending()
        progress.doing("judging the runs")
        sweep.compute_twins()
        drafted = sweep.draft_verdicts()
        if not intake and sweep.rerun_suspects(drafted):
            drafted = sweep.draft_verdicts()
        sweep.conclude(drafted)
    progress.doing("measuring the distances between runs")
    keep_distances(database, cluster, progress, sweep_id)


class _Sweep:
    """The steps of `_drive`."""

    def __init__(self, database: Database, dispatcher: Dispatcher, plan: Plan, sweep_id: int) -> None:
        self._database = database
        self._dispatcher = dispatcher
        self._plan = plan
        self._id = sweep_id
        self._row = database.read(partial(load_sweep, sweep_id=sweep_id))
        self._models = {model.name: model for model in plan.models}
        self._slots = {(cell.model, cell.target, cell.path): cell.slots for cell in plan.cells}
        self._stored = database.write(
            lambda connection: {m.name: store_model(connection, m) for m in plan.models}
        )
        self._locks = Locks(dispatcher.cluster, self._row.locks)
        self._references = References(database, dispatcher, self._locks)
        self._pinned: dict[str, Pinned] = {}
        self._unreferenced: set[str] = set()
        self._evidence = Evidence(self._references, sweep_id, self._pinned)

    def gather_nodes(self) -> None:
        """An autoscaler removes idle nodes, and has probably removed those of a sweep that is resumed."""
        pending, cluster = self._pending(), self._dispatcher.cluster
        self._dispatcher.wake(map(self._plan.target, {run.target for run in pending}))
        names = {run.node for run in pending}
        keep(cluster, (node for node in cluster.nodes if node.name in names))

    def compute_references(self, *, retriable: bool) -> None:
        """Also the twins for the targets' dtypes, which saves starting the reference's engine again."""
        pending = [run for run in self._pending() if PATH_TABLE[run.path].needs_reference]
        problems = {}
        for name in dict.fromkeys(run.model for run in self._runs() if run.node):
            try:
                self._pinned[name] = self._references.pin(
                    self._models[name], self._stored[name], self._plan.targets
                )
            except FarmError as error:
                problems[name, REFERENCE] = Obstacle.of(error)
        self._database.write(self._name_references)
        expected: dict[str, set[str]] = defaultdict(set)
        for run in pending:
            has_twin = traits(run.engine).computes_in_dtype and run.path not in AUDIT_PATHS
            expected[run.model] |= {run.dtype} if run.dtype and has_twin else set()
        problems |= self._references.compute(self._needs(expected))
        for (name, role), problem in problems.items():
            if role == REFERENCE:
                lost = (run for run in pending if run.model == name)
                missing = Obstacle(Failure.NO_REFERENCE, f"there is no reference: {problem.cause}")
                self._fail(lost, missing, retriable=retriable or problem.retriable)
                self._unreferenced.add(name)
        notes = float32_notes(self._pinned[name] for name in expected if name not in self._unreferenced)
        self._database.write(partial(add_notes, sweep_id=self._id, notes=notes))

    def score_pending(self) -> None:
        groups: dict[tuple[str, str], list[Run]] = defaultdict(list)
        for run in self._pending():
            groups[run.target, str(run.node)].append(run)
        planned = []
        for (name, _), group in groups.items():
            try:
                planned.append(self._orders(self._plan.target(name), group))
            except FarmError as error:
                self._fail(group, Obstacle.of(error), retriable=isinstance(error, InfrastructureFault))
        self._database.write(partial(update_sweep, sweep_id=self._id, locks=self._locks.storable()))
        # Runs that are repeated to confirm a failure are not counted: the user did not ask for them.
        asked = {run.id for run in self._runs() if run.rerun_of is None}
        left = sum(order.key in asked for work in planned for order in work.orders)

        def count(ended: int) -> None:
            self._dispatcher.progress.runs_done(self._id, len(asked) - max(left - ended, 0), len(asked))

        self._dispatcher.run(planned, count)
        while self._dispatcher.generated:
            self._score_generated(self._dispatcher.generated.pop())

    def _score_generated(self, held: Generated) -> None:
        model, stored = with_generated_text(self._database, self._plan, held)
        longer = replace(self._pinned[model.name], model=model, stored=stored)
        problems = self._references.compute(logits_for(longer, precisions_of(held.messages)))
        [run] = [run for run in self._pending() if run.id == held.order.key]
        if problem := next(iter(problems.values()), None):
            cause = f"the reference could not score what the server generated: {problem.cause}"
            self._fail([run], Obstacle(Failure.NO_REFERENCE, cause), retriable=problem.retriable)
        else:
            node = self._node(held.target, [run])
            self._dispatcher.cluster.call(tasks.store_generated, node, self._database, held, model, stored)

    def compute_twins(self) -> None:
        """An engine may have used a precision that its target did not name, which needs a twin too."""
        used: dict[str, set[str]] = defaultdict(set)
        for run in self._runs():
            if run.precision and run.path not in AUDIT_PATHS and run.model not in self._unreferenced:
                used[run.model].add(run.precision)
        # Judged without these, the runs would start baselines that nothing had checked.
        self._evidence.compute(self._needs(used), essential=True)
        self._evidence.imitate()
        self._evidence.dequantise()
        self._evidence.make_up_for_earlier_sweeps()

    def draft_verdicts(self) -> Draft:
        """Runs that fail are drafted again, once the reference has looked for their causes."""
        self._evidence.read_replies()
        self._evidence.measure()
        self._evidence.screen_quantised()
        drafted = self._evidence.with_flips(self._database.read(partial(draft, sweep_id=self._id)))
        if drafted.faulty and self._evidence.seek_causes(drafted.faulty):
            return self._database.read(partial(draft, sweep_id=self._id))
        return drafted

    def rerun_suspects(self, drafted: Draft) -> bool:
        """Score failing runs again, to tell a bad node or a flaky run from a fault. False if none failed."""
        if self._row.trial:
            return False
        found = self._database.read(partial(suspects, drafted=drafted))
        new = layout.reruns(self._plan, found, self._dispatcher.cluster.alive())

        def add(connection: Connection) -> None:
            control.hold(connection, self._id)
            repeated = {run.rerun_of for run in sweep_runs(connection, self._id, reruns=True)}
            lacking = [run for run in new if run.rerun_of not in repeated]
            add_runs(connection, self._id, self._plan, self._stored, lacking)
            self._name_references(connection)

        if new:
            self._database.write(add)
            self.score_pending()
        return bool(new)

    def conclude(self, drafted: Draft) -> None:
        def work(connection: Connection) -> None:
            # The transaction is repeated if a restart of the database hid that it had been committed.
            if load_sweep(connection, self._id).state != SweepState.FINISHED:
                control.hold(connection, self._id)
                judge(connection, self._id, drafted)
                update_sweep(connection, self._id, driver=None)

        self._database.write(work)

    def _orders(self, target: PlannedTarget, group: Sequence[Run]) -> NodeOrders:
        node = self._node(target, group)
        models = {run.model: self._models[run.model] for run in group}
        rerun = group[0].rerun_of is not None
        where = "" if self._dispatcher.cluster.local else f" on {node.name}"
        return NodeOrders(
            f"{target.name}{where}{', again' if rerun else ''}",
            node,
            target,
            self._locks.of(target, node),
            # Threads can change bits, so they are chosen from all of the target's models, even in a rerun.
            threads_for(
                target, [self._models[model] for model, name, _ in self._slots if name == target.name], node
            ),
            models,
            {name: self._stored[name] for name in models},
            tuple(
                Order(
                    r.id, r.model, r.path, self._slots[r.model, r.target, r.path], pin_id=r.reference_id or 0
                )
                for r in group
            ),
            self._plan.samplers,
            movable=target.nodes.each == "class" and not rerun,
        )

    def _node(self, target: PlannedTarget, group: Sequence[Run]) -> Node:
        """The node that the runs were placed on, or a peer if it has gone since."""
        name, node_class = group[0].node, str(group[0].node_class)
        alike = peers(target, node_class, self._dispatcher.cluster.alive())
        for node in alike:
            if node.name == name:
                return node
        if not alike or target.nodes.each == "node" or group[0].rerun_of is not None:
            raise InfrastructureFault(
                f"the node {name} is not in the cluster, and no other can take its place"
            )
        self._database.write(partial(move_runs, run_ids=[run.id for run in group], node=alike[0].name))
        return alike[0]

    def _needs(self, precisions: Mapping[str, set[str]]) -> list[Need]:
        pinned = ((one, precisions[name]) for name, one in self._pinned.items() if name in precisions)
        return [need for each in pinned for need in for_precisions(*each)]

    def _name_references(self, connection: Connection) -> None:
        for name, one in self._pinned.items():
            set_reference(connection, self._id, name, one.pin_id)

    def _runs(self) -> list[Run]:
        return self._database.read(partial(sweep_runs, sweep_id=self._id, reruns=True))

    def _pending(self) -> Sequence[Run]:
        return self._database.read(partial(pending_runs, sweep_id=self._id))

    def _fail(self, group: Iterable[Run], obstacle: Obstacle, *, retriable: bool) -> None:
        run_ids = [run.id for run in group]
        self._database.write(partial(abandon_runs, run_ids=run_ids, obstacle=obstacle, retriable=retriable))
