"""Resolves each list of packages once, so that every node of a sweep installs the same versions."""

import json

from farm.errors import FarmError
from farm.fleet import tasks
from farm.fleet.cluster import Cluster
from farm.fleet.nodes import Node
from farm.plan import Target
from farm_workers.secrets import HIDDEN, hide


class Locks:
    def __init__(self, cluster: Cluster, known: dict[str, list[str]]) -> None:
        """`known` is what an interrupted sweep had resolved already."""
        self._cluster = cluster
        # A line that held a password was stored without it, and cannot be installed from.
        self._locks: dict[str, tuple[str, ...] | FarmError] = {
            key: tuple(lock) for key, lock in known.items() if not any(HIDDEN in line for line in lock)
        }

    def of(self, target: Target, node: Node) -> tuple[str, ...]:
        if not target.packages:
            return ()
        key = json.dumps(hide(sorted(target.packages)))
        if key not in self._locks:
            try:
                self._locks[key] = self._cluster.call(tasks.lock, node, target.packages)
            except FarmError as error:
                self._locks[key] = error
        lock = self._locks[key]
        if isinstance(lock, FarmError):
            raise lock
        return lock

    def storable(self) -> dict[str, list[str]]:
        return {key: hide(lock) for key, lock in self._locks.items() if isinstance(lock, tuple)}
