"""Checks that the archive is whole."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import zstandard
from sqlalchemy import Connection, func, select

from farm.progress import Progress
from farm.store.blocks import Blocks, DamagedBlock
from farm.store.database import Database
from farm.store.matrices import Layout, matrix_hash
from farm.store.measurements import load_measurements
from farm.store.rows import select_fields
from farm.store.schema import (
    blocks,
    matrices,
    matrix_blocks,
    measurements,
    positions,
    run_prompts,
    runs,
    sweeps,
)

_MOST_RUNS_NAMED = 10


@dataclass(frozen=True)
class Verification:
    blocks: int
    problems: list[str]


def verify(database: Database, progress: Progress) -> Verification:
    """Decodes every block and checks it against its hash, then checks what is built on the blocks."""
    # Those that share a base come together, so that it is decoded once.
    order = (func.coalesce(blocks.c.base_id, blocks.c.id), blocks.c.id)
    listed = database.read(
        lambda c: c.execute(select(blocks.c.id, blocks.c.row_count).order_by(*order)).all()
    )
    total = sum(rows for _, rows in listed)
    bar, done = progress.add("verifying", total, f"{total:,} rows of logits"), 0
    store, spoiled = Blocks(database), defaultdict(list)
    for block_id, rows in listed:
        try:
            store.read(block_id)
        except DamagedBlock as damage:
            spoiled[str(damage)].append(block_id)
        done += rows
        progress.update(bar, done, "reading")
    progress.update(bar, done, "done")

    def rest(connection: Connection) -> list[str]:
        named = (_name_damage(connection, text, ids) for text, ids in spoiled.items())
        checks = (_file, _depth, _matrices, _measurements, _runs)
        return [*filter(None, named), *(problem for check in checks for problem in check(connection))]

    return Verification(len(listed), database.read(rest))


def _name_damage(connection: Connection, text: str, block_ids: list[int]) -> str | None:
    if not connection.scalar(select(func.count()).where(blocks.c.id.in_(block_ids))):
        return None  # Pruned meanwhile.
    users = select(matrix_blocks.c.matrix_id).where(matrix_blocks.c.block_id.in_(block_ids))
    query = select(run_prompts.c.run_id).distinct().where(run_prompts.c.matrix_id.in_(users))
    run_ids = connection.scalars(query.order_by(run_prompts.c.run_id)).all()
    if not run_ids:
        return text
    more = f" and {len(run_ids) - _MOST_RUNS_NAMED} more" if len(run_ids) > _MOST_RUNS_NAMED else ""
    return f"{text}; needed by run {', '.join(map(str, run_ids[:_MOST_RUNS_NAMED]))}{more}"


def _file(connection: Connection) -> Iterator[str]:
    if connection.dialect.name == "sqlite":
        for (finding,) in connection.exec_driver_sql("PRAGMA quick_check").all():
            if finding != "ok":
                yield f"SQLite reports: {finding}"
        for table, _, parent, _ in connection.exec_driver_sql("PRAGMA foreign_key_check").all():
            yield f"a row of {table} refers to a row of {parent} that is gone"


def _depth(connection: Connection) -> Iterator[str]:
    base = blocks.alias()
    query = select(blocks.c.id).join(base, base.c.id == blocks.c.base_id).where(base.c.base_id.is_not(None))
    for block_id in connection.scalars(query):
        yield f"block {block_id} is a difference from a difference"


def _matrices(connection: Connection) -> Iterator[str]:
    query = (
        select(blocks.c.hash)
        .join(matrix_blocks, matrix_blocks.c.block_id == blocks.c.id)
        .order_by(matrix_blocks.c.start)
    )
    listed = select_fields(Layout, matrices).add_columns(matrices.c.id, matrices.c.hash)
    for *layout, matrix_id, expected in connection.execute(listed.where(matrices.c.available)).all():
        digests = connection.scalars(query.where(matrix_blocks.c.matrix_id == matrix_id)).all()
        if matrix_hash(digests, Layout(*layout)) != expected:
            yield f"matrix {matrix_id} does not have the blocks that its checksum names"


def _measurements(connection: Connection) -> Iterator[str]:
    stored = select(func.count()).where(positions.c.measurement_id == measurements.c.id).scalar_subquery()
    query = select(measurements.c.id, matrices.c.row_count, stored).join(
        matrices, matrices.c.id == measurements.c.matrix_id
    )
    for measurement_id, expected, count in connection.execute(query).all():
        try:
            whole = count == expected == len(load_measurements(connection, [measurement_id])[measurement_id])
        except (zstandard.ZstdError, ValueError):
            whole = False
        if not whole:
            yield f"the per-position metrics of measurement {measurement_id} are damaged"


def _runs(connection: Connection) -> Iterator[str]:
    rows = (
        select(func.coalesce(func.sum(matrices.c.row_count), 0))
        .select_from(run_prompts.join(matrices, matrices.c.id == run_prompts.c.matrix_id))
        .where(run_prompts.c.run_id == runs.c.id)
        .scalar_subquery()
    )
    for run_id in connection.scalars(
        select(runs.c.id).where(func.coalesce(runs.c.position_count, 0) != rows)
    ):
        yield f"run {run_id} has only a part of its logits"
    unjudged = (
        select(runs.c.id).join(sweeps, sweeps.c.id == runs.c.sweep_id).where(runs.c.judgement_id.is_(None))
    )
    for run_id in connection.scalars(unjudged.where(sweeps.c.state == "finished")):
        yield f"run {run_id} has no verdict, though its sweep has finished"
