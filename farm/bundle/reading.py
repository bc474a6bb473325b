"""Reads a bundle's result, which is data from outside."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from farm.errors import BadInput
from farm_workers.bundle.result import FORMAT, MAGIC, SEAL_BYTES
from farm_workers.spool import Message

_LONGEST_HEADER = 64 << 20
#: A block has at most 2**20 logits of 8 bytes, or else a single row.
_LARGEST_PAYLOAD = 256 << 20
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class ResultFile:
    """A result whose checksum is right. It is held open, so that replacing the file changes nothing."""

    path: Path
    file: BinaryIO
    checksum: str
    #: Where its messages lie.
    start: int
    end: int

    def messages(self) -> Iterator[Message]:
        self.file.seek(self.start)
        while self.file.tell() < self.end:
            try:
                fields = json.loads(self.file.readline(_LONGEST_HEADER))
                kind, size = fields.pop("kind"), fields.pop("bytes")
                room = min(_LARGEST_PAYLOAD, self.end - self.file.tell())
                sound = isinstance(kind, str) and isinstance(size, int) and 0 <= size <= room
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                sound = False
            if not sound:
                raise self.damaged("a message cannot be read")
            yield Message(kind, fields, self.file.read(size))

    def damaged(self, problem: str) -> BadInput:
        return _damaged(self.path, problem)


def open_result(path: Path) -> ResultFile:
    try:
        file = path.open("rb")
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    try:
        return _verified(path, file)
    except BaseException:
        file.close()
        raise


def _verified(path: Path, file: BinaryIO) -> ResultFile:
    first = file.readline(len(MAGIC) + 10)
    if first.startswith(b"PK"):
        raise BadInput(f"{path} looks like a bundle, not its result. Run `python {path} --out RESULT` first")
    if not first.startswith(MAGIC):
        raise BadInput(f"{path} is not a bundle's result. Name the file that `python BUNDLE --out` wrote")
    end = file.seek(0, os.SEEK_END) - SEAL_BYTES
    file.seek(0)
    digest = hashlib.sha256()
    while file.tell() < end and (chunk := file.read(min(_CHUNK_BYTES, end - file.tell()))):
        digest.update(chunk)
    if file.read() != digest.hexdigest().encode() + b"\n":
        raise _damaged(path, "it is cut short, or does not match its checksum")
    if first != MAGIC + b"%d\n" % FORMAT:
        raise BadInput(f"{path} is in a format that this logit-farm does not know. Update logit-farm")
    return ResultFile(path, file, digest.hexdigest(), len(first), end)


def _damaged(path: Path, problem: str) -> BadInput:
    return BadInput(f"{path} is damaged: {problem}. Copy it again, or run the bundle again")
