"""Matrices: one prompt's logits, as a list of blocks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select

from farm.errors import FarmError
from farm.hashing import content_hash
from farm.logits import Logits
from farm.store.blocks import Blocks
from farm.store.columns import now
from farm.store.rows import insert_missing, intern
from farm.store.schema import blocks, matrices, matrix_blocks


@dataclass(frozen=True)
class Part:
    """A block in its place."""

    start: int
    block_id: int
    digest: str


def store_matrix(connection: Connection, parts: Sequence[Part], dtype: str, shape: tuple[int, int]) -> int:
    """Also brings back a matrix that was pruned."""
    key = {"hash": content_hash([part.digest for part in parts])}
    state = {"available": True, "used_at": now()}
    matrix_id, made = intern(
        connection, matrices, key, dtype=dtype, row_count=shape[0], vocabulary=shape[1], **state
    )
    if not made:
        connection.execute(matrices.update().filter_by(id=matrix_id).values(**state))
    rows = [{"matrix_id": matrix_id, "start": part.start, "block_id": part.block_id} for part in parts]
    insert_missing(connection, matrix_blocks, rows)
    return matrix_id


def matrix_parts(connection: Connection, matrix_id: int) -> list[Part]:
    query = (
        select(matrix_blocks.c.start, blocks.c.id, blocks.c.hash)
        .join(blocks, blocks.c.id == matrix_blocks.c.block_id)
        .where(matrix_blocks.c.matrix_id == matrix_id)
        .order_by(matrix_blocks.c.start)
    )
    parts = [Part(*row) for row in connection.execute(query)]
    if not parts:
        raise FarmError("those logits have been pruned; only their metrics remain")
    return parts


def read_matrix(store: Blocks, matrix_id: int) -> Iterator[Logits]:
    """A matrix's blocks in order."""
    for part in store.database.read(lambda connection: matrix_parts(connection, matrix_id)):
        yield store.read(part.block_id)


def are_available(connection: Connection, matrix_ids: Iterable[int]) -> bool:
    """False if any has been pruned."""
    pruned = select(matrices.c.id).where(matrices.c.id.in_(matrix_ids), ~matrices.c.available)
    return connection.scalar(pruned.limit(1)) is None
