"""Decoded references on a node's own disk, so that each is fetched and decoded once and not for every run."""

import mmap
import os
import shutil
import struct
import time
import uuid
from contextlib import suppress
from pathlib import Path

import numpy as np

from farm.logits import DTYPES, Logits, dtype_name
from farm.places import cache_dir

MOST_BYTES = 8 << 30
#: Of the disk's free space, the cache takes at most one part in this many.
_DISK_SHARE = 10
#: A file that was used this recently is not dropped. Runs read a reference from start to end, so if it is
#: larger than the cache, dropping the oldest file would always drop the one that is needed next.
_IN_USE_SECONDS = 3600
#: How long a cache that is full of such files waits before it looks for room again.
_FULL_SECONDS = 60
#: A mapping keeps a file descriptor open, so small files, of which many may be held, are read instead.
_WORTH_MAPPING = 1 << 20
#: What follows the logits in a file: their hash, dtype, rows, columns and checksum.
_LABEL = struct.Struct("<64s8sIIQ")


class BlockCache:
    """Files named by the block's hash. Each is checked when it is read, and losing one only costs time."""

    def __init__(self, folder: Path | None = None, limit: int = MOST_BYTES) -> None:
        self._folder = folder or cache_dir() / "blocks"
        self._limit = limit
        #: What may be added before the folder has to be measured again.
        self._room = 0
        self._full_until = 0.0

    def get(self, digest: str) -> Logits | None:
        try:
            with open(self._folder / digest, "rb", buffering=0) as file:
                os.utime(file.fileno())
                large = os.fstat(file.fileno()).st_size >= _WORTH_MAPPING
                data = _mapped(file.fileno()) if large else file.readall()
            label = data[-_LABEL.size :]
            _, dtype, rows, columns, _ = _LABEL.unpack(label)
            values = np.frombuffer(data, DTYPES[dtype.rstrip(b"\0").decode()], rows * columns)
        except (OSError, ValueError, OverflowError, KeyError, struct.error):
            return None
        values = values.reshape(rows, columns)
        return values if label == _label(digest, values) else None

    def put(self, digest: str, values: Logits) -> None:
        size = values.nbytes + _LABEL.size
        partial = self._folder / f"{uuid.uuid4().hex}.part"
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            if size > self._room and time.monotonic() >= self._full_until:
                self._room = self._make_room(size)
            if size <= self._room:
                self._room -= size
                try:
                    with partial.open("wb") as file:
                        file.write(np.ascontiguousarray(values).data)
                        file.write(_label(digest, values))
                    partial.replace(self._folder / digest)
                finally:
                    partial.unlink(missing_ok=True)

    def _make_room(self, needed: int) -> int:
        """Drops the files used longest ago. Workers share the folder, so each takes a part of the room."""
        files = []
        for file in self._folder.iterdir():
            with suppress(FileNotFoundError):
                status = file.stat()
                files.append((status.st_mtime, status.st_size, file))
        used = sum(size for _, size, _ in files)
        limit = min(self._limit, (shutil.disk_usage(self._folder).free + used) // _DISK_SHARE)
        if needed > limit:
            return 0
        room = max(needed, limit // 64)
        for used_at, size, file in sorted(files):
            if used + room <= limit or used_at > time.time() - _IN_USE_SECONDS:
                break
            file.unlink(missing_ok=True)
            used -= size
        if used + needed > limit:
            self._full_until = time.monotonic() + _FULL_SECONDS
        return min(room, limit - used)


def _mapped(descriptor: int) -> mmap.mmap:
    mapped = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
    # A file that Linux has read from disk into large pages takes a third less time to check from then on.
    with suppress(AttributeError, OSError):
        mapped.madvise(mmap.MADV_HUGEPAGE)
    return mapped


def _label(digest: str, values: Logits) -> bytes:
    """A run that was encoded against a damaged base could never be decoded, so every bit is checked."""
    # Imported late: it loads the compiler, which a night of unchanged logits never needs.
    from farm.store.codec.checksum import checksum

    return _LABEL.pack(digest.encode(), dtype_name(values).encode(), *values.shape, checksum(values))
