"""Paths that call an engine in several ways, though a run holds only one row for each position.

Every call is made, and the rows that are kept are those of the call that lies furthest from the plain one.
They are one real call's bits, so a fault in any call is judged at its full size.
"""

from __future__ import annotations

import math
import traceback
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_workers.interface import FURTHEST_CALLS, KeptRows, Prompt, Refused, Rows, Unsupported

#: Gives all of a prompt's rows, or its last ones from `ending_start` at the latest. None if it does not suit.
Call = Callable[[Sequence[int]], NDArray[Any] | None]

#: Rows in a prompt's ending. Calls that generate take a step for each, so they are few.
_ENDING = 4
#: Calls are named as the furthest down to this share of the greatest distance.
_NAMED_SHARE = 0.25
_FATAL = ("out of memory", "allocate memory", "cuda error")


def ending_start(length: int) -> int:
    return length - min(_ENDING, length // 3)


def furthest(
    prompts: Sequence[Prompt],
    plain: Callable[[Sequence[int]], NDArray[Any]],
    calls: Mapping[str, Call],
    settings: MutableMapping[str, str],
) -> Iterator[Rows]:
    """Also writes into `settings` which calls were made, which the engine refused, and which were kept."""
    distances: dict[str, float] = {}
    refusals: dict[str, Exception] = {}
    for place, prompt in enumerate(prompts):
        choice = _Choice(prompt, plain(prompt.ids))
        for name, call in calls.items():
            try:
                rows = call(prompt.ids)
            except Exception as error:
                # A call that raises misleads nobody, and must not hide another that is silently wrong.
                if is_fatal(error):
                    raise
                refusals.setdefault(name, error)
                traceback.clear_frames(error.__traceback__)
                continue
            if rows is not None:
                distances[name] = max(distances.get(name, 0.0), choice.offer(name, rows))
        yield from (KeptRows(place, rows) for rows in choice.kept if len(rows))
    if prompts and not distances:
        raise next(iter(refusals.values()), Unsupported("no prompt has the length that this path needs"))
    settings["calls"] = "; ".join(name for name in calls if name in distances)
    if refusals:
        settings["calls_refused"] = "; ".join(f"{name} ({brief(why)})" for name, why in refusals.items())
    if greatest := max(distances.values(), default=0.0):
        named = (name for name in calls if distances.get(name, 0.0) >= _NAMED_SHARE * greatest)
        settings[FURTHEST_CALLS] = "; ".join(named)


class _Choice:
    """A prompt's ending is chosen apart from the rest, so that a fault in generating hides no other."""

    def __init__(self, prompt: Prompt, plain: NDArray[Any]) -> None:
        self._length = len(prompt.ids)
        self._starts = (0, ending_start(self._length))
        positions = np.array(prompt.positions)
        self._parts = np.split(positions, [bisect_left(prompt.positions, self._starts[1])])
        self._plain = [plain[part] for part in self._parts]
        self._distances = [-1.0, -1.0]
        self.kept = list(self._plain)

    def offer(self, name: str, rows: NDArray[Any]) -> float:
        first, greatest = self._length - len(rows), 0.0
        if not 0 <= first <= self._starts[1] or rows.shape[1:] != self._plain[0].shape[1:]:
            raise Refused(f"with {name}, {self._length} tokens gave logits of shape {rows.shape}")
        for index, (start, part) in enumerate(zip(self._starts, self._parts, strict=True)):
            if start < first or not len(part):
                continue
            own = rows[part - first]
            distance = _distance(own, self._plain[index])
            greatest = max(greatest, distance)
            if distance > self._distances[index]:
                self._distances[index], self.kept[index] = distance, own
        return greatest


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
    line = next(iter(str(error).strip().splitlines()), "")[:100]
    return line if isinstance(error, Unsupported) else f"{type(error).__name__}: {line}"
