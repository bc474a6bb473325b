"""Commits blocks in batches, since a transaction takes about as long as hashing a block."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, select

from farm.logits import Logits, dtype_name
from farm.store import codec
from farm.store.columns import now
from farm.store.database import Turns
from farm.store.rows import insert_new
from farm.store.schema import block_data, blocks

#: A batch is committed once it holds this much memory, or this many blocks.
_MOST_BYTES, _MOST_BLOCKS = 8 << 20, 256
#: Workers with the same logits lock the same rows. Doing so in one order keeps them from deadlock.
_LOCKED = select(blocks.c.id).where(blocks.c.hash.in_(bindparam("hashes"))).order_by(blocks.c.hash)
_MARK = (
    blocks.update()
    .where(blocks.c.id.in_(_LOCKED.with_for_update(key_share=True)))
    .returning(blocks.c.hash, blocks.c.id, blocks.c.base_id)
)


@dataclass(frozen=True)
class EncodedBlock:
    """An encoded block."""

    digest: str
    dtype: str
    shape: tuple[int, ...]
    data: bytes
    base_id: int | None
    #: Whether it may become a base, and so must replace a stored difference.
    standalone: bool


@dataclass(frozen=True)
class Known:
    """A block that was seen in the archive. Its logits are held in case it is pruned before it is marked."""

    digest: str
    values: Logits
    standalone: bool


@dataclass(frozen=True)
class Base:
    """The reference's block at the same place in the same prompt."""

    id: int
    values: Logits


def pack(digest: str, values: Logits, base: Base | None) -> EncodedBlock:
    encoded = codec.encode(values, base.values[: len(values)] if base else None)
    base_id = base.id if base and encoded.uses_base else None
    return EncodedBlock(digest, dtype_name(values), values.shape, encoded.data, base_id, base is None)


@dataclass
class _Batch:
    blocks: list[EncodedBlock | Known] = field(default_factory=list)
    ids: list[Future[int]] = field(default_factory=list)
    size: int = 0


class Commits:
    """Threads may share it. The one that fills a batch commits it, while the others fill the next."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._batch = _Batch()
        self._lock = threading.Lock()

    def add(self, block: EncodedBlock | Known) -> Future[int]:
        """The block's id, which comes at the latest with the next `flush`."""
        block_id: Future[int] = Future()
        with self._lock:
            batch = self._batch
            batch.blocks.append(block)
            batch.ids.append(block_id)
            batch.size += len(block.data) if isinstance(block, EncodedBlock) else block.values.nbytes
            if batch.size < _MOST_BYTES and len(batch.blocks) < _MOST_BLOCKS:
                return block_id
            self._batch = _Batch()
        self._commit(batch)
        return block_id

    def flush(self) -> None:
        with self._lock:
            batch, self._batch = self._batch, _Batch()
        if batch.blocks:
            self._commit(batch)

    def _commit(self, batch: _Batch) -> None:
        try:
            ids = self._store(batch.blocks)
        except BaseException as error:
            for block_id in batch.ids:
                block_id.set_exception(error)
            raise
        for block, block_id in zip(batch.blocks, batch.ids, strict=True):
            block_id.set_result(ids[block.digest])

    def _store(self, batch: Sequence[EncodedBlock | Known]) -> dict[str, int]:
        # If two blocks have the same hash, keep the one that must be stored whole. Sorting puts it last.
        unique = {block.digest: block for block in sorted(batch, key=lambda block: block.standalone)}
        ids = self._turns.write(lambda connection: _claim(connection, unique))
        new = [
            block if isinstance(block, EncodedBlock) else pack(digest, block.values, None)
            for digest, block in unique.items()
            if digest not in ids
        ]
        return ids | (self._turns.write(lambda connection: _insert(connection, new)) if new else {})


def _claim(connection: Connection, batch: dict[str, EncodedBlock | Known]) -> dict[str, int]:
    """Marks the blocks that are stored as in use, and returns the ids of those that can stay as they are."""
    # Even a difference that is about to be stored whole is marked, so that pruning leaves it meanwhile.
    found = connection.execute(_MARK, {"hashes": list(batch), "used_at": now()})
    return {digest: id_ for digest, id_, base_id in found if base_id is None or not batch[digest].standalone}


def _insert(connection: Connection, batch: Sequence[EncodedBlock]) -> dict[str, int]:
    by_hash = {block.digest: block for block in sorted(batch, key=lambda block: block.digest)}
    rows = [{"hash": digest, **_form(block)} for digest, block in by_hash.items()]
    ids: dict[str, int] = insert_new(connection, blocks, "hash", rows)
    if data := [{"block_id": id_, "data": by_hash[digest].data} for digest, id_ in ids.items()]:
        connection.execute(block_data.insert(), data)
    for digest in sorted(by_hash.keys() - ids.keys()):
        block = by_hash[digest]
        ids[digest] = connection.execute(select(blocks.c.id).filter_by(hash=digest)).scalar_one()
        if block.standalone:
            connection.execute(blocks.update().filter_by(id=ids[digest]).values(_form(block)))
            connection.execute(block_data.update().filter_by(block_id=ids[digest]), {"data": block.data})
    return ids


def _form(block: EncodedBlock) -> dict[str, object]:
    shape = {"dtype": block.dtype, "row_count": block.shape[0], "vocabulary": block.shape[1]}
    return shape | {"base_id": block.base_id, "stored_bytes": len(block.data), "used_at": now()}
