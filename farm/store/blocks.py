"""Blocks of logits: immutable, named by the hash of their decoded bytes."""

import threading
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, select

from farm.errors import FarmError
from farm.logits import Logits, dtype_name
from farm.store import codec
from farm.store.block_cache import BlockCache
from farm.store.columns import now
from farm.store.database import Database
from farm.store.rows import intern
from farm.store.schema import block_data, blocks

#: Enough to keep a small job's reference decoded from one path to the next.
_CACHE_BYTES = 128 << 20


class DamagedBlock(FarmError):
    def __init__(self, block_id: int, problem: str) -> None:
        # Both are passed on, so that it can be rebuilt after crossing from a worker.
        super().__init__(block_id, problem)

    def __str__(self) -> str:
        return "block {} is damaged: {}".format(*self.args)


@dataclass(frozen=True)
class Base:
    """The reference's block at the same place in the same prompt."""

    id: int
    values: Logits


class Blocks:
    """Reads and writes blocks, keeping the latest bases decoded. Threads may share it."""

    def __init__(self, database: Database, cache: BlockCache | None = None) -> None:
        self.database = database
        self._cache = cache
        self._bases: OrderedDict[int, Logits] = OrderedDict()
        self._bases_bytes = 0
        self._bases_lock = threading.Lock()
        # Threads take turns at the database, so that a fleet's workers need one connection each.
        self._turn = threading.Lock()

    def claim(self, digest: str, *, standalone: bool = False) -> int | None:
        """The id of a block that is stored already, which is marked as in use."""
        # Even a difference that is about to be stored whole is marked, so that pruning leaves it meanwhile.
        mark = blocks.update().filter_by(hash=digest).values(used_at=now())
        update = mark.returning(blocks.c.id, blocks.c.base_id)
        with self._turn:
            found = self.database.write(lambda connection: connection.execute(update).first())
        return None if found is None or (standalone and found.base_id is not None) else int(found.id)

    def write(self, digest: str, values: Logits, base: Base | None) -> int:
        """Store a block. One with no base may become a base, so it replaces a stored difference."""
        encoded = codec.encode(values, base.values[: len(values)] if base else None)
        form = {"base_id": base.id if base and encoded.uses_base else None, "stored_bytes": len(encoded.data)}
        rows, vocabulary = values.shape

        def work(connection: Connection) -> int:
            shape = {"dtype": dtype_name(values), "row_count": rows, "vocabulary": vocabulary}
            block_id, made = intern(connection, blocks, {"hash": digest}, used_at=now(), **shape, **form)
            if made:
                connection.execute(block_data.insert(), {"block_id": block_id, "data": encoded.data})
            elif base is None:
                connection.execute(blocks.update().filter_by(id=block_id).values(used_at=now(), **form))
                connection.execute(block_data.update().filter_by(block_id=block_id), {"data": encoded.data})
            return block_id

        with self._turn:
            return self.database.write(work)

    def read(self, block_id: int) -> Logits:
        """A block's logits, checked against its hash."""
        row = self._fetch(block_id)
        values = self._decode(row, row.data)
        if codec.digest(values) != row.hash:
            raise DamagedBlock(row.id, "its logits do not match their checksum")
        return values

    def base(self, block_id: int) -> Base:
        with self._bases_lock:
            values = self._bases.get(block_id)
        if values is None:
            values = self._read_base(block_id)
        with self._bases_lock:
            self._bases_bytes += 0 if block_id in self._bases else values.nbytes
            self._bases[block_id] = values
            self._bases.move_to_end(block_id)
            while len(self._bases) > 1 and self._bases_bytes > _CACHE_BYTES:
                self._bases_bytes -= self._bases.popitem(last=False)[1].nbytes
        return Base(block_id, values)

    def _read_base(self, block_id: int) -> Logits:
        """Skips the hash: a base is stored whole, so its CRC is check enough, at a third of the cost."""
        if self._cache is not None:
            query = select(blocks).filter_by(id=block_id)
            with self._turn:
                row = self.database.read(lambda connection: connection.execute(query).first())
            if row is not None and (data := self._cache.get(row.hash)):
                with suppress(DamagedBlock):
                    return self._decode(row, data)
        row = self._fetch(block_id)
        values = self._decode(row, row.data)
        if self._cache is not None:
            self._cache.put(row.hash, row.data)
        return values

    def _fetch(self, block_id: int) -> Row[Any]:
        with self._turn:
            row = self.database.read(lambda connection: _fetch(connection, block_id))
        if row is None:
            raise DamagedBlock(block_id, "its data is missing")
        return row

    def _decode(self, row: Row[Any], data: bytes) -> Logits:
        base = None if row.base_id is None else self.base(row.base_id).values[: row.row_count]
        try:
            return codec.decode(data, row.dtype, (row.row_count, row.vocabulary), base)
        except codec.CodecError as error:
            raise DamagedBlock(row.id, str(error)) from error


def _fetch(connection: Connection, block_id: int) -> Row[Any] | None:
    joined = blocks.join(block_data, block_data.c.block_id == blocks.c.id)
    query = select(blocks, block_data.c.data).select_from(joined).where(blocks.c.id == block_id)
    return connection.execute(query.execution_options(binary=True)).first()
