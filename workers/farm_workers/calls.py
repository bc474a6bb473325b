"""Paths that call an engine in several ways. Each call's rows are stored, and judged by themselves."""

from __future__ import annotations

import hashlib
import math
import traceback
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farm_workers.interface import KeptRows, Prompt, Refused, Rows, Unsupported
from farm_workers.secrets import shortened

#: Gives all of a prompt's rows, or its last ones from `ending_start` at the latest. None if it does not suit.
Call = Callable[[Sequence[int]], NDArray[Any] | None]

#: Rows in a prompt's ending. Calls that generate take a step for each, so they are few.
_ENDING = 4
_FATAL = ("out of memory", "allocate memory", "cuda error")
_UNSUITED = "no prompt has the length that this needs"


def ending_start(length: int) -> int:
    return length - min(_ENDING, length // 3)


def offered(call: Call, condition: object) -> Call:
    """A call that is not offered is still reported, so that the farm notices when a release loses one."""

    def lacking(ids: Sequence[int]) -> None:
        raise Unsupported("this model does not offer it in this release")

    return call if condition else lacking


class CallRows(NamedTuple):
    """What one call gave for one prompt: a row for each of the prompt's `positions` from `first` on."""

    call: str
    prompt: int
    first: int
    values: NDArray[Any]


class Calls(Iterator[Rows]):
    """Makes every call on every prompt.

    It yields the rows that stand for the run as a whole, which are those that lie furthest from a plain call.
    """

    def __init__(
        self,
        prompts: Sequence[Prompt],
        plain: Callable[[Sequence[int]], NDArray[Any]],
        calls: Mapping[str, Call],
    ) -> None:
        #: It is given each call's rows, unless an earlier call gave the same ones.
        self.listener: Callable[[CallRows], None] = lambda rows: None
        #: By call, for each prompt: the first call that gave the same rows, or None if it gave none.
        self.sources: dict[str, list[str | None]] = {name: [None] * len(prompts) for name in calls}
        self._errors: dict[str, Exception] = {}
        self._rows = self._make(prompts, plain, calls)

    def __next__(self) -> Rows:
        return next(self._rows)

    @property
    def refusals(self) -> dict[str, str]:
        """For each call that raised on some prompt or suited none, the cause."""
        idle = {name: _UNSUITED for name, sources in self.sources.items() if not any(sources)}
        return idle | {name: brief(error) for name, error in self._errors.items()}

    def _make(
        self,
        prompts: Sequence[Prompt],
        plain: Callable[[Sequence[int]], NDArray[Any]],
        calls: Mapping[str, Call],
    ) -> Iterator[Rows]:
        for place, prompt in enumerate(prompts):
            furthest = _Furthest(prompt, plain(prompt.ids))
            seen: dict[tuple[int, bytes], str] = {}
            for name, call in calls.items():
                if (rows := self._try(name, call, prompt)) is None:
                    continue
                first, kept = furthest.offer(name, rows)
                if len(kept):
                    source = seen.setdefault((first, hashlib.sha256(kept.data).digest()), name)
                    self.sources[name][place] = source
                    if source == name:
                        self.listener(CallRows(name, place, first, kept))
            yield from (KeptRows(place, rows) for rows in furthest.kept if len(rows))
        if prompts and not any(map(any, self.sources.values())):
            # A real exception says more than a call that is not offered.
            errors = sorted(self._errors.values(), key=lambda error: isinstance(error, Unsupported))
            raise errors[0] if errors else Unsupported(_UNSUITED)

    def _try(self, name: str, call: Call, prompt: Prompt) -> NDArray[Any] | None:
        """One call's exception must not hide another call that is silently wrong."""
        try:
            return call(prompt.ids)
        except Exception as error:
            if is_fatal(error):
                raise
            self._errors.setdefault(name, error)
            traceback.clear_frames(error.__traceback__)
            return None


class _Furthest:
    """A prompt's ending is chosen apart from the rest, since calls that generate give only that."""

    def __init__(self, prompt: Prompt, plain: NDArray[Any]) -> None:
        self._length = len(prompt.ids)
        self._starts = (0, ending_start(self._length))
        self._positions = np.array(prompt.positions)
        self._parts = np.split(self._positions, [bisect_left(prompt.positions, self._starts[1])])
        self._plain = [plain[part] for part in self._parts]
        self._distances = [-1.0, -1.0]
        self.kept = list(self._plain)

    def offer(self, name: str, rows: NDArray[Any]) -> tuple[int, NDArray[Any]]:
        """Returns the position at which the rows begin, and those of them that the prompt keeps."""
        first = self._length - len(rows)
        if not 0 <= first <= self._starts[1] or rows.shape[1:] != self._plain[0].shape[1:]:
            raise Refused(f"with {name}, {self._length} tokens gave logits of shape {rows.shape}")
        for index, (start, part) in enumerate(zip(self._starts, self._parts, strict=True)):
            if start < first or not len(part):
                continue
            own = rows[part - first]
            if (distance := _distance(own, self._plain[index])) > self._distances[index]:
                self._distances[index], self.kept[index] = distance, own
        return first, np.ascontiguousarray(rows[self._positions[self._positions >= first] - first])


def _distance(rows: NDArray[Any], plain: NDArray[Any]) -> float:
    if np.array_equal(rows, plain):
        return 0.0
    total = 0.0
    for ours, theirs in zip(map(_floats, rows), map(_floats, plain), strict=True):
        differing = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
        total += math.sqrt(np.square(ours[differing] - theirs[differing]).sum() / len(ours))
    return total / len(rows) if math.isfinite(total) else math.inf


def _floats(row: NDArray[Any]) -> NDArray[np.float64]:
    widened = (row.astype(np.uint32) << 16).view(np.float32) if row.dtype == np.uint16 else row
    return widened.astype(np.float64)


def is_fatal(error: Exception) -> bool:
    words = str(error).lower()
    return isinstance(error, Refused | MemoryError | OSError) or any(sign in words for sign in _FATAL)


def brief(error: Exception) -> str:
    line = shortened(next(iter(str(error).strip().splitlines()), ""), 100)
    return line if isinstance(error, Unsupported) else f"{type(error).__name__}: {line}"
