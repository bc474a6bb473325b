"""What an engine process is asked to do, and the messages that it answers with.

The request is JSON on its standard input. It answers through a spool: a folder with one numbered file for
each message. A message is a line of JSON followed by raw bytes. Readers ignore fields that they do not know,
so a message can gain a field that has a default.
"""

from __future__ import annotations

import json
import mmap
import os
import shutil
import signal
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar, cast

from farm_workers.interface import Model, Prompt, Target

#: Waking more often takes time from an engine that has every core.
POLL_SECONDS = 0.03
#: The exit status of an engine process whose disk is too full for it to send a message.
DISK_FULL_STATUS = 74
#: No engine sends these to itself. SIGKILL is an operator's, or the kernel's when memory runs out.
OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)
#: A mapping spares a copy but keeps a file descriptor open, so smaller blocks are read.
_WORTH_MAPPING = 1 << 20


@dataclass(frozen=True)
class Order:
    """The unit of work: one path over some prompts of one model. It gives a run, a reference or a twin."""

    #: Unique within a request. Every message about the order carries it.
    key: int
    model: str
    path: str
    #: The prompts to score, by their place among the model's.
    slots: tuple[int, ...]
    #: Overrides the target's, for a twin.
    dtype: str | None = None
    #: For the farm only: the pinned reference that the logits are measured against, or become part of.
    pin_id: int = 0
    #: For the farm only: the role that the logits are pinned under, such as "reference". None for a run.
    role: str | None = None
    #: For the twin of dequantised weights.
    rounds_activations: bool = False
    #: For the twin of a quantised KV cache: the types of its keys and of its values.
    rounds_cache: tuple[str, ...] = ()
    #: For the farm only: logits of a coarser precision than this are refused.
    coarsest: str | None = None
    #: For flips: each token's slot and position, and the widest gap at which to try another expert.
    ties: tuple[tuple[int, int, float], ...] = ()
    #: For a twin: the arithmetic to imitate.
    arithmetic: str | None = None
    #: As JSON: the load of a traffic run, or the traffic that is to be read or shrunk.
    given: str = ""
    #: For the farm only: the record of the traffic that is read.
    record_id: int = 0


@dataclass(frozen=True)
class Request:
    """One target's orders, with everything that carrying them out takes."""

    target: Target
    orders: tuple[Order, ...]
    #: Both by the model's name.
    models: Mapping[str, Model]
    prompts: Mapping[str, tuple[Prompt, ...]]
    samplers: tuple[dict[str, float], ...] = ()
    #: The rest is for the supervisor. Each is the job's key of the same name.
    env: Mapping[str, str] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    harmless: tuple[str, ...] = ()
    timeout: float = 3600.0
    memory: int | None = None

    def model_for(self, order: Order) -> Model:
        return replace(
            self.models[order.model],
            for_reference=order.role is not None,
            rounds_activations=order.rounds_activations,
            rounds_cache=order.rounds_cache,
            arithmetic=order.arithmetic,
        )

    def settings(self) -> dict[str, Any]:
        """The target's fields that can hold any text at all."""
        target = self.target
        groups = {"options": target.options, "generate_options": target.generate_options, "env": self.env}
        return groups | ({"serve": target.serve} if target.serve else {})


def parse_request(data: Mapping[str, Any]) -> Request:
    """Undoes `asdict` and the trip through JSON."""
    parts = {
        "target": Target(**data["target"]),
        "orders": tuple(Order(**with_tuples(order)) for order in data["orders"]),
        "models": {name: Model(**with_tuples(model)) for name, model in data["models"].items()},
        "prompts": {
            name: tuple(Prompt(**with_tuples(prompt)) for prompt in prompts)
            for name, prompts in data["prompts"].items()
        },
    }
    return Request(**with_tuples({**data, **parts}))


class Failure(str, Enum):
    """Why an order was not scored. The values are stored in the database and in bundles' results."""

    #: The engine cannot do this model or path. This is the only kind that makes a run `skipped`.
    UNSUPPORTED = "unsupported"
    #: The target's settings, the model's files or what the engine returned are wrong.
    REFUSED = "refused"
    #: The engine raised an exception, and would raise it again.
    EXCEPTION = "exception"
    #: Its process could not start, or ended before it was done.
    CRASH = "crash"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    #: A lost node, a kill from outside, a full disk or a failed download: another try may succeed.
    INFRASTRUCTURE = "infrastructure"
    NO_REFERENCE = "no reference"


@dataclass(frozen=True)
class Message:
    #: The message's name on the wire.
    kind: ClassVar[str]
    payload: bytes = field(default=b"", kw_only=True, repr=False)

    def header(self) -> dict[str, Any]:
        return {"kind": self.kind} | {f.name: getattr(self, f.name) for f in fields(self) if not f.kw_only}


@dataclass(frozen=True)
class Loading(Message):
    """The engine has started, and is loading the model of these orders."""

    kind = "loading"
    keys: tuple[int, ...]
    software: dict[str, str]
    hardware: str


@dataclass(frozen=True)
class Begin(Message):
    kind = "begin"
    key: int


@dataclass(frozen=True)
class Worked(Message):
    """Progress on an order that sends no logits."""

    kind = "worked"
    key: int
    positions: int


