"""Verdicts by hardware and engine version."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from farm.report import scope
from farm.report.scope import Some, tally
from farm.store.baselines import version_key
from farm.store.history import Standing


@dataclass(frozen=True)
class Cell:
    #: The most urgent verdict first.
    tally: dict[str, int]
    #: The models that have it.
    models: list[str]

    @property
    def verdict(self) -> str:
        return next(iter(self.tally))


@dataclass(frozen=True)
class Grid:
    engine: str
    versions: Some[str]
    #: By hardware: a cell for each version, or None where it did not run.
    rows: dict[str, list[Cell | None]]


def grids(standings: Sequence[Standing]) -> list[Grid]:
    by_engine: dict[str, list[Standing]] = defaultdict(list)
    for run in standings:
        by_engine[run.engine].append(run)
    return [_grid(engine, runs) for engine, runs in sorted(by_engine.items())]


def _grid(engine: str, runs: Sequence[Standing]) -> Grid:
    # The versions in use lately, not the highest: a job may stay on an old one.
    recent = Some.first(list(dict.fromkeys(r.engine_version for r in reversed(runs))), scope.MOST_VERSIONS)
    # Versions that are no numbers, such as commits, keep the order in which they ran.
    versions = list(reversed(recent.shown))
    versions.sort(key=lambda version: version_key(version)[0])
    places: dict[tuple[str, str], list[Standing]] = defaultdict(list)
    for run in runs:
        if run.engine_version in versions:
            places[run.hardware, run.engine_version].append(run)
    rows = {
        hardware: [_cell(places.get((hardware, version), ())) for version in versions]
        for hardware in sorted({hardware for hardware, _ in places})
    }
    return Grid(engine, Some(versions, recent.left_out), rows)


def _cell(runs: Sequence[Standing]) -> Cell | None:
    counts = tally([run.shown for run in runs])
    worst = next(iter(counts), None)
    return Cell(counts, sorted({run.model for run in runs if run.shown == worst})) if runs else None
