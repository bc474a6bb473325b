"""A bundle's result: its engines' spools, end to end in one file.

A line names the format. Each message is a line of JSON, then as many raw bytes as its `bytes` says. The
last line is the SHA-256 of all that comes before it.
"""

from __future__ import annotations

import hashlib
import json
from typing import BinaryIO

from farm_workers.spool import Message

MAGIC = b"logit-farm result "
FORMAT = 1
#: The checksum in hexadecimal, and a newline.
SEAL_BYTES = 65


class ResultWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._digest = hashlib.sha256()
        self._write(MAGIC + b"%d\n" % FORMAT)

    def add(self, message: Message) -> None:
        header = {"kind": message.kind, **message.fields, "bytes": len(message.payload)}
        self._write(json.dumps(header).encode() + b"\n")
        self._write(message.payload)

    def seal(self) -> None:
        self._file.write(self._digest.hexdigest().encode() + b"\n")

    def _write(self, data: bytes) -> None:
        self._digest.update(data)
        self._file.write(data)
