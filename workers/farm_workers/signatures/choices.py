"""Watches a network choose among scores, as a router chooses experts, and makes it choose otherwise.

No architecture is known here. A choice is any `topk`, `max` or `argmax` over a token's scores whose indices
the network goes on to use, or a threshold that it then puts to as many scores.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.overrides import TorchFunctionMode

_RANKS, _THRESHOLDS = (
    ("topk", "max", "argmax"),
    ("gt", "ge", "lt", "le", "__gt__", "__ge__", "__lt__", "__le__"),
)
#: The other ways that a choice can go: which of the last two taken gives way to which of the first two left.
_SWAPS = ((0, 0), (0, 1), (1, 0))
#: Scores at or below this are masks, and not candidates.
_MASKED = -1e30
#: A forced score is this share beyond the others, which a float32 router can still tell.
_NUDGE = 1e-6


@dataclass(frozen=True)
class Choice:
    """One operation's choices, with a row for each list of scores and a column for each other way to go."""

    #: Its place among the choosing operations of a pass.
    number: int
    #: Of the scores, without the axis that is chosen along.
    shape: tuple[int, ...]
    #: The position of the token that each row is for.
    positions: NDArray[np.int64]
    #: How far the scores are from going that way. Infinite where they cannot.
    gaps: NDArray[np.float32]
    loser: NDArray[np.int64]
    winner: NDArray[np.int64]


class Swap(NamedTuple):
    choice: Choice
    row: int
    column: int


class Watch(TorchFunctionMode):  # type: ignore[misc]
    """Notes how close each choice was."""

    def __init__(self) -> None:
        super().__init__()
        #: The positions of the tokens that the network is being given.
        self.span = range(0)
        self.choices: list[Choice] = []
        self._finder = _Finder()
        #: By the id of their outcome, which is held so that the id stays theirs.
        self._unused: dict[int, tuple[Any, Choice]] = {}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._unused:
            for given in _flat((*args, *kwargs.values())):
                if used := self._unused.pop(id(given), None):
                    self.choices.append(used[1])
        result = function(*args, **kwargs)
        if self.span and (found := self._finder.find(function, args, kwargs)):
            outcome = result if torch.is_tensor(result) else result[1]
            if choice := self._noted(found, outcome):
                self._unused[id(outcome)] = outcome, choice
        return result

    def _noted(self, found: _Found, outcome: Any) -> Choice | None:
        *shape, width = found.scores.shape
        axes = [place for place, size in enumerate(shape) if size == len(self.span)]
        if not axes or found.taken >= width:
            return None
        # Tokens come first, as in (tokens, groups), or else last, as in (batch, heads, tokens).
        positions = self.span.start + np.indices(shape)[axes[0] and axes[-1]].ravel()
        # On the CPU, since not every device has float64.
        scores = found.scores.reshape(-1, width).cpu().double()
        if found.threshold is None:
            taken = outcome.movedim(found.axis, -1) if outcome.ndim > len(shape) else outcome
            gaps, loser, winner = _by_rank(scores, taken.reshape(-1, found.taken).cpu())
        else:
            gaps, loser, winner = _by_threshold(scores, found.threshold)
        parts = (part.numpy() for part in (gaps.float(), loser, winner))
        return Choice(found.number, tuple(shape), positions, *parts)


def _by_rank(scores: Any, taken: Any) -> tuple[Any, Any, Any]:
    count, left = taken.shape[1], scores.shape[1] - taken.shape[1]
    last = scores.gather(1, taken).topk(min(2, count), largest=False)
    following = scores.scatter(1, taken, -torch.inf).topk(min(2, left))
    mine, theirs = map(list, zip(*((i, j) for i, j in _SWAPS if i < count and j < left), strict=True))
    gaps = _gaps(scores, last.values[:, mine], following.values[:, theirs])
    return gaps, taken.gather(1, last.indices)[:, mine], following.indices[:, theirs]


