"""The functions that a sweep has Ray run on nodes.

Each does its imports only once the user's home is restored, since libraries choose their cache folders as
they are imported.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from farm.errors import BadInput, FarmError, InfrastructureFault
from farm.fleet.cluster import Cluster
from farm.fleet.nodes import Node
from farm.fleet.ray_session import restore_home
from farm.plan import PlannedModel, PlannedTarget
from farm_workers.collector import importing
from farm_workers.fingerprints import Masking
from farm_workers.secrets import HIDDEN, hide, scrub

if TYPE_CHECKING:
    from farm.drift.pairs import Pair
    from farm.fleet.lease import Lease
    from farm.fleet.provision import Provisions
    from farm.store.catalogue import StoredModel
    from farm.store.database import Database
    from farm.sweep.orders import Generated, NodeOrders, Update
    from farm_workers.canaries.zoo import Zoo


def lock(
    packages: Sequence[str], env: Mapping[str, str] | None = None, secrets: Sequence[str] = ()
) -> tuple[str, ...]:
    """Exact versions for a target's packages; none if this node's own environment has just those."""
    restore_home()
    from farm.environments import cache as environments
    from farm.environments.uv import Unsolvable

    try:
        return () if environments.satisfied_here(packages) else environments.resolve(packages, env)
    except FarmError as error:
        kind = type(error) if isinstance(error, BadInput | Unsolvable) else InfrastructureFault
        # A build script may have printed the target's variables.
        withheld = Masking().withheld(env or {})
        raise kind(scrub(str(error), env or {}, listed=secrets, withheld=withheld)) from None


class Locks:
    """Resolves each list of packages once, so that every node of a sweep installs the same versions."""

    def __init__(self, cluster: Cluster, known: dict[str, list[str]]) -> None:
        """`known` is what an interrupted sweep had resolved already."""
        self._cluster = cluster
        # A line that held a password was stored without it, and cannot be installed from.
        self._locks: dict[str, tuple[str, ...] | FarmError] = {
            key: tuple(lines) for key, lines in known.items() if not any(HIDDEN in line for line in lines)
        }

    def of(self, target: PlannedTarget, node: Node) -> tuple[str, ...]:
        if not target.packages:
            return ()
        if lack := target.lack():
            raise FarmError(lack)
        key = json.dumps(hide(sorted(target.packages)))
        if key not in self._locks:
            try:
                self._locks[key] = self._cluster.call(lock, node, target.packages, target.env, target.secrets)
            except FarmError as error:
                self._locks[key] = error
        found = self._locks[key]
        if isinstance(found, FarmError):
            raise found
        return found

    def storable(self) -> dict[str, list[str]]:
        return {key: hide(lines) for key, lines in self._locks.items() if isinstance(lines, tuple)}


def provision(work: "NodeOrders") -> "Provisions":
    restore_home()
    with importing():
        from farm.fleet.provision import provision

    return provision(work.target, work.lock, work.models)


def generate_canaries(target: PlannedTarget, lock: Sequence[str], kinds: Sequence[str]) -> "Zoo":
    restore_home()
    from farm.fleet.zoo_process import generate

    return generate(target, lock, kinds)


def score(
    database: "Database", work: "NodeOrders", provisions: "Provisions", lease: "Lease | None"
) -> Iterator["Update"]:
    restore_home()
    with importing():
        from farm.sweep.ingest import score

    try:
        if lease:
            # Until its first update, the dispatcher counts the task as queued and keeps its time.
            lease.wait()
        yield from score(database, work, provisions, lease)
    finally:
        if lease:
            lease.give_back()
        database.close()


def store_generated(
    database: "Database", held: "Generated", model: PlannedModel, stored: "StoredModel"
) -> None:
    restore_home()
    with importing():
        from farm.sweep.ingest import store_generated

    with closing(database):
        store_generated(database, held, model, stored)


def catch_up(database: "Database", sweep_id: int, failed: Collection[int]) -> None:
    restore_home()
    with importing():
        from farm.sweep.remeasuring import catch_up

    with closing(database):
        catch_up(database, sweep_id, failed)


def record_pairs(database: "Database", pairs: Sequence["Pair"]) -> None:
    restore_home()
    with importing():
        from farm.drift.distances import record_pairs

    with closing(database):
        record_pairs(database, pairs)
