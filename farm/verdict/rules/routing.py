"""Rounding can send a token to another expert. That moves its whole row, and later rows by a little.

Such a flip is excused where the reference had a near tie, for as much as the other expert moves the
reference's own logits. The excused rows are set aside, and the rest are judged as any model's are.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from farm.verdict.rules.pairing import Floats, Ints, Mask, Pairs
from farm.verdict.rules.size import CORRELATED
from farm_workers.signatures.arrays import Arrays

#: Follows what is wrong with a run, where that is so.
UNPROVEN = (
    "Rounding may have sent tokens to other experts, but the reference has not measured what that does. "
    "The next sweep measures it, if the reference is transformers in float64 or float32; "
    "then run `farm analyze`"
)

#: A flip has at least this many times the usual error. The tests of size tolerate a smaller one anyway.
_JUMP = 3.0
#: A tie is near if its gap is under this many times the logits' relative error. On 14 routed canaries
#: in 16 bits, a prompt's first flip was at up to 4 times, and a limit of 3 raised false alarms.
NEAR = 8.0
#: The share of a run's flips, beyond a few, that may take a tie in the far half of that.
#: Set by judgement: those canaries had almost none.
_UNLIKELY_SHARE = 0.1
#: float32's error is too small to say much about a router's. This is about a hundred times that error.
NARROWEST = 1e-4
#: Margins only spare the measuring of hopeless ties, and older ones are in a unit up to this much smaller.
_MARGIN_UNIT = 4.0
#: A run's flip and its wake may be this many times the reference's, since later layers choose again and
#: a token can flip twice. Most flips on those canaries were within 5% of the reference's.
_OWN_SLACK, _WAKE_SLACK = 1.5, 2.0
#: A row's largest error, over its RMS, may be this many times what it usually is. Set by judgement.
_PEAK_SLACK = 2.0
#: Flips at a position, for each unit of relative error, and the bounds on that rate. Set by judgement.
_RATE, _RATE_BOUNDS = 10.0, (0.002, 0.2)
#: Any run may have this many, however fine its precision.
_FEW = 2
#: One flip can spoil most of a prompt that is shorter than this.
_LONG = 16
#: What a flip that has not been measured might do, going by the canaries: the share of its error that later
#: rows inherit, and the share under which the median of the next few rows stays. These never make a pass.
_GUESSED_WAKE, _NEXT, _ALONE = 0.1, 8, 0.5


@dataclass(frozen=True)
class Tie:
    """One way for a token's choices of expert to go otherwise."""

    position: int
    gap: float
    #: How many choices were changed together. The gap is the closest one's.
    swaps: int
    record: "Record"
    #: The pass of the reference in which it was tried.
    tried_in: int

    def moved(self, positions: Ints, *, listed: bool) -> Floats:
        """How far it moves these rows. `listed`: as seen in a server's few likeliest tokens."""
        arrays = self.record.arrays
        moved = arrays["moved"][self.tried_in]
        if listed:
            moved = np.fmax(moved, arrays["moved_likeliest"][self.tried_in])
        # The other ties of its pass have moved their own rows, which says nothing about this one.
        others = arrays["tie_positions"][arrays["tie_passes"] == self.tried_in]
        rows = arrays["positions"]
        clean = (rows == self.position) | ((rows > self.position) & ~np.isin(rows, others))
        if not clean.any():
            return np.zeros(len(positions))
        return np.where(positions >= self.position, np.interp(positions, rows[clean], moved[clean]), 0.0)


