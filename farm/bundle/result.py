"""Reads a bundle's result, which is data from outside, and checks it against the plan that was packed."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import AwareDatetime, TypeAdapter, ValidationError

from farm.errors import BadInput
from farm.plan import Cell, Plan
from farm_workers.blocks import DTYPES, rows_per_block
from farm_workers.bundle.formats import FORMAT, MAGIC, SEAL_BYTES, ResultStart, TargetStart
from farm_workers.interface import AUDIT_PATHS
from farm_workers.paths import PATH_TABLE
from farm_workers.protocol import MESSAGES, Begin, Block, Failed, Failure, Loading, Message, Restarted, Scored

_LONGEST_HEADER = 64 << 20
#: A block has at most 2**20 logits of 8 bytes, or else a single row.
_LARGEST_PAYLOAD = 256 << 20
_CHUNK_BYTES = 1 << 20

_MESSAGES = MESSAGES | {ResultStart.kind: ResultStart, TargetStart.kind: TargetStart}
_VALIDATORS: dict[str, TypeAdapter[Message]] = {kind: TypeAdapter(one) for kind, one in _MESSAGES.items()}


@dataclass(frozen=True)
class Provenance:
    """Which bundle wrote a result, where and when."""

    bundle: str
    node: str
    scored_at: datetime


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
                header = _with_failure(json.loads(self.file.readline(_LONGEST_HEADER)))
                message, size = _VALIDATORS[header["kind"]].validate_python(header), header["bytes"]
                room = min(_LARGEST_PAYLOAD, self.end - self.file.tell())
                sound = isinstance(size, int) and 0 <= size <= room
            except (ValueError, LookupError, TypeError, RecursionError):
                sound = False
            if not sound:
                raise _damaged(self.path, "a message cannot be read")
            yield replace(message, payload=self.file.read(size))

    def provenance(self) -> Provenance:
        first = next(self.messages(), None)
        if not (isinstance(first, ResultStart) and re.fullmatch("[0-9a-f]{64}", first.bundle)):
            raise _damaged(self.path, "it does not say which bundle it came from")
        try:
            return Provenance(
                first.bundle, first.node, TypeAdapter(AwareDatetime).validate_python(first.scored_at)
            )
        except ValidationError:
            raise _damaged(self.path, "it does not say when it was scored") from None

    def targets(self, plan: Plan) -> list[str]:
        """The targets that it covers. Each of their runs is whole in it, or has ended with a cause."""
        seen: dict[str, _TargetCheck] = {}
        messages = self.messages()
        next(messages)
        try:
            for message in messages:
                if isinstance(message, TargetStart):
                    unseen = [target.name for target in plan.targets if target.name not in seen]
                    _require(message.name in unseen, "an unknown target")
                    seen[message.name] = _TargetCheck(plan, message.name)
                else:
                    _require(seen, "a message with no target")
                    next(reversed(seen.values())).take(message)
            _require(seen and not any(target.open for target in seen.values()), "a run that never ends")
        except _Misfit as misfit:
            raise _damaged(self.path, f"it holds {misfit}") from None
        return list(seen)


def keyed_cells(plan: Plan, target: str) -> Iterator[tuple[int, Cell]]:
    """A target's cells that are to be scored, by the keys that a bundle's messages carry."""
    return ((key, cell) for key, cell in enumerate(plan.cells, 1) if cell.target == target and not cell.skip)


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


def _with_failure(header: dict[str, Any]) -> dict[str, Any]:
    """The first release gave failures no type. It set `fatal` only for an exception or a dead process."""
    if header["kind"] == "skipped":
        return header | {"kind": Failed.kind, "failure": Failure.UNSUPPORTED}
    if header["kind"] == Failed.kind:
        by_fatal = {None: Failure.REFUSED, False: Failure.EXCEPTION, True: Failure.CRASH}
        return {"failure": by_fatal[header.get("fatal")]} | header
    return header


class _Misfit(Exception):
    pass


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise _Misfit(otherwise)


class _TargetCheck:
    """Follows one target's messages, and raises `_Misfit` at the first that its plan does not allow."""

    def __init__(self, plan: Plan, name: str) -> None:
        self._plan = plan
        self.open = dict(keyed_cells(plan, name))
        self._loaded = False
        #: The run in hand; and by call and slot, the rows that it still lacks, and their form.
        self._key: int | None = None
        self._lacking: Counter[tuple[str, int]] = Counter()
        self._forms: dict[tuple[str, int], tuple[str, int, int]] = {}

    def take(self, message: Message) -> None:
        match message:
            case Loading():
                self._loaded = True
            case Restarted():
                self._key = None
            case Failed():
                for key in message.keys:
                    _require(self.open.pop(key, None), "a run that is not in the bundle")
            case Begin():
                _require(self._loaded and self._key not in self.open, "a run out of turn")
                _require(message.key in self.open, "a run that is not in the bundle")
                self._key, self._lacking, self._forms = message.key, self._rows_of(self.open[message.key]), {}
            case Block() if message.key == self._key in self.open:
                self._take_block(message)
            case Scored() if message.key == self._key in self.open:
                _require(not self._lacking.total(), "a run with rows missing")
                self._check_calls(message, self.open.pop(message.key))
            case _:
                raise _Misfit("a message out of turn")

    def _rows_of(self, cell: Cell) -> Counter[tuple[str, int]]:
        prompts = self._plan.model(cell.model).prompts
        scored = () if cell.path in AUDIT_PATHS else cell.slots
        return Counter({("", slot): len(prompts[slot].positions(cell.path)) for slot in scored})

    def _take_block(self, block: Block) -> None:
        cell, place = self.open[block.key], (block.call, block.slot)
        if (
            block.call in PATH_TABLE[cell.path].calls
            and block.slot in cell.slots
            and place not in self._forms
        ):
            positions = self._plan.model(cell.model).prompts[block.slot].positions(cell.path)
            self._lacking[place] = sum(position >= block.first for position in positions)
        rows, vocabulary = block.shape
        left, form = self._lacking[place], (block.dtype, vocabulary, block.first)
        _require(
            min(block.shape) > 0
            and block.dtype in DTYPES
            and (block.top_k, block.generated) == (None, ())
            and (block.call or not block.first)
            and self._forms.setdefault(place, form) == form
            and len(block.payload) == rows * vocabulary * DTYPES[block.dtype].itemsize
            and rows == min(left, rows_per_block(vocabulary))
            and block.last == (rows == left),
            "logits that do not fit their prompt",
        )
        self._lacking[place] -= rows

    def _check_calls(self, scored: Scored, cell: Cell) -> None:
        for name, sources in scored.calls.items():
            _require(name in PATH_TABLE[cell.path].calls, "an unknown call")
            given = [place for place in zip(sources, cell.slots, strict=False) if place[0]]
            whole = len(sources) == len(cell.slots) and all(place in self._forms for place in given)
            _require(whole and (given or name in scored.refusals), "a call with rows missing")
        _require(not scored.calls or any(map(any, scored.calls.values())), "a run with no call that worked")
