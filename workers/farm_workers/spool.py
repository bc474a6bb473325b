"""The spool: a folder of numbered messages, from an engine process to whoever stores them.

A message is one line of JSON followed by raw bytes. It appears under its name only when whole.
"""

from __future__ import annotations

import json
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_POLL_SECONDS = 0.01
#: The exit status of an engine process that has no room left even to say so.
DISK_FULL_STATUS = 74


@dataclass(frozen=True)
class Message:
    #: One of: loading, begin, block, scored, skipped, error, done.
    kind: str
    fields: dict[str, Any]
    payload: bytes = b""


def message_path(folder: Path, number: int) -> Path:
    return folder / f"{number:08d}.msg"


def read_message(path: Path) -> Message:
    with path.open("rb", buffering=0) as file:
        # Read apart from the header, so that the payload is aligned and is never copied.
        with open(file.fileno(), "rb", closefd=False) as lines:
            header = lines.readline()
        file.seek(len(header))
        payload = file.readall()
    fields = json.loads(header)
    return Message(fields.pop("kind"), fields, payload)


class SpoolWriter:
    """Writes messages, and waits while more than `limit` bytes have not been taken away."""

    def __init__(self, folder: Path, limit: int | None) -> None:
        self._folder = folder
        self._limit = limit
        self._count = 0
        self._waiting: deque[tuple[Path, int]] = deque()
        self._waiting_bytes = 0

    def send(self, kind: str, payload: bytes | memoryview = b"", **fields: Any) -> None:
        self._wait_for_room()
        path = message_path(self._folder, self._count)
        partial = path.with_suffix(".part")
        with partial.open("wb") as file:
            file.write(json.dumps({"kind": kind, **fields}).encode() + b"\n")
            size = file.write(payload)
        partial.rename(path)
        self._count += 1
        self._waiting.append((path, size))
        self._waiting_bytes += size

    def _wait_for_room(self) -> None:
        while self._limit is not None and self._waiting_bytes > self._limit:
            oldest, size = self._waiting[0]
            if oldest.exists():
                time.sleep(_POLL_SECONDS)
            else:
                self._waiting.popleft()
                self._waiting_bytes -= size
