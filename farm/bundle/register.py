"""The bundles that this database has packed. A result's plan comes from here, never from the result."""

from collections.abc import Iterator

from sqlalchemy import Connection, select

from farm.errors import BadInput
from farm.plan import Cell, Plan
from farm.store.rows import intern
from farm.store.schema import bundle_results, bundles, plans
from farm.store.sweeps import PLAN, store_plan


def keyed_cells(plan: Plan, target: str) -> Iterator[tuple[int, Cell]]:
    """A target's cells that are to be scored, by the keys that a bundle's messages carry."""
    return ((key, cell) for key, cell in enumerate(plan.cells, 1) if cell.target == target and not cell.skip)


def record_bundle(connection: Connection, digest: str, plan: Plan) -> None:
    intern(connection, bundles, {"hash": digest}, plan_id=store_plan(connection, plan))


def plan_of_bundle(connection: Connection, digest: str) -> Plan | None:
    """With its secrets hidden."""
    query = (
        select(plans.c.body).join(bundles, bundles.c.plan_id == plans.c.id).where(bundles.c.hash == digest)
    )
    body = connection.scalar(query)
    return None if body is None else PLAN.validate_python(body)


def refuse_imported(connection: Connection, sweep_id: int) -> None:
    """The cluster must not score what another machine was asked to."""
    if connection.scalar(select(bundle_results.c.hash).filter_by(sweep_id=sweep_id)):
        raise BadInput(f"sweep {sweep_id} came from a bundle. To finish it, run `farm bundle import` again")