@dataclass(frozen=True)
class Block(Message):
    """Consecutive rows of one prompt's logits, from position `start`. The payload holds their bits."""

    kind = "block"
    key: int
    slot: int
    start: int
    dtype: str
    shape: tuple[int, int]
    #: Whether the prompt has no more rows.
    last: bool
    #: As `Scorer.listed_tokens`.
    top_k: int | None = None
    #: If the rows are not those of the prompt, the tokens that a server drew from them, after the prompt.
    generated: tuple[int, ...] = ()
    #: If the rows are one call's and not the run's own: that call, and the position from which it gave rows.
    call: str = ""
    first: int = 0


@dataclass(frozen=True)
class Scored(Message):
    """An order is complete. For an audit, the payload holds what it found, as JSON."""

    kind = "scored"
    key: int
    precision: str
    settings: dict[str, str]
    #: The size on disk of the weights that the engine read.
    weights_bytes: int | None = None
    #: On a path of several calls, as `Calls.sources` and `Calls.refusals`.
    calls: dict[str, list[str | None]] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Failed(Message):
    kind = "error"
    keys: tuple[int, ...]
    failure: Failure
    reason: str
    #: The end of the engine's log, which the supervisor adds.
    log: str | None = None
    #: The process is of no further use, so the remaining orders need a new one.
    fatal: bool = False

    def __post_init__(self) -> None:
        # JSON delivers it as text.
        object.__setattr__(self, "failure", Failure(self.failure))


class Died(Exception):
    """An engine's process, or its server's, did not start, or ended or must be ended before it was done."""

    def __init__(self, failure: Failure, reason: str) -> None:
        # Which orders it costs is for whoever catches it to say.
        self.message = Failed((), failure, reason, fatal=True)

    @classmethod
    def of(cls, who: str, status: int) -> Died:
        """For a process that ended with this status, which is negative for a signal."""
        if status >= 0:
            return cls(Failure.CRASH, f"{who} exited with status {status} before it was done")
        name = signal.Signals(-status).name
        if -status not in OUTSIDE_SIGNALS:
            return cls(Failure.CRASH, f"{who} crashed ({name})")
        why = ", perhaps because the node ran out of memory" if -status == signal.SIGKILL else ""
        return cls(Failure.INFRASTRUCTURE, f"{who} was killed ({name}){why}")


@dataclass(frozen=True)
class Restarted(Message):
    """The supervisor is trying again after a fault of the infrastructure. The order in hand begins anew."""

    kind = "restarted"
    reason: str


MESSAGES: dict[str, type[Message]] = {
    message.kind: message for message in (Loading, Begin, Worked, Block, Scored, Failed, Restarted)
}


def parse_message(header: Mapping[str, Any], payload: bytes = b"") -> Message:
    """For messages that this package wrote. `farm.bundle` validates those that come from elsewhere."""
    known = MESSAGES[header["kind"]]
    names = {f.name for f in fields(known)} & header.keys()
    return known(**with_tuples({name: header[name] for name in names}), payload=payload)


def with_tuples(data: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in data.items()}


def message_path(spool: Path, number: int) -> Path:
    return spool / f"{number:08d}.msg"


def read_message(path: Path) -> Message:
    with path.open("rb", buffering=0) as file:
        # Read apart from the header, so that the payload is aligned and is not copied again.
        with open(file.fileno(), "rb", closefd=False) as lines:
            header = lines.readline()
        found = json.loads(header)
        if found["kind"] == Block.kind and os.fstat(file.fileno()).st_size >= _WORTH_MAPPING:
            mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            # Logits are only ever read as a buffer, for which a view serves as well as bytes.
            return parse_message(found, cast(bytes, mapped[len(header) :]))
        file.seek(len(header))
        return parse_message(found, file.readall())


class SpoolWriter:
    """Writes messages, and waits while more than `limit` bytes have not been taken away.

    With a `reserve`, it goes on past the limit for as long as the disk has more bytes free than that.
    """

    def __init__(self, folder: Path, limit: int, reserve: int | None = None) -> None:
        self._reserve = reserve
        self._folder = folder
        self._limit = limit
        self._count = 0
        self._waiting: deque[tuple[Path, int]] = deque()
        self._waiting_bytes = 0

    def send(self, message: Message, payload: bytes | memoryview = b"") -> None:
        """The payload is given apart, so that an array's memory is written without a copy."""
        self._wait_for_room()
        path = message_path(self._folder, self._count)
        # The message appears under its name only when it is whole.
        partial = path.with_suffix(".part")
        with partial.open("wb") as file:
            header = json.dumps(message.header()).encode()
            # Spaces align the payload, for a reader that maps the file.
            file.write(header.ljust(len(header) | 63) + b"\n")
            size = file.write(payload)
        partial.rename(path)
        self._count += 1
        self._waiting.append((path, size))
        self._waiting_bytes += size

    def _wait_for_room(self) -> None:
        while self._waiting_bytes > self._limit:
            oldest, size = self._waiting[0]
            if not oldest.exists():
                self._waiting.popleft()
                self._waiting_bytes -= size
            elif self._reserve is not None and shutil.disk_usage(self._folder).free > self._reserve:
                return
            else:
                time.sleep(POLL_SECONDS)
