"""Judges stored sweeps again, against the references that are in force now."""

from collections.abc import Iterator
from functools import partial

from sqlalchemy import Connection, select

from farm.analysis.judge import draft, judge
from farm.errors import BadInput
from farm.plan import Plan
from farm.store import pins
from farm.store.blocks import Blocks
from farm.store.database import Database
from farm.store.records import Run, RunPrompt, prompts_of, sweep_runs
from farm.store.runs import attach_logits, detach_logits
from farm.store.schema import matrices, runs, sweeps
from farm.store.sweeps import load_plan, load_sweep
from farm.store.writer import Stored, measure_stored


def judged_sweeps(connection: Connection, weights_id: int | None = None) -> list[int]:
    """In the order of their first judgement, since each rests on those before it."""
    query = select(sweeps.c.id).where(sweeps.c.judged_order.is_not(None)).order_by(sweeps.c.judged_order)
    if weights_id is not None:
        query = query.where(sweeps.c.id.in_(select(runs.c.sweep_id).filter_by(weights_id=weights_id)))
    return list(connection.scalars(query))


def judge_again(database: Database, sweep_id: int) -> None:
    if database.read(partial(load_sweep, sweep_id=sweep_id)).judged_order is None:
        raise BadInput(
            f"sweep {sweep_id} has not finished; `farm resume {sweep_id}` finishes one that was interrupted"
        )
    plan = database.read(partial(load_plan, sweep_id=sweep_id))
    store = Blocks(database)
    for run, pin_id, prompts in database.read(lambda connection: list(_outdated(connection, sweep_id))):
        _measure_again(store, plan, run, pin_id, prompts)
    drafted = database.read(partial(draft, sweep_id=sweep_id))
    database.write(partial(judge, sweep_id=sweep_id, drafted=drafted))


def _outdated(
    connection: Connection, sweep_id: int
) -> Iterator[tuple[Run, int, list[tuple[RunPrompt, int]]]]:
    """Runs whose reference has been replaced, with the new one's matrix for each of their prompts."""
    successors: dict[int, pins.Pin | None] = {}
    for run in sweep_runs(connection, sweep_id, reruns=True):
        if run.reference_id is None:
            continue
        if run.reference_id not in successors:
            old = pins.load_pin(connection, run.reference_id)
            successors[run.reference_id] = old and pins.pin_in_force(connection, old.weights_id, old.request)
        pin = successors[run.reference_id]
        if pin is None or pin.id == run.reference_id:
            continue
        scored, prompts = pins.pinned(connection, pin.id, pins.REFERENCE), prompts_of(connection, run.id)
        pruned = select(matrices.c.id).where(
            matrices.c.id.in_([p.matrix_id for p in prompts]), ~matrices.c.available
        )
        # A run whose logits are gone keeps the reference that it was measured against.
        if all(p.prompt_id in scored for p in prompts) and connection.scalar(pruned) is None:
            yield run, pin.id, [(p, scored[p.prompt_id].matrix_id) for p in prompts]


def _measure_again(
    store: Blocks, plan: Plan, run: Run, pin_id: int, prompts: list[tuple[RunPrompt, int]]
) -> None:
    planned = plan.model(run.model).prompts
    stored = {
        p.slot: Stored(
            p.prompt_id,
            p.matrix_id,
            measure_stored(store, p.prompt_id, planned[p.slot].ids, p.matrix_id, base),
        )
        for p, base in prompts
    }

    def work(connection: Connection) -> None:
        if stored:
            detach_logits(connection, run.id)
            attach_logits(connection, run.id, planned, stored)
        connection.execute(runs.update().filter_by(id=run.id).values(reference_id=pin_id))

    store.database.write(work)