@dataclass(frozen=True, eq=False)
class Record:
    """What one order found out about one prompt, as `farm_workers.signatures.flips` writes it."""

    arrays: Arrays

    def measured(self, position: int) -> float:
        """The gap up to which this token's ties were tried."""
        return float(self.arrays["measured"][position]) if "measured" in self.arrays else 0.0

    def ties(self, position: int) -> Iterator[Tie]:
        for place in np.flatnonzero(self.arrays["tie_positions"] == position):
            gap, swaps, tried_in = (self.arrays[f"tie_{name}"][place] for name in ("gaps", "swaps", "passes"))
            yield Tie(position, float(gap), int(swaps), self, int(tried_in))

    @cached_property
    def margins(self) -> dict[int, float]:
        """By position. A record that does not say whether the model routes has only its rows'."""
        margins = self.arrays.get("margins", np.zeros(0))
        positions = range(len(margins)) if "routed" in self.arrays else self.arrays["positions"].tolist()
        return dict(zip(positions, margins.tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Routing:
    """What the reference has recorded of a routed model's choices. By default, nothing."""

    #: Given a prompt's id.
    records: Callable[[int], Sequence[Record]] = lambda _: ()
    #: What the rules looked for and did not find, so that the reference can be asked for it: by prompt and
    #: position, the widest gap.
    lacking: dict[int, dict[int, float]] = field(default_factory=dict)

    def near_ties(self, prompt_id: int, position: int, width: float) -> list[Tie] | None:
        """None if there may be some that have not been measured."""
        records = self.records(prompt_id)
        best = max(records, key=lambda record: record.measured(position), default=None)
        if best and best.measured(position) >= width:
            return [tie for tie in best.ties(position) if tie.gap < width]
        if any(record.margins.get(position, 0.0) >= _MARGIN_UNIT * width for record in records):
            return []
        wanted = self.lacking.setdefault(prompt_id, {})
        # With room, so that the next yardstick or the next night does not have to ask again.
        wanted[position] = max(wanted.get(position, 0.0), 2 * width)
        return None


def at_own_level(pairs: Pairs, size: float) -> Pairs:
    """With the usual error raised to the run's own, where a yardstick tolerates a jump in every row.

    A run may honestly round several times more coarsely than a like run, and flips by its own rounding.
    """
    if size <= _JUMP:
        return pairs
    factor = np.clip(np.median(pairs.error / (pairs.usual_error * pairs.allowance)), 1, size)
    return replace(pairs, usual_error=pairs.usual_error * factor, usual_peak=pairs.usual_peak * factor)


def flipped_rows(
    pairs: Pairs,
    routing: Routing,
    z: float,
    *,
    suspect: Mask | None = None,
    disturbed: Floats | None = None,
    listed: bool = False,
    guess: bool = False,
) -> Mask:
    """The rows that flips account for. None of them, if there are more flips than rounding explains.

    `suspect` rows are looked into even if they are no jump. `disturbed` is an error that may upset a router
    as rounding does, such as an accepted fault's. With `guess`, a flip that was never measured counts too.
    """
    room = pairs.usual_error * pairs.allowance
    search = _Search(pairs, routing, room, disturbed, listed, guess)
    jumps = (pairs.error > _JUMP * room) | (False if suspect is None else suspect)
    expected = _flip_rate(pairs) * len(pairs)
    most = _FEW + expected + z * np.sqrt(expected)
    if wrong := _wrong_throughout(pairs):
        most = _FEW
        # Each of those prompts would take a flip, so the reference need not be asked about them.
        if len({_jump_at(pairs, span.start + int(np.argmax(jumps[span]))) for span in wrong}) > most:
            return np.zeros(len(pairs), bool)
    search.allow_unseen()
    for at in np.flatnonzero(jumps):
        search.allow_flip(int(at))
        if len(search.flips) > most:
            return np.zeros(len(pairs), bool)
    if len(search.unlikely) > _FEW + _UNLIKELY_SHARE * len(search.flips):
        return np.zeros(len(pairs), bool)
    # Beneath another error the reference's ties hardly say where a flip can be. But flips are scattered.
    scattered = len(search.flips) * min(len(search.flips) / len(pairs), _flip_rate(pairs))
    if disturbed is not None and len(search.adjacent) > _FEW + 2 * scattered:
        return np.zeros(len(pairs), bool)
    return search.accounted()


class _Search:
    """Goes along each prompt, since one flip's wake can upset a later choice."""

    def __init__(
        self,
        pairs: Pairs,
        routing: Routing,
        room: Floats,
        disturbed: Floats | None,
        listed: bool,
        guess: bool,
    ) -> None:
        self._pairs, self._routing, self._room = pairs, routing, room
        # A position that was lucky in the yardstick counts as a typical one.
        level = np.fmax(room, np.median(pairs.usual_error / pairs.spread) * pairs.spread)
        self._level = level if disturbed is None else np.fmax(level, disturbed)
        #: Whether a flip shows at its full size. It need not beneath another error, or in a few tokens.
        self._in_full = disturbed is None and not listed
        #: The flips found so far, and those of them that took a tie in the far half of what is near.
        self.flips: set[tuple[int, str]] = set()
        self.unlikely: set[tuple[int, str]] = set()
        #: Those that come straight after a row with about as much error.
        self.adjacent: set[tuple[int, str]] = set()
        self._listed, self._guess = listed, guess
        self._ends = np.searchsorted(pairs.prompt, pairs.prompt, side="right")
        #: What the flips found so far do to each row, without slack and with it.
        self._moved, self._allowed = np.zeros(len(pairs)), np.zeros(len(pairs))
        shape = pairs.usual_peak / pairs.usual_error
        self._peak_share = _PEAK_SLACK * np.fmax(shape, np.median(shape))

    def accounted(self) -> Mask:
        # A wake that is lost in the rounding needs no excuse, so such a row stays in the tests.
        return (self._allowed > self._room) & self._fits(slice(None), self._allowed)

    def allow_flip(self, at: int) -> None:
        """Unless an earlier flip accounts for the row, or no flip can."""
        pairs, here, rest = self._pairs, slice(at, at + 1), slice(at, self._ends[at])
        if self._allowed[at] > self._room[at] and self._fits(here, self._allowed[here]).all():
            return
        width = _width(np.hypot(self._level[at], self._moved[at]) / pairs.spread[at])
        ties = self._routing.near_ties(int(pairs.prompt[at]), int(pairs.position[at]), width)
        for reach in (width / 2, width):
            moved = (
                self._guessed(rest) if ties is None else self._most([t for t in ties if t.gap < reach], rest)
            )
            if moved is None:
                continue
            slack = np.where(np.arange(len(moved)), _WAKE_SLACK, _OWN_SLACK)
            allowed = np.hypot(self._allowed[rest], moved * slack)
            if self._fits(here, allowed[:1]).all():
                self._moved[rest], self._allowed[rest] = np.hypot(self._moved[rest], moved), allowed
                self.flips.add(_jump_at(pairs, at))
                follows = at and pairs.position[at - 1] + 1 == pairs.position[at]
                if follows and 0.5 < pairs.error[at] / pairs.error[at - 1] < 2:
                    self.adjacent.add(_jump_at(pairs, at))
                if reach == width:
                    self.unlikely.add(_jump_at(pairs, at))
                return

    def allow_unseen(self) -> None:
        """A flip in a row that the run does not have shows only by its wake."""
        pairs = self._pairs
        raised = [s for s in pairs.spans if np.max(pairs.error[s] / self._room[s]) > _JUMP / 2]
        found = [(span, self._unseen_ties(span)) for span in raised]
        # Such flips cannot be counted. But they do not strike nearly every prompt, unless those begin alike.
        lifted = sum(np.median(pairs.error[span] / self._room[span]) > 2 for span in raised)
        everywhere = lifted > max(_FEW, 0.75 * len(pairs.spans))
        shared = Counter(key for _, ties in found for key in {_name(tie) for tie in ties or ()})
        for span, ties in found:
            positions = pairs.position[span]
            if ties is None:
                moved = pairs.spread[span] * _wake_shares(positions) * (self._guess and not everywhere)
            else:
                likely = (tie for tie in ties if shared[_name(tie)] > 1 or not everywhere)
                wakes = [_steady_wake(tie, positions, listed=self._listed) for tie in likely]
                # A wake shows in every row that it reaches, so a quiet row limits it in the others too.
                most = _WAKE_SLACK * pairs.error[span]
                scaled = (wake / max(1.0, np.max(wake / most)) for wake in wakes)
                moved = np.max([np.zeros(len(positions)), *scaled], axis=0)
            self._moved[span], self._allowed[span] = moved, _WAKE_SLACK * moved

    def _unseen_ties(self, span: slice) -> list[Tie] | None:
        pairs = self._pairs
        unseen = np.setdiff1d(np.arange(pairs.position[span][-1]), pairs.position[span])
        width = _width(np.median(self._level[span] / pairs.spread[span]))
        found = [self._routing.near_ties(int(pairs.prompt[span.start]), int(p), width) for p in unseen]
        return None if None in found else [tie for ties in found for tie in ties or ()]

    def _most(self, ties: Sequence[Tie], rest: slice) -> Floats | None:
        """Any of a token's ties may have gone the other way, but none by much more than its row shows."""
        most, found = _WAKE_SLACK * self._pairs.error[rest.start], []
        for tie in ties:
            moved = tie.moved(self._pairs.position[rest], listed=self._listed)
            # Of several choices that were changed together, the run may have changed only one.
            if moved[0] <= most or tie.swaps > 1 or not self._in_full:
                found.append(moved * most / max(moved[0], most))
        return np.max(found, axis=0) if found else None

    def _guessed(self, rest: slice) -> Floats | None:
        """A flip stands alone, where a fault persists."""
        error, shares = self._pairs.error[rest], _wake_shares(self._pairs.position[rest][1:])
        following = error[1 : 1 + _NEXT] / error[0]
        alone = len(following) < _NEXT / 2 or np.median(following) < max(_ALONE, shares[0])
        return error[0] * np.append(1.0, shares) if self._guess and alone else None

    def _fits(self, rows: slice, allowed: Floats) -> Mask:
        limit = np.hypot(allowed, _WAKE_SLACK * self._room[rows])
        return (self._pairs.error[rows] <= limit) & (self._pairs.peak[rows] <= self._peak_share[rows] * limit)


def _width(relative_error: float) -> float:
    return max(NEAR * float(relative_error), NARROWEST)


def _steady_wake(tie: Tie, positions: Ints, *, listed: bool) -> Floats:
    """Without the further flips that it set off, or among many ties some one would excuse each row."""
    wake, after = tie.moved(positions, listed=listed), positions > tie.position
    around = sliding_window_view(np.pad(wake[after], _NEXT // 2, "reflect"), _NEXT + 1)
    # The next few tokens lean on this one, and may well move more than those beyond them.
    far = positions[after] > tie.position + CORRELATED
    wake[after] = np.fmin(wake[after], np.where(far, _WAKE_SLACK * np.median(around, axis=1), np.inf))
    return wake


def _name(tie: Tie) -> tuple[int, str]:
    return tie.position, f"{tie.gap:.2e}"


def _wake_shares(positions: Ints) -> Floats:
    # Early in a prompt there are few other tokens to attend to.
    return np.clip(2 / (positions + 1), _GUESSED_WAKE, 1)


def _jump_at(pairs: Pairs, at: int) -> tuple[int, str]:
    """Prompts that begin alike repeat each other's flips, which count once."""
    return int(pairs.position[at]), f"{pairs.error[at]:.1e}"


def _wrong_throughout(pairs: Pairs) -> list[slice]:
    """The long prompts that have twice the usual error, if that is most of them, and more than one."""
    allowed = pairs.log_ratio - np.log(pairs.allowance)
    long = [span for span in pairs.spans if span.stop - span.start >= _LONG]
    wrong = [span for span in long if np.median(allowed[span]) > np.log(2)]
    return wrong if len(wrong) > max(1, len(long) / 2) else []


def _flip_rate(pairs: Pairs) -> float:
    usual = pairs.usual_error / pairs.spread
    typical = float(np.median(usual))
    # A deep model flips more often than its error suggests, which the yardstick's own flips show.
    return max(float(np.clip(_RATE * typical, *_RATE_BOUNDS)), 2 * float(np.mean(usual > _JUMP * typical)))
