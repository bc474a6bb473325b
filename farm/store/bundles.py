"""The bundles that this database has packed. A result's plan comes from here, never from the result."""

from sqlalchemy import Connection, select

from farm.errors import BadInput
from farm.plan import Plan
from farm.store.rows import intern
from farm.store.schema import bundle_results, bundles, plans, sweeps
from farm.store.sweeps import PLAN, Sweep, find_sweeps, store_plan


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


def imported_sweep(connection: Connection, checksum: str, *, trial: bool) -> Sweep | None:
    """The sweep that a bundle's result has become."""
    imported = select(bundle_results.c.sweep_id).filter_by(hash=checksum)
    return next(iter(find_sweeps(connection, sweeps.c.id.in_(imported), sweeps.c.trial == trial)), None)


def record_import(connection: Connection, sweep_id: int, checksum: str) -> None:
    connection.execute(bundle_results.insert(), {"sweep_id": sweep_id, "hash": checksum})
