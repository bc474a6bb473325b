"""Sees orders through on their nodes: provisioning, scoring, and retries after infrastructure faults."""

import time
from collections import ChainMap, Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from itertools import chain
from typing import Any

from farm.errors import Obstacle
from farm.fleet.autoscaling import keep, wake
from farm.fleet.cluster import Cluster, describe_failure
from farm.fleet.lease import Lease
from farm.fleet.nodes import Node
from farm.fleet.placement import gpus_for, locks_for, memory_for, peers
from farm.job.estimate import effort
from farm.plan import PlannedTarget
from farm.progress import Progress
from farm.store.database import Database
from farm.store.runs import abandon_runs, move_runs
from farm.sweep import tasks
from farm.sweep.orders import Advanced, Generated, NodeOrders, Update
from farm_workers.protocol import Failure, Restarted
from farm_workers.supervisor import ATTEMPTS

_WATCH_SECONDS = 1
#: How long work that no other node can take waits for a lost one. Most machines restart within this.
_RETURN_SECONDS = 300


class _Stage(StrEnum):
    PREPARING = "preparing"
    QUEUED = "queued"
    SCORING = "scoring"
    DONE = "done"


@dataclass
class _State:
    """How far one node's orders have come."""

    work: NodeOrders
    #: Where they are now: another node, if the first was lost.
    node: Node
    bar: int
    #: By order: its positions, times the effort that one takes on its path.
    sizes: dict[int, int]
    #: The orders that are over, each with its obstacle if it had one.
    ended: dict[int, Obstacle | None] = field(default_factory=dict)
    stage: _Stage = _Stage.PREPARING
    #: Tries since an order last ended, or the orders last moved.
    attempts: int = 1
    moves: int = 0
    queued_at: float = 0.0
    #: The size of the orders that are over.
    done: int = 0
    #: The order in hand, and its positions that have been scored.
    in_hand: int | None = None
    advanced: int = 0

    def remaining(self) -> NodeOrders:
        orders = tuple(order for order in self.work.orders if order.key not in self.ended)
        return replace(self.work, node=self.node, orders=orders)

    def run_ids(self) -> list[int]:
        return [order.key for order in self.remaining().orders if order.role is None]


