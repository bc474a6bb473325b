"""Drops old logits and replies, keeping their metrics and hashes.

It is safe beside writers because each marks a block or matrix as used before it relies on it. The mark and
the removal change the same row, so one of them waits for the other: a marked row is spared, and logits
whose row has gone are stored again.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import CTE, Connection, Select, except_, exists, func, or_, select, union

from farm.errors import FarmError
from farm.store.columns import now
from farm.store.database import Database, exclusive
from farm.store.prune_replies import OldReplies, drop_some_replies, survey_replies
from farm.store.schema import (
    block_data,
    blocks,
    evidence,
    finding_records,
    finding_series,
    judgements,
    matrices,
    matrix_blocks,
    pinned_logits,
    run_prompts,
    runs,
    sweeps,
)
from farm.store.stored_runs import ASKED

#: How far a node's clock, which writes the marks, may be from this one.
_SKEW = timedelta(hours=1)
#: Logits that no run or pin lists yet may be part of a reference being stored, so they get this long.
_GRACE = timedelta(days=1)
#: Up to a few hundred megabytes in a transaction, so that SQLite's other writers get their turn.
_BLOCKS_AT_ONCE = 100
_IDS_AT_ONCE = 5000
_PAGES_AT_ONCE = 4096


@dataclass(frozen=True)
class Pruning:
    #: Runs that lose some or all of their logits, or their replies.
    runs: int
    blocks: int
    freed_bytes: int
    kept_bytes: int


@dataclass(frozen=True)
class _Doomed:
    cutoff: datetime
    matrices: Sequence[int]
    #: Sizes by id, with differences before their bases.
    blocks: dict[int, int]
    runs: int
    stored_bytes: int
    replies: OldReplies

    def outcome(self, block_ids: Sequence[int]) -> Pruning:
        freed = self.replies.freed_bytes + sum(self.blocks[block_id] for block_id in block_ids)
        kept = self.stored_bytes + self.replies.stored_bytes - freed
        return Pruning(self.runs + self.replies.runs, len(block_ids), freed, kept)


def preview(database: Database, age: timedelta) -> Pruning:
    doomed = database.read(partial(_survey, age=age))
    return doomed.outcome(list(doomed.blocks))


def prune(database: Database, age: timedelta) -> Pruning:
    """If it is interrupted, it leaves only blocks that nothing uses, which a later pruning removes."""
    doomed = database.write(partial(_withdraw_matrices, age=age))
    deleted: list[int] = []
    for batch in _batches(list(doomed.blocks), _BLOCKS_AT_ONCE):
        deleted += database.write(partial(_delete_blocks, ids=batch, cutoff=doomed.cutoff))
    while database.write(partial(_drop_replies, cutoff=doomed.cutoff)):
        pass
    if database.file:
        try:
            _shrink_file(database)
        except sqlite3.OperationalError as error:
            raise FarmError(f"pruned, but cannot shrink {database}: {error}. Prune again") from error
    return doomed.outcome(deleted)


def _survey(connection: Connection, age: timedelta) -> _Doomed:
    cutoff = _cutoff(connection, age)
    kept = _kept_matrices(cutoff)
    lost = except_(select(matrices.c.id).where(matrices.c.available), select(kept.c.id)).cte("lost")
    unplaced = ~exists().where(matrix_blocks.c.block_id == blocks.c.id) & (blocks.c.used_at > now() - _GRACE)
    needed = union(
        select(blocks.c.id).where((blocks.c.used_at >= cutoff) | unplaced),
        select(matrix_blocks.c.block_id).where(matrix_blocks.c.matrix_id.in_(select(kept.c.id))),
    ).cte("needed")
    bases = select(blocks.c.base_id).where(blocks.c.id.in_(select(needed.c.id)))
    unneeded = except_(select(blocks.c.id), select(needed.c.id), bases)
    sizes = select(blocks.c.id, blocks.c.stored_bytes).where(blocks.c.id.in_(unneeded))
    losers = select(run_prompts.c.run_id).where(run_prompts.c.matrix_id.in_(select(lost.c.id)))
    listed = select(func.count()).where(runs.c.id.in_(losers), ASKED)
    return _Doomed(
        cutoff,
        connection.scalars(select(lost.c.id)).all(),
        {row.id: row.stored_bytes for row in connection.execute(sizes.order_by(blocks.c.base_id.is_(None)))},
        connection.execute(listed).scalar_one(),
        int(connection.scalar(select(func.sum(blocks.c.stored_bytes))) or 0),
        survey_replies(connection, cutoff),
    )


def _cutoff(connection: Connection, age: timedelta) -> datetime:
    """Never later than the start of a sweep that may still be writing."""
    moment = now()
    live = (
        select(sweeps.c.started_at).filter_by(state="running").where(sweeps.c.heartbeat_at > moment - _SKEW)
    )
    return min([moment - age, *(start - _SKEW for start in connection.scalars(live))])


def _kept_matrices(cutoff: datetime) -> CTE:
    standing = select(finding_records.c.id).where(finding_records.c.state.in_(("open", "accepted")))
    witnesses = union(
        select(finding_series.c.run_id).where(finding_series.c.finding_id.in_(standing)),
        select(judgements.c.run_id).where(judgements.c.finding_id.in_(standing)),
    ).cte("witnesses")
    unfinished = select(sweeps.c.id).where(sweeps.c.state.in_(("running", "interrupted")))
    kept_runs = select(runs.c.id).where(
        or_(
            runs.c.finished_at >= cutoff,
            runs.c.sweep_id.in_(unfinished),
            runs.c.id.in_(_needed_evidence(cutoff)),
            runs.c.id.in_(select(witnesses.c.run_id)),
            runs.c.rerun_of.in_(select(witnesses.c.run_id)),
        )
    )
    # A matrix that was stored after its last run ended is about to be listed by another run, or a pin.
    fresh = select(matrices.c.id).where(matrices.c.used_at > now() - _GRACE)
    arrived = fresh.join(run_prompts, run_prompts.c.matrix_id == matrices.c.id).join(
        runs, (runs.c.id == run_prompts.c.run_id) & (runs.c.finished_at >= matrices.c.used_at)
    )
    return union(
        select(matrices.c.id).where(matrices.c.used_at >= cutoff),
        select(except_(fresh, arrived).subquery()),
        select(pinned_logits.c.matrix_id),
        select(run_prompts.c.matrix_id).where(run_prompts.c.run_id.in_(kept_runs)),
    ).cte("kept")


def _needed_evidence(cutoff: datetime) -> "Select[int]":
    """The runs to measure again if a reference is replaced. Judging itself reads only metrics.

    They are those of each series' first and latest baselines, and of any other that is still in use.
    """
    trained = runs.alias()
    passes = select(trained.c.id).where(trained.c.baseline_id.is_not(None))
    by_series = passes.group_by(trained.c.series_id, trained.c.reference_id)
    first, latest = (by_series.with_only_columns(end(trained.c.id)) for end in (func.min, func.max))
    user = runs.alias()
    wanted = or_(user.c.id.in_(first), user.c.id.in_(latest), user.c.finished_at >= cutoff)
    return select(evidence.c.run_id).where(
        evidence.c.baseline_id.in_(select(user.c.baseline_id).where(wanted))
    )


def _withdraw_matrices(connection: Connection, age: timedelta) -> _Doomed:
    # No sweep is judged meanwhile, so no run can become evidence or show a finding.
    exclusive(connection)
    doomed = _survey(connection, age)
    for batch in _batches(doomed.matrices, _IDS_AT_ONCE):
        unused = matrices.update().where(matrices.c.id.in_(batch), matrices.c.used_at < doomed.cutoff)
        withdrawn = connection.scalars(unused.values(available=False).returning(matrices.c.id)).all()
        connection.execute(matrix_blocks.delete().where(matrix_blocks.c.matrix_id.in_(withdrawn)))
    return doomed


def _drop_replies(connection: Connection, cutoff: datetime) -> bool:
    # No sweep is judged meanwhile, so no run that passed can turn out to fail.
    exclusive(connection)
    return drop_some_replies(connection, cutoff)


def _delete_blocks(connection: Connection, ids: Sequence[int], cutoff: datetime) -> list[int]:
    unused = select(blocks.c.id).where(blocks.c.id.in_(ids), blocks.c.used_at < cutoff)
    locked = connection.scalars(unused.with_for_update(skip_locked=True)).all()
    # Asked after the lock is held, so that no writer can still be adding a link.
    placed = select(matrix_blocks.c.block_id).where(matrix_blocks.c.block_id.in_(locked))
    going = set(locked) - set(connection.scalars(placed))
    dependants = connection.execute(select(blocks.c.id, blocks.c.base_id).where(blocks.c.base_id.in_(going)))
    going -= {base_id for block_id, base_id in dependants if block_id not in going}
    connection.execute(block_data.delete().where(block_data.c.block_id.in_(going)))
    connection.execute(blocks.delete().where(blocks.c.id.in_(going)))
    return sorted(going)


def _shrink_file(database: Database) -> None:
    """Hand SQLite's free pages back in short steps; VACUUM would lock out a sweep and copy the whole file."""
    free = database.read(lambda connection: connection.exec_driver_sql("PRAGMA freelist_count").scalar_one())
    with closing(database.engine.raw_connection()) as connection:
        for _ in range(0, free, _PAGES_AT_ONCE):
            # Only a script runs this pragma to its end.
            connection.executescript(f"BEGIN IMMEDIATE; PRAGMA incremental_vacuum({_PAGES_AT_ONCE}); COMMIT")
        connection.executescript("PRAGMA wal_checkpoint(PASSIVE)")


def _batches(ids: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    return (ids[start : start + size] for start in range(0, len(ids), size))
