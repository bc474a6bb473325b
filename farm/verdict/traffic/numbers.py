"""Holds the replies' scores and tokens to the reference, within the error that their precision gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from farm.verdict.rules.pairing import GROWTH_POSITIONS, Floats, Mask
from farm.verdict.rules.routing import NARROWEST, NEAR
from farm.verdict.rules.symptoms import times
from farm.verdict.traffic.rows import Readings, Rows
from farm.verdict.traffic.wrongs import Wrong, Wrongness
from farm_workers.traffic.readings import score_at

#: Each of these multiplies the tolerated size of the error. One row's error is very noisy, one reply's
#: less so, and the whole run's hardly at all. A token's shortfall is the difference of two errors.
_ROW, _TOKEN, _REPLY, _RUN = 8.0, 5.0, 3.0, 1.25
#: With no twin, nothing shows which rows amplify error. One of SmolLM2's had 12 times the level.
_UNPAIRED = 2.0
#: Fewer rows than this say too little about the level of an error.
_FEWEST_IN_REPLY, _FEWEST = 8, 32
#: The share of the logits' spread by which flipped experts may move most of a reply's rows. Nine routed
#: canaries in bfloat16 had up to about 0.1, and 3 in a single row.
_FLIPPED = 0.6
#: As `farm.verdict.rules.sanity` has it: with this share of the logits' spread, nothing is left of them.
_UNRELATED = 0.9


@dataclass(frozen=True)
class Ruler:
    """The usual error of each row, and how many times that an honest engine stays under."""

    #: Completes "3 times ...".
    name: str
    usual: Floats
    #: The same for just the scores that the reply gave. Lucky rows stay lucky, so its median is fair.
    paired: Floats
    size: float


def twin_ruler(rows: Rows, twin: Readings, factor: float, size: float, *, grows: bool) -> Ruler:
    every, given = (factor * each for each in rows.errors_of(twin))
    typical = _median(every / rows.exact["spread"]) * rows.exact["spread"]
    allowance = 1 + grows * rows.position / GROWTH_POSITIONS
    usual = np.fmax(np.fmax(every, typical), rows.floor) * allowance
    paired = np.fmax(np.where(np.isnan(given), typical, given), rows.floor) * allowance
    return Ruler("the error that rounding gives", usual, paired, size)


def level_ruler(rows: Rows, level: float, name: str, size: float) -> Ruler:
    usual = np.fmax(level * rows.exact["spread"], rows.floor)
    return Ruler(name, _UNPAIRED * usual, usual, size)


def level_of(rows: Rows) -> float | None:
    """The typical error, as a share of the logits' spread. Without scores, it shows in the near ties lost."""
    shown = rows.is_scored
    values = rows.error
    if shown.sum() < _FEWEST:
        values, shown = rows.exact["shortfall"], rows.exact["shortfall"] > 0
    return _median((values / rows.exact["spread"])[shown]) if shown.sum() >= _FEWEST else None


def gap_between(rows: Rows, earlier: Rows) -> float:
    """The median RMS difference of two runs' scores, for the same tokens after the same text."""
    theirs, gaps = earlier.scores_by_text, []
    for text, scores in rows.scores_by_text.items():
        if shared := scores.keys() & theirs.get(text, {}).keys():
            gaps.append(np.sqrt(np.mean([(scores[token] - theirs[text][token]) ** 2 for token in shared])))
    return _median(np.array(gaps)) if len(gaps) >= _FEWEST else 0.0


def broken(rows: Rows) -> Iterator[Wrong]:
    def describe(at: int) -> Wrong:
        number, choice, step = rows.places[at]
        return Wrong(Wrongness.BROKEN, number, choice, f"has one {_place(step)}", step)

    return _firsts(rows, rows.is_broken, describe)


def unrelated(rows: Rows) -> Iterator[Wrong]:
    """What is wrong at any precision."""
    if (level_of(rows) or 0) > _UNRELATED:
        at = int(np.argmax(np.nan_to_num(np.fmax(rows.error, rows.exact["shortfall"]))))
        number, choice, step = rows.places[at]
        yield Wrong(Wrongness.DRIFT, number, choice, "the replies bear no relation to the reference", step)


