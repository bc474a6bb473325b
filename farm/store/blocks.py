"""Blocks of logits: immutable, named by the hash of their decoded bytes."""

import threading
from collections import OrderedDict
from concurrent.futures import Future
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from farm.errors import FarmError
from farm.logits import Logits
from farm.store import codec
from farm.store.block_cache import BlockCache
from farm.store.commits import Base as Base
from farm.store.commits import Commits, Known, pack
from farm.store.database import Database, Turns
from farm.store.schema import block_data, blocks

#: Enough to keep a small job's reference decoded from one path to the next.
_CACHE_BYTES = 128 << 20
_BY_HASH = select(blocks.c.base_id).where(blocks.c.hash == bindparam("hash"))
_BY_ID = select(blocks.c.hash).where(blocks.c.id == bindparam("id"))


class DamagedBlock(FarmError):
    def __init__(self, block_id: int, problem: str) -> None:
        # Both are passed on, so that it can be rebuilt after crossing from a worker.
        super().__init__(block_id, problem)

    def __str__(self) -> str:
        return "block {} is damaged: {}".format(*self.args)


class Blocks:
    """Reads and writes blocks, keeping the latest bases decoded. Threads may share it."""

    def __init__(self, database: Database, cache: BlockCache | None = None) -> None:
        self.database = database
        self._cache = cache
        self._bases: OrderedDict[int, Logits] = OrderedDict()
        self._bases_bytes = 0
        self._bases_lock = threading.Lock()
        self.turns = Turns(database)
        self.commits = Commits(self.turns)

    def claim(self, digest: str, values: Logits, *, standalone: bool) -> Future[int] | None:
        """If a block is stored already, its id, which comes once it is marked as in use."""
        found = self.turns.read(lambda connection: connection.execute(_BY_HASH, {"hash": digest}).first())
        if found is None or (standalone and found.base_id is not None):
            return None
        return self.commits.add(Known(digest, values, standalone))

    def add(self, digest: str, values: Logits, base: Base | None) -> Future[int]:
        """Encodes a block for the next commit. With no base it may become one, and replaces a difference."""
        return self.commits.add(pack(digest, values, base))

    def write(self, digest: str, values: Logits, base: Base | None) -> int:
        """Stores a block at once."""
        block_id = self.add(digest, values, base)
        self.commits.flush()
        return block_id.result()

    def keep_decoded(self, digest: str, values: Logits) -> None:
        if self._cache is not None:
            self._cache.put(digest, values)

    def read(self, block_id: int, *, hashed: bool = True) -> Logits:
        """A block's logits. Its CRC is always checked. Checking its hash too takes a third longer."""
        row = self._fetch(block_id)
        values = self._decode(row)
        if hashed and codec.digest(values) != row.hash:
            raise DamagedBlock(row.id, "its logits do not match their checksum")
        return values

    def base(self, block_id: int, digest: str | None = None) -> Base:
        """Giving its hash spares a query before it is looked for on the node's disk."""
        with self._bases_lock:
            values = self._bases.get(block_id)
        if values is None and self._cache is not None:
            digest = digest or self.turns.read(lambda connection: connection.scalar(_BY_ID, {"id": block_id}))
            values = self._cache.get(digest) if digest else None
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
        row = self._fetch(block_id)
        values = self._decode(row)
        self.keep_decoded(row.hash, values)
        return values

    def _fetch(self, block_id: int) -> Row[Any]:
        row = self.turns.read(lambda connection: _fetch(connection, block_id))
        if row is None:
            raise DamagedBlock(block_id, "its data is missing")
        return row

    def _decode(self, row: Row[Any]) -> Logits:
        base = None if row.base_id is None else self.base(row.base_id).values[: row.row_count]
        try:
            return codec.decode(row.data, row.dtype, (row.row_count, row.vocabulary), base)
        except codec.CodecError as error:
            raise DamagedBlock(row.id, str(error)) from error


def _fetch(connection: Connection, block_id: int) -> Row[Any] | None:
    joined = blocks.join(block_data, block_data.c.block_id == blocks.c.id)
    query = select(blocks, block_data.c.data).select_from(joined).where(blocks.c.id == block_id)
    return connection.execute(query.execution_options(binary=True)).first()
