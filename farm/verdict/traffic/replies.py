"""A traffic run's replies with the evidence on them, and all that is wrong with them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import NamedTuple

from farm.text import names
from farm.verdict.rules.symptoms import times
from farm.verdict.rules.tolerances import tolerance_for
from farm.verdict.traffic.endings import wrong_endings
from farm.verdict.traffic.numbers import Measured, Ruler, level_of, level_ruler, twin_ruler, unrelated
from farm.verdict.traffic.rows import Readings, Rows
from farm.verdict.traffic.wrongs import Wrong, Wrongness
from farm_workers.traffic.options import describe, traits_of
from farm_workers.traffic.records import TrafficAudit

#: An option is named as part of a fault if every wrong reply has it, and chance would do that this rarely.
_CHANCE = 0.01
#: How much more often, and how much more badly, a fault may show on another night. Set by judgement.
_OFTENER, _FEW_MORE, _LARGER, _LARGER_OVERALL = 2.0, 3, 3.0, 1.25
_MOST_DESCRIBED = 3


class Level(NamedTuple):
    """The error of an earlier run that passed, where no twin says what to expect."""

    run_id: int
    error: float
    verified: bool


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
    def patterns(self) -> list[Pattern]:
        """The gravest first. A request is counted only under the gravest thing that is wrong with it."""
        wrongs = [*wrong_endings(self.audit), *(self.measured.wrongs() if self.measured else ())]
        if self.rows and self.twin is None:
            general = [*unrelated(self.rows), *self._above_level(self.rows)]
            wrongs += [] if any(wrong.is_general for wrong in wrongs) else general[:1]
        gravest: dict[int, Wrongness] = {}
        by_kind = defaultdict(list)
        for wrong in sorted(wrongs, key=lambda wrong: list(Wrongness).index(wrong.kind)):
            if wrong.is_general or gravest.setdefault(wrong.request, wrong.kind) == wrong.kind:
                by_kind[wrong.kind].append(wrong)
        return [Pattern(kind, found, self._shared_by(found)) for kind, found in by_kind.items()]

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
                    f"{(~alone).sum()} of {len(alone)} tokens follow a near tie, so count only together"
                )
        if audit.unmodelled:
            parts.append(f"the choice of tokens was not judged, since {names(audit.unmodelled)} changes it")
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
        traits = {each.ask.number: traits_of(each.ask.options) for each in self.audit.exchanges}

        def fits(pattern: Pattern, code: str) -> bool:
            kind, _, options = code.partition(" with ")
            needed = set(filter(None, options.split(", ")))
            larger = _LARGER_OVERALL if kind == Wrongness.DRIFT else _LARGER
            return (
                kind == pattern.kind
                and all(needed <= traits[number] for number in pattern.requests)
                and len(pattern.requests) <= _OFTENER * extents[code] * len(traits) + _FEW_MORE
                and (pattern.ratio or 0) <= larger * extents.get(f"size of {code}", math.inf)
            )

        return all(any(fits(pattern, code) for code in extents) for pattern in self.patterns)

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
        if not (self.level and own and (ratio := own / self.level.error) > size):
            return []
        number, choice, step = rows.places[int(rows.exact["shortfall"].argmax())]
        text = f"the replies have {times(ratio)} times the error of run {self.level.run_id}"
        return [Wrong(Wrongness.DRIFT, number, choice, text, step, ratio)]

    def _shared_by(self, wrongs: Sequence[Wrong]) -> tuple[str, ...]:
        traits = {each.ask.number: traits_of(each.ask.options) for each in self.audit.exchanges}
        numbers = {wrong.request for wrong in wrongs}
        shared = set.intersection(*(traits[number] for number in numbers))
        shares = {name: sum(name in each for each in traits.values()) / len(traits) for name in shared}
        return tuple(sorted(name for name, share in shares.items() if share ** len(numbers) < _CHANCE))
