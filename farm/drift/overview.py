"""Baselines and distances summed up for each engine version and hardware class, over all models and paths."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import median
from typing import Self

from farm.drift.pairs import Pair
from farm.store.baselines import version_key
from farm.store.pairs import Distance, Level
from farm.store.stored_runs import Run
from farm.verdict.words import PASSES


@dataclass(frozen=True)
class Platform:
    engine: str
    version: str
    hardware: str

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(run.engine, str(run.engine_version), str(run.hardware))

    def __lt__(self, other: Self) -> bool:
        mine, theirs = ((p.engine, version_key(p.version), p.hardware) for p in (self, other))
        return mine < theirs


@dataclass(frozen=True)
class Typical:
    """Medians over the baselines of one platform and precision."""

    baseline_count: int
    usual_error: float
    mean_kl: float


@dataclass(frozen=True)
class PlatformGap:
    """All the pairs between two platforms."""

    count: int
    identical_count: int
    #: The pair that is furthest apart, for what its baselines predict.
    pair: Pair
    distance: Distance

    @property
    def identical(self) -> bool:
        return self.identical_count == self.count


def precision_of(run: Run) -> str:
    return run.quant if run.precision == "quantised" and run.quant else str(run.precision)


def typical(runs: Iterable[Run], levels: Mapping[int, Level]) -> dict[Platform, dict[str, Typical]]:
    """By platform and precision. Runs that count towards no baseline are left out."""
    found: dict[Platform, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        level = levels.get(run.baseline_id or 0)
        if level and level.usual_error is not None and run.mean_kl is not None:
            found[Platform.of(run)][precision_of(run)].append((level.usual_error, run.mean_kl))
    return {
        platform: {
            precision: Typical(len(figures), *map(median, zip(*figures, strict=True)))
            for precision, figures in sorted(found[platform].items(), key=lambda item: min(item[1]))
        }
        for platform in sorted(found)
    }


def gaps(distances: Mapping[Pair, Distance]) -> dict[tuple[Platform, Platform], PlatformGap]:
    """The lesser platform is first. Both are the same for targets that differ only in their settings."""
    groups: dict[tuple[Platform, Platform], list[Pair]] = defaultdict(list)
    for pair in distances:
        first, second = sorted(map(Platform.of, (pair.a, pair.b)))
        groups[first, second].append(pair)
    found = {}
    for key in sorted(groups):
        worst = max(groups[key], key=lambda pair: _urgency(distances[pair]))
        identical = sum(distances[pair].identical for pair in groups[key])
        found[key] = PlatformGap(len(groups[key]), identical, worst, distances[worst])
    return found


def _urgency(distance: Distance) -> tuple[bool, float, float]:
    if distance.rms_error is None:
        return True, math.inf, 0
    return not distance.identical, distance.ratio or 0, distance.rms_error


def is_normal(pair: Pair, distance: Distance) -> bool | None:
    """Two runs that are each within rounding of the reference are a normal distance apart.

    None if nothing has confirmed that of both. It rests on their verdicts, and so adds no rule of its own.
    """
    if distance.identical:
        return True
    runs = (pair.a, pair.b)
    if any(run.is_faulty for run in runs):
        return False
    return all(run.verdict in PASSES for run in runs) or None
