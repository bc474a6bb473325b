"""Verdicts and usual errors by hardware and engine version, and the distances between those."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from farm.drift.overview import Platform, PlatformGap, Typical, gaps, is_normal, typical
from farm.drift.pairs import all_pairs, newest, stored
from farm.report import scope
from farm.report.scope import Some, tally
from farm.store.baselines import version_key
from farm.store.database import Connection
from farm.store.history import VersionOutcome
from farm.store.pairs import levels
from farm.store.stored_runs import load_runs

#: Multiples of the predicted distance at which the heat map's colour deepens.
_HEAT_STEPS = (1.5, 4)


@dataclass(frozen=True)
class GridCell:
    #: The most urgent verdict first.
    tally: dict[str, int]
    #: The models that have it.
    models: list[str]
    #: By precision.
    usual: Mapping[str, Typical]
    #: The nearest earlier version on this hardware that it has been measured against, and how far it is.
    previous: tuple[str, PlatformGap] | None

    @property
    def verdict(self) -> str:
        return next(iter(self.tally))


@dataclass(frozen=True)
class Grid:
    engine: str
    versions: Some[str]
    #: By hardware: a cell for each version, or None where it did not run.
    rows: dict[str, list[GridCell | None]]


@dataclass(frozen=True)
class HeatCell:
    gap: PlatformGap

    @property
    def normal(self) -> bool | None:
        return is_normal(self.gap.pair, self.gap.distance)

    @property
    def level(self) -> int:
        """From 0 to 4, as the page's colours go."""
        if self.gap.identical:
            return 0
        ratio = self.gap.distance.ratio
        return 4 if self.normal is False else 1 + sum((ratio or 0) > step for step in _HEAT_STEPS)


@dataclass(frozen=True)
class HeatMap:
    platforms: Some[Platform]
    #: Row i has a cell for each platform up to i, or None where the two have no pair.
    rows: list[list[HeatCell | None]]


class Overview:
    """The grids and the heat map. It reads only the distances that are stored, so it never reads logits."""

    def __init__(self, connection: Connection, standings: Sequence[VersionOutcome]) -> None:
        self._standings = standings
        runs = newest(load_runs(connection, [run.id for run in standings]).values())
        self._usual = typical(runs, levels(connection))
        self._gaps = gaps(stored(connection, all_pairs(runs)))

    def grids(self) -> list[Grid]:
        by_engine: dict[str, list[VersionOutcome]] = defaultdict(list)
        for run in self._standings:
            by_engine[run.engine].append(run)
        return [self._grid(engine, runs) for engine, runs in sorted(by_engine.items())]

    def heat_map(self) -> HeatMap | None:
        paired = {platform for key in self._gaps for platform in key}
        recent = dict.fromkeys(
            Platform(r.engine, r.engine_version, r.hardware) for r in self._standings[::-1]
        )
        chosen = Some.first([each for each in recent if each in paired], scope.MOST_PLATFORMS)
        shown = sorted(chosen.shown)
        rows = [
            [HeatCell(gap) if (gap := self._gaps.get((a, b))) else None for a in shown[: place + 1]]
            for place, b in enumerate(shown)
        ]
        return HeatMap(Some(shown, chosen.left_out), rows) if shown else None

    def _grid(self, engine: str, runs: Sequence[VersionOutcome]) -> Grid:
        # The versions in use lately, not the highest: a job may stay on an old one.
        recent = Some.first(
            list(dict.fromkeys(r.engine_version for r in reversed(runs))), scope.MOST_VERSIONS
        )
        # Versions that are no numbers, such as commits, keep the order in which they ran.
        versions = list(reversed(recent.shown))
        versions.sort(key=lambda version: version_key(version)[0])
        places: dict[tuple[str, str], list[VersionOutcome]] = defaultdict(list)
        for run in runs:
            if run.engine_version in versions:
                places[run.hardware, run.engine_version].append(run)
        rows = {
            hardware: [
                self._cell(places.get((hardware, version), ()), Platform(engine, version, hardware))
                for version in versions
            ]
            for hardware in sorted({hardware for hardware, _ in places})
        }
        return Grid(engine, Some(versions, recent.left_out), rows)

    def _cell(self, runs: Sequence[VersionOutcome], here: Platform) -> GridCell | None:
        if not runs:
            return None
        counts = tally([run.shown for run in runs])
        worst = next(iter(counts))
        earlier = [
            (a.version, gap)
            for (a, b), gap in self._gaps.items()
            if b == here != a and (a.engine, a.hardware) == (here.engine, here.hardware)
        ]
        models = sorted({run.model for run in runs if run.shown == worst})
        return GridCell(counts, models, self._usual.get(here, {}), earlier[-1] if earlier else None)
