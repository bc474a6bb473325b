"""Matrices: one prompt's logits, as a list of blocks."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, bindparam, select

from farm.errors import FarmError
from farm.logits import Logits, as_floats
from farm.measure.listed import entries
from farm.plan import content_hash
from farm.store.blocks import Blocks
from farm.store.columns import now
from farm.store.rows import insert_missing, intern, select_fields
from farm.store.schema import blocks, matrices, matrix_blocks


class WrongShape(FarmError):
    """Logits that cannot be laid over the reference's."""


@dataclass(frozen=True)
class Part:
    """A block in its place."""

    start: int
    block_id: int
    digest: str


@dataclass(frozen=True)
class Layout:
    """What a matrix's rows are."""

    dtype: str
    row_count: int
    vocabulary: int
    #: The position in the prompt of each row. None if they count from 0 with no gaps.
    positions: list[int] | None = None
    #: For log-probabilities, how many of the likeliest tokens each row has. None for logits.
    top_k: int | None = None

    @property
    def is_listed(self) -> bool:
        """Whether rows list only some tokens, as `farm_workers.blocks.listed_row` lays them out."""
        return self.top_k is not None and self.top_k < self.vocabulary

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_count, 2 * (self.top_k or 0) + 3 if self.is_listed else self.vocabulary


_LAYOUT = select_fields(Layout, matrices).where(matrices.c.id == bindparam("matrix"))
_PARTS = (
    select(matrix_blocks.c.start, blocks.c.id, blocks.c.hash)
    .join(blocks, blocks.c.id == matrix_blocks.c.block_id)
    .where(matrix_blocks.c.matrix_id == bindparam("matrix"))
    .order_by(matrix_blocks.c.start)
)
_UPDATE = matrices.update().where(matrices.c.id == bindparam("matrix"))


def row_positions(positions: Sequence[int] | None, row_count: int) -> NDArray[np.int64]:
    return np.arange(row_count) if positions is None else np.array(positions, np.int64)


def matrix_hash(digests: Sequence[str], layout: Layout) -> str:
    """Whole rows without gaps are named by their blocks alone, as in the first release's archives."""
    plain = layout.positions is None and layout.top_k is None
    return content_hash(digests if plain else [digests, layout.positions, layout.top_k])


def store_matrix(connection: Connection, parts: Sequence[Part], layout: Layout) -> int:
    """Also brings back a matrix that was pruned."""
    key = {"hash": matrix_hash([part.digest for part in parts], layout)}
    state = {"available": True, "used_at": now()}
    matrix_id, made = intern(connection, matrices, key, **vars(layout), **state)
    if not made:
        connection.execute(_UPDATE, {"matrix": matrix_id, **state})
    rows = [{"matrix_id": matrix_id, "start": part.start, "block_id": part.block_id} for part in parts]
    insert_missing(connection, matrix_blocks, rows)
    return matrix_id


def layout_of(connection: Connection, matrix_id: int) -> Layout:
    return Layout(*connection.execute(_LAYOUT, {"matrix": matrix_id}).one())


def matrix_parts(connection: Connection, matrix_id: int) -> list[Part]:
    parts = [Part(*row) for row in connection.execute(_PARTS, {"matrix": matrix_id})]
    if not parts:
        raise FarmError("those logits have been pruned; only their metrics remain")
    return parts


def read_matrix(store: Blocks, matrix_id: int) -> Iterator[Logits]:
    """A matrix's blocks in order."""
    for part in store.database.read(lambda connection: matrix_parts(connection, matrix_id)):
        yield store.read(part.block_id)


class RowReader:
    """Reads a matrix's rows by their positions in the prompt. Threads may share it."""

    def __init__(self, connection: Connection, matrix_id: int) -> None:
        self.layout = layout_of(connection, matrix_id)
        self.positions = row_positions(self.layout.positions, self.layout.row_count)
        self.parts = matrix_parts(connection, matrix_id)
        self._starts = [part.start for part in self.parts]

    def locate(self, positions: NDArray[np.int64]) -> list[tuple[int, NDArray[np.int64]]]:
        """The blocks that hold these rising positions: each one's id, and which of its rows they are."""
        if len(positions) and self.layout.positions is None and positions[-1] < self.layout.row_count:
            # Nearly every block of a run lies within one of the reference's, which is quicker to find.
            first, last = (bisect_right(self._starts, int(positions[end])) - 1 for end in (0, -1))
            if first == last >= 0:
                return [(self.parts[first].block_id, positions - self._starts[first])]
        rows = np.searchsorted(self.positions, positions).clip(max=len(self.positions) - 1)
        if len(absent := positions[self.positions[rows] != positions]):
            raise WrongShape(f"no logits were kept for position {absent[0]}")
        places = np.searchsorted(self._starts, rows, side="right") - 1
        return [(self.parts[at].block_id, rows[places == at] - self._starts[at]) for at in np.unique(places)]

    def read(self, store: Blocks, positions: NDArray[np.int64], *, hashed: bool = True) -> Logits:
        located = self.locate(positions)
        return np.concatenate([store.read(block_id, hashed=hashed)[rows] for block_id, rows in located])

    def whole_row(self, store: Blocks, position: int) -> NDArray[np.float64]:
        """With minus infinity for each token that a server did not list."""
        (row,) = self.read(store, np.array([position]))
        if not self.layout.is_listed:
            return np.asarray(as_floats(row), np.float64)
        ids, logprobs, _ = entries(row)
        whole = np.full(self.layout.vocabulary, -np.inf)
        whole[ids] = logprobs
        return whole


def are_available(connection: Connection, matrix_ids: Iterable[int]) -> bool:
    """False if any has been pruned."""
    pruned = select(matrices.c.id).where(matrices.c.id.in_(matrix_ids), ~matrices.c.available)
    return connection.scalar(pruned.limit(1)) is None