@dataclass(frozen=True)
class Measured:
    rows: Rows
    ruler: Ruler

    @cached_property
    def ratio(self) -> float | None:
        """The run's error as a multiple of the usual one. None if it gave too few scores."""
        return max((self._ratio_of(part) for part in self._parts), default=None)

    @property
    def limit(self) -> float:
        return _RUN * self.ruler.size

    @cached_property
    def alone(self) -> Mask:
        """The rows that are judged one by one. After a near tie of experts, any one may be far off."""
        exact = self.rows.exact
        reach = max(NEAR * _median(self.ruler.usual / exact["spread"]), NARROWEST)
        return np.asarray(self._known & ~(exact["margin"] < reach))

    @cached_property
    def impossible(self) -> Mask:
        """The rows whose token the request's sampler could not draw."""
        short = self.rows.exact["shortfall"]
        beyond = short > _TOKEN * self.ruler.size * self.ruler.usual
        return np.asarray(np.isinf(short) | (self.alone & beyond))

    def wrongs(self) -> Iterator[Wrong]:
        """The first of each kind in each reply."""
        rows, bound = self.rows, self.ruler.size * self.ruler.usual
        yield from _firsts(rows, self._wild, self._wrong_score)
        if not rows.audit.unmodelled:
            yield from _firsts(rows, self.impossible, self._wrong_token)
        yield from _firsts(rows, self.alone & (self._unlisted > _TOKEN * bound), self._wrong_listing)
        if (self.ratio or 0) > self.limit:
            yield self._too_far(max(self._parts, key=self._ratio_of), self.ratio or 0, Wrongness.DRIFT)
            return
        most = np.fmax(_REPLY * bound, np.where(self.alone, 0, _FLIPPED * rows.exact["spread"]))
        for reply in range(len(rows.starts)):
            own = (rows.reply == reply) & rows.is_scored & self._known
            # One reply has too few rows for the twin's luck in them to even out, so `paired` is not used.
            if own.sum() >= _FEWEST_IN_REPLY and _median((rows.error / most)[own]) > 1:
                yield self._too_far(own, _median((rows.error / self.ruler.usual)[own]), Wrongness.ERROR)

    @cached_property
    def _wild(self) -> Mask:
        return self.alone & (self.rows.error > _ROW * self.ruler.size * self.ruler.usual)

    @cached_property
    def _parts(self) -> list[Mask]:
        """The rows that show the run's level of error. A reply that is wrong by itself does not.

        Prompts and replies take other kernels, so neither may hide the other's error.
        """
        rows = self.rows
        counted = rows.is_scored & self._known & ~np.isin(rows.reply, rows.reply[self._wild])
        parts = (counted & (rows.exact["step"] < 0), counted & (rows.exact["step"] >= 0))
        return [part for part in parts if part.sum() >= _FEWEST]

    def _ratio_of(self, part: Mask) -> float:
        return _median(self.rows.error[part]) / _median(self.ruler.paired[part])

    @cached_property
    def _known(self) -> Mask:
        """In a reply that is only text, the tokens are in doubt after two that spell it were nearly tied."""
        return ~self.rows.after(self.rows.exact["lead"] < _TOKEN * self.ruler.size * self.ruler.usual)

    @cached_property
    def _unlisted(self) -> Floats:
        """How far the worst of each row's listed tokens is below those that should have been listed."""
        found = np.zeros(len(self.rows.exact))
        for at, (number, choice, step) in enumerate(self.rows.places):
            exchange, reading = self.rows.exchanges[number], self.rows.exact[at]
            score = score_at(exchange, choice, step)
            count = exchange.ask.options.get("prompt_scores" if step < 0 else "scores")
            # A beam's list is cut from a longer one, which begins with another beam's token.
            if score and count and "beams" not in exchange.ask.options and not self.rows.is_broken[at]:
                pairs = zip(score.listed, reading["listed"], strict=False)
                others = [value for (token, _), value in pairs if token != reading["token"]]
                found[at] = reading["top"][count - 1] - min(others, default=np.inf)
        return found

    def _wrong_score(self, at: int) -> Wrong:
        rows = self.rows
        gaps = np.where(np.isfinite(rows.said[at]), np.abs(rows.said[at] - rows.expected[at]), 0)
        worst = int(gaps.argmax())
        number, choice, step = rows.places[at]
        score = score_at(rows.exchanges[number], choice, step)
        token = score.listed[worst - 1][0] if score and worst else rows.exact["token"][at]
        said = f"{rows.said[at, worst]:.6g}"
        text = (
            f"gives {said} for token {token} {_place(step)}, and the reference {rows.expected[at, worst]:.6g}"
        )
        return self._wrong(
            Wrongness.SCORE, at, text, rows.error[at], slack=_ROW * self.ruler.size * self.ruler.usual[at] / 2
        )

    def _wrong_token(self, at: int) -> Wrong:
        token, step, short = self.rows.exact[["token", "step", "shortfall"]][at].tolist()
        by = f"its logit is {short:.3g} too low" if np.isfinite(short) else "it is forbidden"
        text = f"has token {token} {_place(step)}, which its sampler could not draw: {by}"
        return self._wrong(Wrongness.TOKEN, at, text, short)

    def _wrong_listing(self, at: int) -> Wrong:
        gap, step = self._unlisted[at], self.rows.places[at][2]
        text = f"lists a token {_place(step)} that is {gap:.3g} below the likeliest ones"
        return self._wrong(Wrongness.LISTING, at, text, gap)

    def _too_far(self, chosen: Mask, ratio: float, kind: Wrongness) -> Wrong:
        at = int(np.argmax(np.where(chosen, self.rows.error / self.ruler.usual, 0)))
        number, choice, step = self.rows.places[at]
        whose = "the replies have" if kind == Wrongness.DRIFT else "has"
        text = f"{whose} scores with {times(ratio)} times {self.ruler.name}"
        return Wrong(kind, number, choice, text, step, ratio, float(self.rows.error[at] / 2))

    def _wrong(self, kind: Wrongness, at: int, text: str, size: float, slack: float | None = None) -> Wrong:
        number, choice, step = self.rows.places[at]
        if not np.isfinite(ratio := float(size / self.ruler.usual[at])):
            return Wrong(kind, number, choice, text, step)
        text = f"{text} ({times(ratio)} times {self.ruler.name})"
        return Wrong(kind, number, choice, text, step, ratio, slack and float(slack))


def _firsts(rows: Rows, marked: Mask, describe: Callable[[int], Wrong]) -> Iterator[Wrong]:
    return map(describe, np.flatnonzero(marked & ~rows.after(marked)).tolist())


def _place(step: int) -> str:
    return f"at step {step + 1}" if step >= 0 else f"{-step} from the prompt's end"


def _median(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan
