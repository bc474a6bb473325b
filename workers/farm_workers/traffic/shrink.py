"""Finds the few requests of a trace that make one reply go wrong, by playing parts of it on fresh engines."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import product, takewhile
from operator import eq
from typing import Any

from farm_workers.interface import Engine, Model
from farm_workers.traffic.play import open_desk, play
from farm_workers.traffic.readings import score_at
from farm_workers.traffic.records import Choice, Exchange, TrafficAudit

#: Each loads the model again, so that nothing is left of the one before.
MOST_TRIALS = 40


@dataclass(frozen=True)
class Witness:
    """A wrong reply, and how to know it again without the reference."""

    request: int
    choice: int
    #: "error": it fails. "broken": a score is not finite. "reply": it is the same throughout. Or at `step`,
    #: "score": it is far from `expected`, "token": it has the same one, "listing": it lists the same ones.
    sign: str
    step: int = 0
    #: Tokens with the reference's scores, and the RMS difference from those that is too much.
    expected: Sequence[Sequence[float]] = ()
    slack: float = 0.0

    def shows(self, first: Exchange, again: Exchange) -> bool:
        if self.sign == "error":
            return again.reply.error is not None
        if self.sign == "reply":
            return _outline(first) == _outline(again)
        if self.choice >= len(again.reply.choices):
            return False
        then, now = (each.reply.choices[self.choice] for each in (first, again))
        if self.sign == "broken":
            scores = filter(None, (*now.scores, *again.reply.prompt_scores))
            values = (value for score in scores for value in (score.own or 0, *dict(score.listed).values()))
            return not all(map(math.isfinite, values))
        length = max(0, self.step + (self.sign == "token"))
        if _start(then, length) != _start(now, length):
            return False
        said = self._scores(again)
        if self.sign == "score":
            gaps = [
                said[token] - value
                for token, value in self.expected
                if math.isfinite(said.get(token, math.inf))
            ]
            return bool(gaps) and math.sqrt(sum(gap * gap for gap in gaps) / len(gaps)) > self.slack
        return self.sign == "token" or said.keys() == self._scores(first).keys()

    def repeats(self, first: Exchange, again: Exchange) -> bool:
        """Whether it shows with about the same wrong scores. Another fault would give others."""
        if not self.shows(first, again):
            return False
        if self.sign != "score":
            return True
        then, now = self._scores(first), self._scores(again)
        shared = [
            (t, value) for t, value in self.expected if math.isfinite(then.get(t, math.inf) + now.get(t, 0))
        ]
        wrong = math.hypot(*(then[token] - value for token, value in shared))
        return math.hypot(*(then[token] - now.get(token, value) for token, value in shared)) < wrong / 2

    def _scores(self, exchange: Exchange) -> dict[float, float]:
        if (score := score_at(exchange, self.choice, self.step)) is None:
            return {}
        ids = (*exchange.ask.ids, *(exchange.reply.choices[self.choice].tokens or ()))
        own = ids[len(exchange.ask.ids) + self.step :][:1] if score.own is not None else ()
        return {**dict(score.listed), **dict.fromkeys(own, score.own or 0.0)}


def replay(
    engine: Engine, model: Model, exchanges: Sequence[Exchange], *, adapters: bool
) -> dict[int, Exchange]:
    """On a fresh load. A request waits for just those that had ended when it was first sent."""
    known = {each.ask.number: each for each in sorted(exchanges, key=lambda each: each.sent)}

    def follows(number: int) -> list[int]:
        return [other for other, each in known.items() if each.ended < known[number].sent]

    with closing(engine.load(model)) as scorer, open_desk(scorer, model, adapters=adapters) as desk:
        most = max(each.in_flight for each in exchanges)
        played = play(desk, model, known, most, follows, lambda number, _: known[number].ask)
    return {each.ask.number: each for each in played}


def has_adapters(audit: TrafficAudit) -> bool:
    return any("adapter" in each.ask.options for each in audit.exchanges)


def shrink(audit: TrafficAudit, witnesses: Sequence[Witness], engine: Engine, model: Model) -> dict[str, Any]:
    """The first of the witnesses that shows again, by its place, and the requests that it takes."""
    known = {each.ask.number: each for each in audit.exchanges}
    trials: dict[tuple[int, ...], dict[int, Exchange]] = {}

    def shows(witness: Witness, test: Callable[..., bool], others: Collection[int]) -> bool:
        numbers = tuple(sorted({*others, witness.request}))
        if numbers not in trials:
            if len(trials) == MOST_TRIALS:
                return False
            trials[numbers] = replay(engine, model, [known[n] for n in numbers], adapters=has_adapters(audit))
        return test(witness, known[witness.request], trials[numbers][witness.request])

    # A fault that gives other scores each time can only be known by their being wrong.
    for (place, witness), test in product(enumerate(witnesses), (Witness.repeats, Witness.shows)):
        others = fewest(_suspects(known, known[witness.request]), partial(shows, witness, test))
        if others is not None:
            return {"witness": place, "requests": sorted([*others, witness.request]), "trials": len(trials)}
    return {"witness": None, "requests": [], "trials": len(trials)}


def fewest(suspects: Sequence[int], shows: Callable[[Collection[int]], bool]) -> list[int] | None:
    """Takes ever more from the front until the fault shows, and then drops ever smaller runs of them."""
    count = 0
    while not shows(kept := list(suspects[:count])):
        if count >= len(suspects):
            return None
        count = max(1, 4 * count)
    size = len(kept) // 2
    while size:
        start = 0
        while start < len(kept) > 1:
            rest = kept[:start] + kept[start + size :]
            if rest and shows(rest):
                kept = rest
            else:
                start += size
        size = min(size, len(kept)) // 2
    return kept


def _suspects(known: Mapping[int, Exchange], witness: Exchange) -> list[int]:
    """Those sent before it ended. First, in turn, those with most of its prompt and those nearest in time."""
    others = [each for each in known.values() if each.sent <= witness.ended and each is not witness]
    alike = sorted(others, key=lambda each: -_shared(each.ask.ids, witness.ask.ids))
    near = sorted(
        others, key=lambda each: (each.ended < witness.sent, abs(each.ask.number - witness.ask.number))
    )
    return list(dict.fromkeys(each.ask.number for pair in zip(near, alike, strict=True) for each in pair))


def _shared(ids: Sequence[int], others: Sequence[int]) -> int:
    return sum(takewhile(bool, map(eq, ids, others)))


def _start(choice: Choice, length: int) -> object:
    return choice.text if choice.tokens is None else choice.tokens[:length]


def _outline(exchange: Exchange) -> object:
    reply = exchange.reply
    shapes = [(c.tokens, c.text, c.finish, [s and len(s.listed) for s in c.scores]) for c in reply.choices]
    return shapes, reply.prompt_tokens, len(reply.prompt_scores), reply.error
