"""Sees assignments through on their nodes: provisioning, scoring, and retries after infrastructure faults."""

import time
from collections import ChainMap, Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from farm.fleet import tasks
from farm.fleet.assignment import Advanced, Assignment, Ended, Retrying
from farm.fleet.cluster import Cluster, describe_failure
from farm.fleet.faults import ATTEMPTS
from farm.fleet.nodes import Node
from farm.fleet.placement import gpus_for, memory_for, peers
from farm.progress import Progress
from farm.store.database import Database
from farm.store.runs import abandon_runs, move_runs


@dataclass(frozen=True)
class Dispatch:
    label: str
    node: Node
    assignment: Assignment
    #: Whether a peer of the node's class may take over if the node is lost.
    movable: bool = True


@dataclass
class _Flight:
    """A dispatch under way."""

    dispatch: Dispatch
    node: Node
    bar: int
    sizes: dict[int, int]
    #: The items that are over, each with its problem if it had one.
    ended: dict[int, str | None] = field(default_factory=dict)
    stage: str = "preparing"
    #: Since an item last ended, or the flight last moved.
    attempts: int = 1
    moves: int = 0
    queued_at: float = 0.0
    done: int = 0
    advanced: int = 0

    def remaining(self) -> Assignment:
        return self.dispatch.assignment.without(set(self.ended))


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
        #: The problems so far that lay with the infrastructure.
        self.faults: set[str] = set()
        self._database = database
        self._check = check
        self._waiting: dict[Any, _Flight] = {}
        # A node provisions one assignment at a time; downloads and builds would only contend.
        self._lines: dict[str, deque[_Flight]] = defaultdict(deque)

    def run(self, dispatches: Sequence[Dispatch]) -> list[dict[int, str | None]]:
        """For each dispatch, every item's key with its problem, or None. No run is left pending."""
        import ray

        sharing = Counter(dispatch.node.id for dispatch in dispatches)
        flights = [self._announce(one, one.node.cpus // sharing[one.node.id]) for one in dispatches]
        try:
            for flight in chain(*flights):
                self._join_line(flight)
            while self._waiting:
                self._check()
                ready, _ = ray.wait(list(self._waiting), timeout=1)
                for handle in ready:
                    self._step(handle)
                self._expire_queued()
        finally:
            for handle in self._waiting:
                ray.cancel(handle, force=True)
            self._waiting.clear()
            self._lines.clear()
        return [dict(ChainMap(*(flight.ended for flight in parts))) for parts in flights]

    def _announce(self, dispatch: Dispatch, cpus: int) -> list[_Flight]:
        flights, shares = [], dispatch.assignment.shared_out(cpus)
        for number, share in enumerate(shares, 1):
            label = dispatch.label + (f" ({number} of {len(shares)})" if len(shares) > 1 else "")
            sizes = {item.key: share.positions(item) for item in share.items}
            bar = self.progress.add(label, sum(sizes.values()))
            flights.append(
                _Flight(replace(dispatch, label=label, assignment=share), dispatch.node, bar, sizes)
            )
        return flights

    def _join_line(self, flight: _Flight) -> None:
        self._show(flight, "preparing")
        line = self._lines[flight.node.id]
        line.append(flight)
        if len(line) == 1:
            self._provision(flight)

    def _provision(self, flight: _Flight) -> None:
        self._waiting[self.cluster.submit(tasks.provision, flight.node.id, flight.remaining())] = flight

    def _step(self, handle: Any) -> None:
        import ray

        flight = self._waiting.pop(handle)
        try:
            if flight.stage == "preparing":
                self._leave_line(flight)
                self._start(flight, ray.get(handle))
            else:
                self._take(flight, ray.get(next(handle)))
                self._waiting[handle] = flight
        except StopIteration:
            self._show(flight, "done")
        except ray.exceptions.RayError as error:
            self._retry(flight, describe_failure(error))

    def _leave_line(self, flight: _Flight) -> None:
        line = self._lines[flight.node.id]
        line.popleft()
        if line:
            self._provision(line[0])

    def _start(self, flight: _Flight, provisions: Any) -> None:
        assignment = flight.remaining()
        target = assignment.target
        if provisions.built:
            self.progress.say(f"built an environment for {target.name} on {flight.node.name}")
        resources = {
            "num_cpus": assignment.threads,
            "num_gpus": gpus_for(target, flight.node),
            "memory": memory_for(target, list(assignment.models.values()), flight.node),
        }
        arguments = (self._database, assignment, provisions)
        self._waiting[self.cluster.submit(tasks.score, flight.node.id, *arguments, **resources)] = flight
        flight.queued_at = time.monotonic()
        self._show(flight, "queued")

    def _take(self, flight: _Flight, event: Advanced | Ended | Retrying) -> None:
        if isinstance(event, Advanced):
            flight.advanced += event.positions
        elif isinstance(event, Retrying):
            self._say_retry(flight, event.cause)
        else:
            flight.ended[event.key] = event.problem
            flight.done += flight.sizes[event.key]
            flight.advanced, flight.attempts = 0, 1
            if event.retriable and event.problem:
                self.faults.add(event.problem)
        self._show(flight, "scoring")

    def _retry(self, flight: _Flight, cause: str) -> None:
        """A task fails only through the infrastructure: an engine's own error arrives as an event."""
        if not flight.remaining().items:
            self._show(flight, "done")
            return
        if flight.node.id not in {node.id for node in self.cluster.alive()}:
            cause = f"the node {flight.node.name} was lost"
            successor = self._successor(flight)
            if successor is None:
                self._give_up(flight, f"{cause}, and no other can take its place")
                return
            flight.node, flight.attempts, flight.moves = successor, 1, flight.moves + 1
            self._database.write(lambda connection: move_runs(connection, _run_ids(flight), successor.name))
        elif flight.attempts == ATTEMPTS:
            self._give_up(flight, f"failed {ATTEMPTS} times on {flight.node.name}: {cause}")
            return
        else:
            flight.attempts += 1
        self._say_retry(flight, cause)
        self._join_line(flight)

    def _successor(self, flight: _Flight) -> Node | None:
        """The same node if it has come back, or else a peer of its class."""
        # Work that brings nodes down must not go through the whole class.
        if flight.moves == ATTEMPTS - 1:
            return None
        self.cluster.refresh()
        lost, assignment = flight.node, flight.dispatch.assignment
        able = [
            node
            for node in peers(assignment.target, lost.hardware(assignment.target), self.cluster.nodes)
            if (flight.dispatch.movable or node.name == lost.name)
            and node.cpus >= assignment.threads
            and (self._database.file is None or node.host == lost.host)
        ]
        return min(able, key=lambda node: (node.name != lost.name, node.name), default=None)

    def _say_retry(self, flight: _Flight, cause: str) -> None:
        flight.advanced = 0
        self.progress.say(f"{flight.dispatch.label}: {cause}; trying again on {flight.node.name}")

    def _expire_queued(self) -> None:
        import ray

        now = time.monotonic()
        busy = {flight.node.id for flight in self._waiting.values() if flight.stage == "scoring"}
        for handle, flight in list(self._waiting.items()):
            limit = flight.dispatch.assignment.target.queue_timeout
            if flight.node.id in busy:
                # Waiting for this sweep's own work is no sign of trouble.
                flight.queued_at = now
            elif flight.stage == "queued" and now - flight.queued_at > limit:
                ray.cancel(handle, force=True)
                del self._waiting[handle]
                self._give_up(
                    flight, f"{flight.node.name} was busy for longer than `queue_timeout` ({limit:g} s)"
                )

    def _give_up(self, flight: _Flight, cause: str) -> None:
        run_ids = _run_ids(flight)
        self._database.write(
            lambda connection: abandon_runs(connection, run_ids, "error", cause, retriable=True)
        )
        self.faults.add(cause)
        self.progress.say(f"{flight.dispatch.label}: {cause}")
        flight.ended |= {item.key: cause for item in flight.remaining().items}
        self._show(flight, "done")

    def _show(self, flight: _Flight, stage: str) -> None:
        flight.stage = stage
        self.progress.update(flight.bar, flight.done + flight.advanced, stage)


def _run_ids(flight: _Flight) -> list[int]:
    return [item.key for item in flight.remaining().items if item.role is None]
