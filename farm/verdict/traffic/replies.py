"""A traffic run's replies with the evidence on them, and all that is wrong with them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from statistics import median
from typing import NamedTuple

from farm.text import names
from farm.verdict.rules.symptoms import times
from farm.verdict.rules.tolerances import NO_BETTER, SAME_QUANTISED_TOP, tolerance_for
from farm.verdict.traffic.endings import wrong_endings
from farm.verdict.traffic.numbers import (
    Measured,
    Ruler,
    broken,
    gap_between,
    level_of,
    level_ruler,
    twin_ruler,
    unrelated,
)
from farm.verdict.traffic.rows import Readings, Rows
from farm.verdict.traffic.wrongs import BY_NUMBERS, Wrong, Wrongness
from farm_workers.traffic.options import describe, traits_of
from farm_workers.traffic.records import TrafficAudit

#: An option is named as part of a fault if every wrong reply has it, and chance would do that this rarely.
_CHANCE = 0.01
#: How much more often, and how much more badly, a fault may show on another night. Set by judgement.
_OFTENER, _FEW_MORE, _LARGER, _LARGER_OVERALL = 2.0, 3, 3.0, 1.25
_MOST_DESCRIBED = 3
_ADAPTER, _NO_ADAPTER = "adapter", "no adapter"


class Level(NamedTuple):
    """The error of an earlier run that passed, where no twin says what to expect."""

    run_id: int
    error: float
    verified: bool
    rows: Rows


@dataclass(frozen=True)
class Pattern:
    """The wrong replies of one kind."""

    kind: Wrongness
    wrongs: Sequence[Wrong]
    #: The options that all their requests have, beyond chance.
    options: tuple[str, ...]

    @property
    def code(self) -> str:
        """Files of known faults hold this."""
        return " with ".join(filter(None, (self.kind, ", ".join(self.options))))

    @property
    def requests(self) -> set[int]:
        return {wrong.request for wrong in self.wrongs}

    @property
    def ratio(self) -> float | None:
        ratios = [wrong.ratio for wrong in self.wrongs if wrong.ratio]
        return median(ratios) if ratios else None


@dataclass(frozen=True)
class Replies:
    audit: TrafficAudit
    #: By the reference, on the run's own quantised weights if the farm has them. None if it could not read.
    exact: Readings | None
    #: By its twin, whose errors are multiplied by `factor`.
    twin: Readings | None = None
    factor: float = 1.0
    level: Level | None = None
    #: For a server whose arithmetic is not known: by name, the twin of each that it may have.
    guesses: Mapping[str, Readings] = field(default_factory=dict)

    @cached_property
    def rows(self) -> Rows | None:
        return Rows(self.audit, self.exact) if self.exact is not None and len(self.exact) else None

    @cached_property
    def measured(self) -> Measured | None:
        return Measured(self.rows, ruler) if self.rows and (ruler := self._ruler(self.rows)) else None

    @cached_property
    def wrongs(self) -> list[Wrong]:
        """The gravest first. Of all that is wrong with a request's numbers, only the gravest is kept."""
        found = [*wrong_endings(self.audit), *(self.measured.wrongs() if self.measured else ())]
        found += broken(self.rows) if self.rows else ()
        if self.rows and self.twin is None and not any(wrong.is_general for wrong in found):
            found += [*unrelated(self.rows), *self._above_level(self.rows)][:1]
        found.sort(key=lambda wrong: list(Wrongness).index(wrong.kind))
        singles = [wrong for wrong in found if wrong.kind in BY_NUMBERS and not wrong.is_general]
        gravest = {wrong.request: wrong.kind for wrong in singles[::-1]}
        return [wrong for wrong in found if wrong not in singles or gravest[wrong.request] == wrong.kind]

    @cached_property
    def patterns(self) -> list[Pattern]:
        kinds = (list(alike) for _, alike in groupby(self.wrongs, key=lambda wrong: wrong.kind))
        groups = (group for alike in kinds for group in self._by_weights(alike))
        return [Pattern(group[0].kind, group, self._shared_by(group)) for group in groups]

    def summary(self) -> str:
        """What was checked, and what was not."""
        audit, measured = self.audit, self.measured
        count, most = len(audit.exchanges), max(exchange.in_flight for exchange in audit.exchanges)
        parts = [f"{count} replies, up to {most} at once, show no fault"]
        if measured and (self.twin is not None or self.level):
            ratio, name, alone = measured.ratio, measured.ruler.name, measured.alone
            parts.append(
                f"their scores have {ratio:.2f} times {name}"
                if ratio
                else "they give too few scores to measure"
            )
            if not alone.all():
                parts.append(
                    f"{(~alone).sum()} of {len(alone)} tokens follow a near tie, so only gross faults show"
                )
        if audit.left_out:
            parts.append(f"the engine refused {names(audit.left_out, len(audit.left_out))}")
        return "; ".join(parts)

    def complaint(self) -> str:
        """Each pattern, with its simplest example."""
        asks, texts = {each.ask.number: each.ask for each in self.audit.exchanges}, []
        for pattern in self.patterns[:_MOST_DESCRIBED]:
            one = min(pattern.wrongs, key=lambda wrong: len(asks[wrong.request].options))
            count = f" in {len(pattern.requests)} of {len(asks)} replies"
            shared = f", all with {' and '.join(f'`{name}`' for name in pattern.options)}" * bool(
                pattern.options
            )
            extent = count + shared
            example = f"the reply to request {one.request} ({describe(asks[one.request])}) {one.text}"
            texts.append(one.text if one.is_general else f"{pattern.kind}{extent}: {example}")
        others = [str(pattern.kind) for pattern in self.patterns[_MOST_DESCRIBED:]]
        return "; ".join([*texts, *([f"also {', '.join(others)}"] if others else [])])

    def extents(self) -> dict[str, float]:
        """By each pattern's code, the share of the requests that show it, and how badly."""
        total = len(self.audit.exchanges)
        shares = {each.code: math.ceil(1000 * len(each.requests) / total) / 1000 for each in self.patterns}
        return shares | {
            f"size of {each.code}": float(f"{r:.3g}") for each in self.patterns if (r := each.ratio)
        }

    def is_within(self, extents: Mapping[str, float]) -> bool:
        """Whether they show just the faults in another run's `extents`, no oftener and no worse."""
        # A wrong reply counts against the most exact description that fits it.
        codes, shown = sorted(extents, key=len, reverse=True), defaultdict(list)
        for wrong in self.wrongs:
            fitting = [code for code in codes if self._fits(wrong, code)]
            if not fitting:
                return False
            shown[fitting[0]].append(wrong)
        for code, wrongs in shown.items():
            found = Pattern(wrongs[0].kind, wrongs, ())
            larger = _LARGER_OVERALL if wrongs[0].is_general else _LARGER
            if len(found.requests) > _OFTENER * extents[code] * len(self._traits) + _FEW_MORE:
                return False
            if (found.ratio or 0) > larger * extents.get(f"size of {code}", math.inf):
                return False
        return True

    def _fits(self, wrong: Wrong, code: str) -> bool:
        """Wrong logits show in other ways where they are only a little wrong, or the reply has no scores."""
        (kind, _, options), traits = code.partition(" with "), self._traits[wrong.request]
        unscored = wrong.kind == Wrongness.TOKEN and traits.isdisjoint(("scores", "named_scores"))
        follows = kind == Wrongness.SCORE and (unscored or wrong.kind == Wrongness.ERROR)
        return (kind == wrong.kind or follows) and traits >= set(filter(None, options.split(", ")))

    @cached_property
    def _traits(self) -> dict[int, set[str]]:
        """By request, the options that it uses."""
        found = {each.ask.number: traits_of(each.ask.options) for each in self.audit.exchanges}
        mixed = any(_ADAPTER in each for each in found.values())
        return {
            n: each | ({_NO_ADAPTER} if mixed and _ADAPTER not in each else set())
            for n, each in found.items()
        }

    def _by_weights(self, wrongs: list[Wrong]) -> list[list[Wrong]]:
        """Replies with and without an adapter have two faults, if they fail at very different rates."""
        groups, rates = [], []
        for trait in (_ADAPTER, _NO_ADAPTER):
            groups.append([wrong for wrong in wrongs if trait in self._traits[wrong.request]])
            asked = sum(trait in each for each in self._traits.values())
            rates.append(len({wrong.request for wrong in groups[-1]}) / max(asked, 1))
        apart = 0 < _OFTENER * min(rates) < max(rates) and len(set(map(self._shared_by, groups))) > 1
        return groups if apart else [wrongs]

    def _ruler(self, rows: Rows) -> Ruler | None:
        tolerance = tolerance_for(self.audit.precision, alike=False, history=False)
        if self.twin is not None and len(self.twin):
            return twin_ruler(rows, self.twin, self.factor, tolerance.size, grows=tolerance.grows)
        if self.level:
            return level_ruler(
                rows, self.level.error, f"the error of run {self.level.run_id}", tolerance.size
            )
        own = level_of(rows)
        return (
            None if own is None else level_ruler(rows, own, "the error of the other replies", tolerance.size)
        )

    def _above_level(self, rows: Rows) -> list[Wrong]:
        """A level is of the very same engine, so it is held more tightly than a twin."""
        own, size = level_of(rows), tolerance_for(self.audit.precision, alike=True, history=False).size
        if not (self.level and own):
            return []
        if (ratio := own / self.level.error) > size:
            text = f"the replies have {times(ratio)} times the error of run {self.level.run_id}"
        # On the same text, the error of the same quantised weights cancels. Finer weights may differ freely.
        elif ratio >= NO_BETTER and (ratio := gap_between(rows, self.level.rows) / SAME_QUANTISED_TOP) > 1:
            most = "the most that the same quantised weights should"
            text = f"the scores differ from those of run {self.level.run_id} by {ratio:.2f} times {most}"
        else:
            return []
        number, choice, step = rows.places[int(rows.exact["shortfall"].argmax())]
        return [Wrong(Wrongness.DRIFT, number, choice, text, step, ratio)]

    def _shared_by(self, wrongs: Sequence[Wrong]) -> tuple[str, ...]:
        traits, numbers = self._traits, {wrong.request for wrong in wrongs}
        shared = set.intersection(*(traits[number] for number in numbers))
        shares = {name: sum(name in each for each in traits.values()) / len(traits) for name in shared}
        return tuple(sorted(name for name, share in shares.items() if share ** len(numbers) < _CHANCE))
