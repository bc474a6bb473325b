"""Encoded blocks on a node's own disk, so that references cross the network once and not every night."""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from farm.places import cache_dir
from farm.store.database import Database

_MOST_BYTES = 8 << 30
#: Of the disk's free space, the cache takes at most one part in this many.
_DISK_SHARE = 10


class BlockCache:
    """Files named by the block's hash. Readers check them, and losing one only costs time."""

    def __init__(self, folder: Path, limit: int = _MOST_BYTES) -> None:
        self._folder = folder
        self._limit = limit
        #: What may be added before the folder has to be measured again.
        self._room = 0

    def get(self, digest: str) -> bytes | None:
        try:
            os.utime(self._folder / digest)
            return (self._folder / digest).read_bytes()
        except OSError:
            return None

    def put(self, digest: str, data: bytes) -> None:
        partial = self._folder / f"{uuid.uuid4().hex}.part"
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            if len(data) > self._room:
                self._room = self._make_room(len(data))
            if len(data) <= self._room:
                self._room -= len(data)
                try:
                    partial.write_bytes(data)
                    partial.replace(self._folder / digest)
                finally:
                    partial.unlink(missing_ok=True)

    def _make_room(self, needed: int) -> int:
        """Drops the files used longest ago. Workers share the folder, so each takes a part of the room."""
        files = []
        for file in self._folder.iterdir():
            with suppress(FileNotFoundError):
                status = file.stat()
                files.append((status.st_mtime_ns, status.st_size, file))
        used = sum(size for _, size, _ in files)
        limit = min(self._limit, (shutil.disk_usage(self._folder).free + used) // _DISK_SHARE)
        if needed > limit:
            return 0
        room = max(needed, limit // 64)
        for _, size, file in sorted(files):
            if used + room <= limit:
                break
            file.unlink(missing_ok=True)
            used -= size
        return room


def cache_for(database: Database) -> BlockCache | None:
    """None for SQLite, which is on this disk already."""
    return None if database.file else BlockCache(cache_dir() / "blocks")
