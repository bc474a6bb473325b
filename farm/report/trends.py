"""Each series' error over time, with its baseline's band and its changes of software."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from math import inf

from farm.report import scope
from farm.report.scope import URGENCY, Some, tally
from farm.store.catalogue import load_facts
from farm.store.database import Connection
from farm.store.history import Period, Point, VersionOutcome, points_of
from farm.store.stored_runs import Run, load_runs


@dataclass(frozen=True)
class Trend:
    #: The most urgent run of its last sweep.
    run: Run
    points: Sequence[Point]
    times: Mapping[int, datetime]
    #: By sweep: the lowest and highest error that its baseline expects.
    band: dict[int, tuple[float, float]]
    #: By sweep: the software that arrived with it.
    changes: dict[int, str]

    @property
    def measured(self) -> bool:
        """False for an audit, which has no logits, and for a series that has never been scored."""
        return any(point.rms_error is not None for point in self.points)

    @property
    def tally(self) -> dict[str, int]:
        return tally([point.verdict for point in self.points])


def most_urgent(standings: Sequence[VersionOutcome]) -> list[int]:
    """A run from each series' last sweep. Those that need a look come first, then the most recent."""
    last: dict[int, VersionOutcome] = {}
    for run in sorted(standings, key=lambda run: (run.sweep_id, -URGENCY.index(run.shown))):
        last[run.series_id] = run

    def place(run: VersionOutcome) -> tuple[int, bool, int, int]:
        failing = min(URGENCY.index(run.shown), URGENCY.index("new"))
        return failing, run.shown == "skipped", -run.sweep_id, run.id

    return [run.id for run in sorted(last.values(), key=place)]


def trends(connection: Connection, period: Period, run_ids: Sequence[int]) -> Some[Trend]:
    """Of these runs' series."""
    kept = Some.first(run_ids, scope.MOST_SERIES)
    found = load_runs(connection, kept.shown)
    points = points_of(connection, period, [run.series_id for run in found.values()])
    facts = cache(partial(load_facts, connection))
    made = []
    for run in map(found.__getitem__, kept.shown):
        own = points[run.series_id]
        made.append(Trend(run, own, period.times, dict(_band(own)), dict(_changes(own, facts))))
    return Some(made, kept.left_out)


def _band(points: Sequence[Point]) -> Iterator[tuple[int, tuple[float, float]]]:
    """A sweep that trained no baseline keeps the band of the one before, which it was held against."""
    band = None
    trained: dict[int, tuple[float, float]] = {}
    for point in points:
        if usual := point.usual_error:
            ratio, (low, high) = point.detectable_ratio or 1.0, trained.get(point.sweep_id, (inf, 0.0))
            trained[point.sweep_id] = min(low, usual / ratio), max(high, usual * ratio)
    for sweep_id in dict.fromkeys(point.sweep_id for point in points):
        band = trained.get(sweep_id, band)
        if band:
            yield sweep_id, band


def _changes(points: Sequence[Point], facts: Callable[[int], Mapping[str, str]]) -> Iterator[tuple[int, str]]:
    """Target by target, so that two that take turns in one series are not a change every night.

    A sweep has room for one label, so its most urgent run comes last. A skipped run has no mark to label.
    """
    latest: dict[str, int] = {}
    ran = (point for point in points if point.verdict != "skipped")
    for point in sorted(ran, key=lambda point: (point.sweep_id, -URGENCY.index(point.verdict))):
        before = latest.get(point.target)
        if before is None and point.software_id not in latest.values():
            yield point.sweep_id, facts(point.software_id).get("engine_version", "unknown")
        elif before is not None and before != point.software_id:
            yield point.sweep_id, _what_arrived(facts(before), facts(point.software_id))
        latest[point.target] = point.software_id


def _what_arrived(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    changed = [key for key in sorted(before.keys() | after.keys()) if before.get(key) != after.get(key)]
    if "engine_version" in changed:
        return after.get("engine_version", "unknown")
    return f"{changed[0]} {after.get(changed[0], 'removed')}"
