"""Lays what the replies say of each token beside what the reference and its twin make of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.verdict.rules.pairing import Floats, Mask
from farm_workers.traffic.readings import LISTED, score_at
from farm_workers.traffic.records import Exchange, TrafficAudit

Readings = NDArray[Any]

#: Readings and most engines' scores are float32, so each may be off by its last bit.
_LAST_BIT = 2.0**-23


@dataclass(frozen=True)
class Rows:
    """One for each token that the reference read."""

    audit: TrafficAudit
    exact: Readings

    @cached_property
    def exchanges(self) -> dict[int, Exchange]:
        return {exchange.ask.number: exchange for exchange in self.audit.exchanges}

    @cached_property
    def places(self) -> list[tuple[int, int, int]]:
        """Each row's request, choice and step."""
        return places_of(self.exact)

    @cached_property
    def position(self) -> Floats:
        return np.array(
            [len(self.exchanges[number].ask.ids) + step for number, _, step in self.places], float
        )

    @cached_property
    def said(self) -> Floats:
        """The token's own score and then the listed ones. NaN where there is none, and infinite for a NaN."""
        found = np.full((len(self.exact), 1 + LISTED), np.nan)
        for row, (number, choice, step) in zip(found, self.places, strict=True):
            if score := score_at(self.exchanges[number], choice, step):
                values = [score.own, *(value for _, value in score.listed[:LISTED])]
                row[: len(values)] = [np.nan if v is None else np.inf if np.isnan(v) else v for v in values]
        return found

    @cached_property
    def expected(self) -> Floats:
        return _as_said(self.exact)

    @cached_property
    def is_scored(self) -> Mask:
        return np.asarray(np.isfinite(self.said).any(axis=1))

    @cached_property
    def is_broken(self) -> Mask:
        """A model may rightly give some tokens no chance at all."""
        return np.asarray((np.isinf(self.said) & (self.said != self.expected)).any(axis=1))

    @cached_property
    def error(self) -> Floats:
        """Over its finite scores. NaN for a row with none."""
        with np.errstate(invalid="ignore"):
            return _rms(_finite(self.said) - self.expected)

    @cached_property
    def floor(self) -> Floats:
        return np.asarray(_LAST_BIT * np.fmax(_rms(_finite(self.expected)), self.exact["spread"]))

    @cached_property
    def scores_by_text(self) -> dict[int, dict[int, float]]:
        """The replies' scores by token, under a hash of the ids and the adapter that they were given for."""
        found = {}
        for (number, choice, step), token in zip(self.places, self.exact["token"].tolist(), strict=True):
            ask, reply = self.exchanges[number].ask, self.exchanges[number].reply
            if score := score_at(self.exchanges[number], choice, step):
                ids = (*ask.ids, *(reply.choices[choice].tokens or ()))[: len(ask.ids) + step]
                own = {} if score.own is None else {token: score.own}
                found[hash((ids, ask.options.get("adapter", (0, -1))[1]))] = dict(score.listed) | own
        return found

    def errors_of(self, twin: Readings) -> tuple[Floats, Floats]:
        """A twin's error over all that was read of each row, and over just what the reply gave."""
        theirs = {place: at for at, place in enumerate(places_of(twin))}
        paired = twin[[theirs.get(place, 0) for place in self.places]]
        # For a reply that is only text, the twin may have settled on other tokens.
        same = np.array([place in theirs for place in self.places]) & (paired["token"] == self.exact["token"])
        same &= ~self.after(~same)
        with np.errstate(invalid="ignore"):
            given = _finite(_as_said(paired) - self.expected)
            others = [_finite(paired[name] - self.exact[name]) for name in ("top", "sample")]
        every, given = np.hstack([given, *others]), np.where(np.isnan(self.said), np.nan, given)
        return np.where(same, _rms(every), np.nan), np.where(same, _rms(given), np.nan)

    def after(self, marked: Mask) -> Mask:
        """The rows that follow a marked one in the same reply."""
        before: NDArray[np.intp] = np.cumsum(marked) - marked
        return np.asarray(before > before[self.starts][self.reply])

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        """Each reply's first row."""
        return np.unique(self.reply, return_index=True)[1]

    @cached_property
    def reply(self) -> NDArray[np.intp]:
        """Each row's reply, numbered in order."""
        return np.unique(self.exact[["request", "choice"]], return_inverse=True)[1]


def places_of(readings: Readings) -> list[tuple[int, int, int]]:
    return list(readings[["request", "choice", "step"]].tolist())


def _as_said(readings: Readings) -> Floats:
    return np.column_stack([readings["own"], readings["listed"]]).astype(np.float64)


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)


def _rms(values: Floats) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(np.sqrt(np.nansum(np.square(values), axis=1) / (~np.isnan(values)).sum(axis=1)))
