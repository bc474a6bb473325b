"""The functions that Ray runs on nodes. Each imports only what it needs, since a worker may be new."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from farm.fleet.ray_session import restore_home
from farm_workers.collector import importing

if TYPE_CHECKING:
    from farm.fleet.assignment import Assignment, Event
    from farm.fleet.provision import Provisions
    from farm.store.database import Database


def lock(packages: Sequence[str]) -> tuple[str, ...]:
    """Exact versions for a target's packages; none if this node's own environment has just those."""
    restore_home()
    from farm.environments import cache as environments
    from farm.environments.uv import Unsolvable
    from farm.errors import BadInput, FarmError, InfrastructureFault

    try:
        return () if environments.satisfied_here(packages) else environments.resolve(packages)
    except (BadInput, Unsolvable):
        raise
    except FarmError as error:
        raise InfrastructureFault(str(error)) from error


def provision(assignment: "Assignment") -> "Provisions":
    restore_home()
    with importing():
        from farm.fleet.provision import provision

    return provision(assignment.target, assignment.lock, assignment.models)


def score(database: "Database", assignment: "Assignment", provisions: "Provisions") -> Iterator["Event"]:
    restore_home()
    with importing():
        from farm.fleet.scoring import score

    try:
        yield from score(database, assignment, provisions)
    finally:
        database.close()