class Dispatcher:
    def __init__(
        self,
        cluster: Cluster,
        database: Database,
        progress: Progress,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """`check` is called about once a second, and raises to stop all work."""
        self.cluster = cluster
        self.progress = progress
        self._database = database
        self._check = check
        self._waiting: dict[Any, _State] = {}
        #: Those whose node was lost, until it is back or another can take its place.
        self._stranded: list[_State] = []
        self._watched_at = 0.0
        #: Orders that have ended but for what the reference must do, which the driver sees to.
        self.generated: list[Generated] = []
        # A node prepares for one target at a time, since downloads and builds would slow each other.
        self._lines: dict[str, deque[_State]] = defaultdict(deque)

    def wake(self, targets: Iterable[PlannedTarget]) -> None:
        """Wait for an autoscaler to add the nodes that these targets lack."""
        wake(self.cluster, targets, self.progress.say, self._check)

    def run(
        self, planned: Sequence[NodeOrders], count: Callable[[int], None] = lambda _: None
    ) -> list[dict[int, Obstacle | None]]:
        """For each of `planned`, its orders' keys, each with its obstacle or None. No run is left pending.

        `count` is told, about once a second, how many orders have ended.
        """
        import ray

        sharing = Counter(one.node.id for one in planned)
        states = [
            [self._announce(part) for part in one.split(one.node.cpus // sharing[one.node.id])]
            for one in planned
        ]
        try:
            for state in chain(*states):
                self._join_line(state)
            while self._waiting or self._stranded:
                self._check()
                if not self._waiting:
                    time.sleep(_WATCH_SECONDS)
                elif ready := ray.wait(list(self._waiting), timeout=_WATCH_SECONDS)[0]:
                    self._step(ready[0])
                self._watch_nodes()
                self._expire_queued()
                count(sum(len(state.ended) for state in chain(*states)))
        finally:
            for handle in self._waiting:
                ray.cancel(handle, force=True)
            self._waiting.clear()
            self._stranded.clear()
            self._lines.clear()
        return [dict(ChainMap(*(state.ended for state in parts))) for parts in states]

    def _announce(self, work: NodeOrders) -> _State:
        sizes = {order.key: work.positions(order) * effort(order.path) for order in work.orders}
        bar = self.progress.add(work.label, sum(sizes.values()), work.size())
        return _State(work, work.node, bar, sizes)

    def _join_line(self, state: _State) -> None:
        keep(self.cluster, [state.node])
        self._show(state, _Stage.PREPARING)
        line = self._lines[state.node.id]
        line.append(state)
        if len(line) == 1:
            self._provision(state)

    def _provision(self, state: _State) -> None:
        self._waiting[self.cluster.submit(tasks.provision, state.node.id, state.remaining())] = state

    def _step(self, handle: Any) -> None:
        import ray

        state = self._waiting.pop(handle)
        try:
            if state.stage == _Stage.PREPARING:
                self._leave_line(state)
                self._start(state, ray.get(handle))
            else:
                self._take(state, ray.get(next(handle)))
                self._waiting[handle] = state
        except StopIteration:
            self._show(state, _Stage.DONE)
        except ray.exceptions.RayError as error:
            self._retry(state, describe_failure(error))

    def _leave_line(self, state: _State) -> None:
        line = self._lines[state.node.id]
        line.popleft()
        if line:
            self._provision(line[0])

    def _start(self, state: _State, provisions: Any) -> None:
        work = state.remaining()
        target = work.target
        if provisions.built:
            self.progress.say(f"built an environment for {target.name} on {state.node.name}")
        memory = memory_for(target, list(work.models.values()), state.node)
        resources, lease = {"num_cpus": work.threads, "memory": memory}, None
        if target.gpus:
            # The task keeps only the CPUs, which it needs for storing once the engine has ended.
            gpus, memory = gpus_for(target, state.node), resources.pop("memory")
            lease = Lease(state.node.id, gpus, memory, target.queue_timeout, locks_for(target))
        arguments = (self._database, work, provisions, lease)
        self._waiting[self.cluster.submit(tasks.score, state.node.id, *arguments, **resources)] = state
        state.queued_at = time.monotonic()
        self._show(state, _Stage.QUEUED)

    def _take(self, state: _State, update: Update) -> None:
        if isinstance(update, Advanced):
            state.in_hand = update.key
            state.advanced += update.positions
        elif isinstance(update, Generated):
            self.generated.append(update)
        elif isinstance(update, Restarted):
            self._say_retry(state, update.reason)
        else:
            state.ended[update.key] = update.obstacle
            state.done += state.sizes[update.key]
            state.advanced, state.attempts = 0, 1
        self._show(state, _Stage.SCORING)

    def _retry(self, state: _State, cause: str) -> None:
        """A task fails only through the infrastructure: an engine's own error arrives as an update."""
        if not state.remaining().orders:
            self._show(state, _Stage.DONE)
        elif state.node.id not in {node.id for node in self.cluster.alive()}:
            self._strand(state)
        elif state.attempts == ATTEMPTS:
            self._give_up(state, f"failed {ATTEMPTS} times on {state.node.name}: {cause}")
        else:
            state.attempts += 1
            self._try_again(state, cause)

    def _try_again(self, state: _State, cause: str) -> None:
        self._say_retry(state, cause)
        self._join_line(state)

    def _watch_nodes(self) -> None:
        """When a node is cut off, Ray takes minutes longer to fail its tasks than to call it dead."""
        if self.cluster.local or time.monotonic() - self._watched_at < _WATCH_SECONDS:
            return
        self._watched_at = time.monotonic()
        alive = {node.id for node in self.cluster.alive()}
        for handle, state in list(self._waiting.items()):
            if state.node.id not in alive:
                del self._waiting[handle]
                if state.stage == _Stage.PREPARING:
                    self._leave_line(state)
                self._retry(state, "the node was lost")
        self._stranded = [state for state in self._stranded if not self._settle(state)]

    def _strand(self, state: _State) -> None:
        state.queued_at = time.monotonic()
        if not self._settle(state):
            name = state.node.name
            self.progress.say(f"{state.work.label}: the node {name} was lost; waiting for it to come back")
            self._show(state, _Stage.QUEUED)
            self._stranded.append(state)

    def _settle(self, state: _State) -> bool:
        """Move a lost node's work, or give it up. False if it is to wait."""
        cause = f"the node {state.node.name} was lost"
        # The work itself may be what brings nodes down, so it is not tried on every node of the class.
        hopeless = self.cluster.local or state.moves == ATTEMPTS - 1
        patience = min(_RETURN_SECONDS, state.work.target.queue_timeout)
        if not hopeless and (successor := self._successor(state)):
            state.node, state.attempts, state.moves = successor, 1, state.moves + 1
            self._database.write(lambda connection: move_runs(connection, state.run_ids(), successor.name))
            self._try_again(state, cause)
        elif hopeless or time.monotonic() - state.queued_at > patience:
            self._give_up(state, f"{cause}, and no other can take its place")
        else:
            return False
        return True

    def _successor(self, state: _State) -> Node | None:
        """The same node if it has come back, or else a peer of its class."""
        self.cluster.refresh()
        lost, work = state.node, state.work
        able = [
            node
            for node in peers(work.target, lost.hardware(work.target), self.cluster.nodes)
            if (state.work.movable or node.name == lost.name)
            and node.cpus >= work.threads
            and (self._database.file is None or node.host == lost.host)
        ]
        return min(able, key=lambda node: (node.name != lost.name, node.name), default=None)

    def _say_retry(self, state: _State, cause: str) -> None:
        state.advanced = 0
        self.progress.say(f"{state.work.label}: {cause}; trying again on {state.node.name}")

    def _expire_queued(self) -> None:
        import ray

        now = time.monotonic()
        busy = {state.node.id for state in self._waiting.values() if state.stage == _Stage.SCORING}
        for handle, state in list(self._waiting.items()):
            limit = state.work.target.queue_timeout
            if state.node.id in busy:
                # Waiting for this sweep's own work is no sign of trouble.
                state.queued_at = now
            elif state.stage == _Stage.QUEUED and now - state.queued_at > limit:
                ray.cancel(handle, force=True)
                del self._waiting[handle]
                self._give_up(
                    state, f"{state.node.name} was busy for longer than `queue_timeout` ({limit:g} s)"
                )

    def _give_up(self, state: _State, cause: str) -> None:
        lost = Obstacle(Failure.INFRASTRUCTURE, cause)
        self._database.write(partial(abandon_runs, run_ids=state.run_ids(), obstacle=lost, retriable=True))
        self.progress.say(f"{state.work.label}: {cause}")
        state.ended |= {order.key: lost for order in state.remaining().orders}
        self._show(state, _Stage.DONE)

    def _show(self, state: _State, stage: _Stage) -> None:
        state.stage = stage
        in_hand = next((order for order in state.work.orders if order.key == state.in_hand), None)
        advanced = min(state.advanced * effort(in_hand.path), state.sizes[in_hand.key]) if in_hand else 0
        self.progress.update(state.bar, state.done + advanced, stage)
