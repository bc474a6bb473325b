"""How much the archive holds."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import BigInteger, Connection, cast, func, select, text

from farm.store.schema import blocks, matrices, run_prompts, sweeps
from farm.store.stored_runs import ASKED


@dataclass(frozen=True)
class BlockGroup:
    """Blocks of one dtype that are stored in one way."""

    dtype: str
    #: "whole" or "difference".
    form: str
    blocks: int
    logits: int
    stored_bytes: int
    bits_per_logit: float


@dataclass(frozen=True)
class Stats:
    sweeps: int
    runs: int
    #: That runs can be asked for. Logits that several runs share count for each.
    logits: int
    blocks: int
    stored_bytes: int
    database_bytes: int
    kinds: list[BlockGroup]


def stats(connection: Connection) -> Stats:
    def number(query: Any) -> int:
        return int(connection.scalar(query) or 0)

    whole = blocks.c.base_id.is_(None)
    sizes = (
        func.sum(cast(blocks.c.row_count, BigInteger) * blocks.c.vocabulary),
        func.sum(blocks.c.stored_bytes),
    )
    grouped = select(blocks.c.dtype, whole, func.count(), *sizes).group_by(blocks.c.dtype, whole)
    kinds = [
        BlockGroup(
            dtype,
            "whole" if is_whole else "difference",
            count,
            int(logits),
            int(size),
            8 * int(size) / int(logits),
        )
        for dtype, is_whole, count, logits, size in connection.execute(
            grouped.order_by(blocks.c.dtype, whole)
        )
    ]
    logits = select(func.sum(cast(matrices.c.row_count, BigInteger) * matrices.c.vocabulary)).select_from(
        run_prompts.join(matrices, matrices.c.id == run_prompts.c.matrix_id)
    )
    on_disk = "SELECT pg_database_size(current_database())"
    if connection.dialect.name == "sqlite":
        on_disk = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return Stats(
        sweeps=number(select(func.count()).select_from(sweeps)),
        runs=number(select(func.count()).where(ASKED)),
        logits=number(logits.where(matrices.c.available)),
        blocks=sum(kind.blocks for kind in kinds),
        stored_bytes=sum(kind.stored_bytes for kind in kinds),
        database_bytes=number(text(on_disk)),
        kinds=kinds,
    )
