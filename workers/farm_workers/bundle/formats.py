"""A bundle's two files: the manifest that lists its work, and the result that it writes.

Only a bundle's own copy of this code reads its manifest, so that can change freely. A result must stay
readable for ever. Its first line names the format. Each message is a line of JSON, then as many raw bytes as
its `bytes` says. The last line is the SHA-256 of all that comes before it.
"""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import BinaryIO

from farm_workers.protocol import Failed, Message, Request, parse_request

MANIFEST = "manifest.json"

MAGIC = b"logit-farm result "
FORMAT = 1
#: The checksum in hexadecimal, and a newline.
SEAL_BYTES = 65


@dataclass(frozen=True)
class Weights:
    """A model that is too large to travel in the bundle."""

    weights_hash: str
    #: A hub id if there is a revision, and otherwise the folder that the job named.
    location: str
    revision: str | None


@dataclass(frozen=True)
class PackedTarget:
    name: str
    #: Its models' paths start at the bundle's root, or are empty for weights that did not travel.
    request: Request
    #: The orders that were already known to fail when the bundle was packed.
    failed: list[Failed]
    python: str | None
    #: Versions by package, for those that the target pins with `==`.
    pins: dict[str, str]
    #: The rest of its `packages`, which cannot be checked.
    unpinned: list[str]
    #: False if the farm chose the number of threads, which is then limited to this machine's cores.
    fixed_threads: bool
    optional: bool


@dataclass(frozen=True)
class Manifest:
    job: str
    #: Random, so that only the database that packed a bundle knows its hash.
    nonce: str
    weights: dict[str, Weights]
    targets: list[PackedTarget]


def dump_manifest(manifest: Manifest) -> bytes:
    data = asdict(manifest)
    for target in data["targets"]:
        target["failed"] = [(one["keys"], one["failure"], one["reason"]) for one in target["failed"]]
    return json.dumps(data).encode()


def parse_manifest(text: bytes) -> Manifest:
    data = json.loads(text)
    for target in data["targets"]:
        target["request"] = parse_request(target["request"])
        target["failed"] = [
            Failed(tuple(keys), failure, reason) for keys, failure, reason in target["failed"]
        ]
    weights = {name: Weights(**entry) for name, entry in data["weights"].items()}
    return Manifest(data["job"], data["nonce"], weights, [PackedTarget(**one) for one in data["targets"]])


@dataclass(frozen=True)
class ResultStart(Message):
    """A result's first message."""

    kind = "start"
    #: The SHA-256 of the manifest.
    bundle: str
    node: str
    #: In ISO 8601, with its time zone.
    scored_at: str


@dataclass(frozen=True)
class TargetStart(Message):
    """The supervisor's messages for this target follow."""

    kind = "target"
    name: str


class ResultWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._digest = hashlib.sha256()
        self._write(MAGIC + b"%d\n" % FORMAT)

    def add(self, message: Message) -> None:
        self._write(json.dumps(message.header() | {"bytes": len(message.payload)}).encode() + b"\n")
        self._write(message.payload)

    def seal(self) -> None:
        self._file.write(self._digest.hexdigest().encode() + b"\n")

    def _write(self, data: bytes) -> None:
        self._digest.update(data)
        self._file.write(data)
