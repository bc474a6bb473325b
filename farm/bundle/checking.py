"""Holds a result against the plan that was packed, before any of it is stored."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, Field, StrictBool, StrictInt, StrictStr, ValidationError

from farm.bundle.reading import ResultFile
from farm.logits import DTYPES
from farm.plan import Cell, Plan
from farm_workers.blocks import rows_per_block
from farm_workers.interface import AUDIT_PATHS, truncated_length
from farm_workers.spool import Message

_Size = Annotated[StrictInt, Field(gt=0)]


class _Start(BaseModel):
    kind: Literal["start"]
    bundle: Annotated[StrictStr, Field(pattern="^[0-9a-f]{64}$")]
    node: StrictStr
    scored_at: AwareDatetime


class _Loading(BaseModel):
    software: dict[StrictStr, StrictStr]
    hardware: StrictStr


class _Block(BaseModel):
    slot: StrictInt
    dtype: StrictStr
    shape: tuple[_Size, _Size]
    last: StrictBool


class _Scored(BaseModel):
    precision: StrictStr
    settings: dict[StrictStr, StrictStr]


class _Ended(BaseModel):
    keys: list[StrictInt]
    reason: StrictStr
    log: StrictStr | None = None


@dataclass(frozen=True)
class Origin:
    bundle: str
    node: str
    scored_at: datetime


class _Misfit(Exception):
    pass


def origin_of(result: ResultFile) -> Origin:
    first = next(result.messages(), Message("", {}))
    try:
        start = _Start.model_validate(first.fields | {"kind": first.kind})
    except ValidationError:
        raise result.damaged("it does not say which bundle it came from") from None
    return Origin(start.bundle, start.node, start.scored_at)


def targets_in(result: ResultFile, plan: Plan) -> list[str]:
    """The targets that the result covers. Each of their runs is whole in it, or has ended with a cause."""
    seen: dict[str, _Target] = {}
    messages = result.messages()
    next(messages)
    try:
        for message in messages:
            if message.kind == "target":
                name = message.fields.get("name")
                _require(name in [t.name for t in plan.targets if t.name not in seen], "an unknown target")
                seen[str(name)] = _Target(plan, str(name))
            else:
                _require(seen, "a message with no target")
                next(reversed(seen.values())).take(message)
        _require(seen and not any(target.open for target in seen.values()), "a run that never ends")
    except _Misfit as misfit:
        raise result.damaged(f"it holds {misfit}") from None
    except ValidationError:
        raise result.damaged("it holds a malformed message") from None
    return list(seen)


class _Target:
    def __init__(self, plan: Plan, name: str) -> None:
        self._plan = plan
        self.open = dict(keyed_cells(plan, name))
        self._loaded = False
        #: The run in hand: its rows and their form so far, by slot.
        self._key: int | None = None
        self._rows: Counter[int] = Counter()
        self._forms: dict[int, tuple[str, int]] = {}

    def take(self, message: Message) -> None:
        fields = message.fields
        if message.kind in ("loading", "skipped", "error", "done"):
            _require("key" not in fields, "a malformed message")
        if message.kind == "loading":
            _Loading.model_validate(fields)
            self._loaded = True
        elif message.kind in ("skipped", "error"):
            for key in _Ended.model_validate(fields).keys:
                _require(self.open.pop(key, None), "a run that is not in the bundle")
        elif message.kind == "begin":
            key = fields.get("key", 0)
            _require(self._loaded and self._key not in self.open, "a run out of turn")
            _require(isinstance(key, int) and key in self.open, "a run that is not in the bundle")
            self._key, self._rows, self._forms = key, Counter(), {}
        elif message.kind != "done":
            _require(self._key in self.open and fields.get("key") == self._key, "a message out of turn")
            self._take_part(message, fields["key"])

    def _take_part(self, message: Message, key: int) -> None:
        cell = self.open[key]
        prompts = self._plan.model(cell.model).prompts
        lengths = {slot: len(prompts[slot].ids) for slot in cell.slots}
        if cell.path == "truncated":
            lengths = {slot: truncated_length(length) for slot, length in lengths.items()}
        if message.kind == "scored":
            _Scored.model_validate(message.fields)
            _require(cell.path in AUDIT_PATHS or self._rows == Counter(lengths), "a run with rows missing")
            del self.open[key]
        else:
            _require(message.kind == "block" and cell.path not in AUDIT_PATHS, "a message of the wrong kind")
            self._take_block(_Block.model_validate(message.fields), len(message.payload), lengths)

    def _take_block(self, block: _Block, size: int, lengths: dict[int, int]) -> None:
        rows, vocabulary = block.shape
        left = lengths.get(block.slot, 0) - self._rows[block.slot]
        form = (block.dtype, vocabulary)
        _require(
            block.dtype in DTYPES
            and self._forms.setdefault(block.slot, form) == form
            and size == rows * vocabulary * DTYPES[block.dtype].itemsize
            and rows == min(left, rows_per_block(vocabulary))
            and block.last == (rows == left),
            "logits that do not fit their prompt",
        )
        self._rows[block.slot] += rows


def _require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise _Misfit(otherwise)


def keyed_cells(plan: Plan, target: str) -> Iterator[tuple[int, Cell]]:
    """A target's cells that are to be scored, by the keys that a bundle's messages carry."""
    return ((key, cell) for key, cell in enumerate(plan.cells, 1) if cell.target == target and not cell.skip)