def _by_threshold(scores: Any, threshold: float) -> tuple[Any, Any, Any]:
    # An exact zero is a score less itself, which no rounding moves.
    movable = scores.isfinite() & (scores != 0)
    nearest = torch.where(movable, (scores - threshold).abs(), torch.inf).min(1, keepdim=True)
    unit = torch.where(movable, scores, 0).square().mean(1, keepdim=True).sqrt()
    return nearest.values / unit, nearest.indices, nearest.indices


def _gaps(scores: Any, taken: Any, left: Any) -> Any:
    real = scores > _MASKED
    if ((scores >= 0) | ~real).all():
        # Probabilities are rounded by a share of themselves, and by more if their logits are spread widely.
        logs = torch.where(scores > 0, scores.log(), torch.nan)
        spread = (logs - logs.nanmean(1, keepdim=True)).square().nanmean(1, keepdim=True).sqrt()
        gaps = (taken / left).log() / spread.clamp(min=1)
    else:
        gaps = (taken - left) / torch.where(real, scores, torch.nan).square().nanmean(1, keepdim=True).sqrt()
    return torch.where(left > _MASKED, gaps.nan_to_num(0.0, posinf=torch.inf), torch.inf)


class Force(TorchFunctionMode):  # type: ignore[misc]
    """Makes choices go another way. Each member of a batch has swaps of its own."""

    def __init__(self, swaps: Sequence[Sequence[Swap]]) -> None:
        super().__init__()
        self._finder = _Finder()
        self._swaps: dict[int, list[tuple[int, Swap]]] = {}
        for member, each in enumerate(swaps):
            for swap in each:
                self._swaps.setdefault(swap.choice.number, []).append((member, swap))

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if found := self._finder.find(function, args, kwargs):
            for member, swap in self._swaps.get(found.number, ()):
                _cross(found, member, swap)
        return function(*args, **kwargs)


def _cross(found: _Found, member: int, swap: Swap) -> None:
    """Moves scores just past the edge, in place, since a router may read them again for its weights."""
    choice, row, column = swap
    alone = zip(np.unravel_index(row, choice.shape), choice.shape, found.scores.shape, strict=False)
    # The batch lies along whichever axis has grown.
    values = found.scores[tuple(int(at) + member * size * (now != size) for at, size, now in alone)]
    winner, loser = (values[int(each[row, column])] for each in (choice.winner, choice.loser))
    if found.threshold is not None:
        winner.fill_(found.threshold + _NUDGE * (-1 if winner > found.threshold else 1))
        return
    edge = float(values.topk(found.taken).values[-1])
    nudge = _NUDGE * abs(edge) or _NUDGE
    winner.clamp_(min=edge + nudge)
    loser.clamp_(max=edge - nudge)


class _Found(NamedTuple):
    number: int
    #: A view, in which the axis that is chosen along comes last.
    scores: Any
    axis: int
    taken: int
    threshold: float | None = None


class _Finder:
    """Numbers the operations that choose, so that one pass can find those of another."""

    def __init__(self) -> None:
        self._number = 0
        self._shape = None

    def find(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> _Found | None:
        name = getattr(function, "__name__", "")
        if name not in _RANKS + _THRESHOLDS or not args or not args[0].is_floating_point():
            return None
        if name in _THRESHOLDS:
            if args[0].shape != self._shape or len(args) != 2 or not isinstance(args[1], float):
                return None
            self._number += 1
            return _Found(self._number, args[0], -1, 1, args[1])
        given = dict(zip(("k", "dim", "largest") if name == "topk" else ("dim",), args[1:], strict=False))
        given.update(kwargs)
        axis, count = given.get("dim", -1 if name == "topk" else None), int(given.get("k", 1))
        if not isinstance(axis, int) or args[0].ndim < 2 or not count or not given.get("largest", True):
            return None
        self._number, self._shape = self._number + 1, args[0].shape
        return _Found(self._number, args[0].movedim(axis, -1), axis, count)


def _flat(values: Iterable[Any]) -> Iterable[Any]:
    for value in values:
        yield from _flat(value) if isinstance(value, (list, tuple)) else (value,)
