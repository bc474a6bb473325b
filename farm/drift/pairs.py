"""Which runs are set side by side, and which pairs of them are measured."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from farm.plan import content_hash
from farm.store.baselines import version_key
from farm.store.database import Connection
from farm.store.pairs import Distance, latest_runs, load_distances
from farm.store.stored_runs import Run, sweep_runs
from farm.store.sweep_history import grade
from farm.store.sweeps import load_sweep
from farm_workers.interface import AUDIT_PATHS

#: Of like runs on one path, only the most recent are paired. This many make 28 pairs.
MOST_RUNS = 8


@dataclass(frozen=True, eq=False)
class Pair:
    """Two like runs on one path. Within a series, A has the older version."""

    a: Run
    b: Run

    @cached_property
    def hash(self) -> str:
        """A night that repeats the software and the bits of both has the same hash."""
        return content_hash([[run.series_id, run.software_id, run.logits_hash] for run in (self.a, self.b)])


def newest(runs: Iterable[Run]) -> list[Run]:
    """Of the runs that have logits, the last of each series and software; the oldest first."""
    scored = sorted((run for run in runs if run.logits_hash and run.reference_id), key=lambda run: run.id)
    last = {(run.series_id, run.software_id): run for run in scored if run.path not in AUDIT_PATHS}
    return sorted(last.values(), key=lambda run: run.id)


def runs_in_view(connection: Connection, sweep_id: int | None) -> list[Run]:
    """One sweep's runs, or with no sweep the latest of the whole archive."""
    if sweep_id is None:
        return newest(latest_runs(connection))
    load_sweep(connection, sweep_id)
    return newest(sweep_runs(connection, sweep_id))


def like_groups(runs: Iterable[Run]) -> list[list[Run]]:
    """The runs that rounding alone should separate: those of one model, path, precision and quantisation."""
    groups: dict[object, list[Run]] = defaultdict(list)
    # A year gives each series a dozen versions, whose settings need be read only once.
    grades: dict[object, str] = {}
    for run in runs:
        if (key := (run.series_id, run.precision, run.quant, run.dtype)) not in grades:
            grades[key] = grade(run)
        groups[run.weights_id, run.path, grades[key]].append(run)
    return list(groups.values())


def order(run: Run) -> tuple[object, ...]:
    """It does not depend on which ran last, so a pair keeps its direction from night to night."""
    return run.engine, version_key(run.engine_version), run.series_id, run.software_id


def all_pairs(runs: Iterable[Run]) -> list[Pair]:
    return [pair for group in like_groups(runs) for pair in _among(group[-MOST_RUNS:])]


def pairs_of_sweep(connection: Connection, sweep_id: int) -> list[Pair]:
    """Those worth measuring before logits are pruned, at a cost that does not grow with the history.

    Each run is paired with the latest of every other series, and with its own series' previous software.
    """
    own = newest(sweep_runs(connection, sweep_id))
    found: dict[str, Pair] = {}
    for group in like_groups(newest([*latest_runs(connection, {run.weights_id for run in own}), *own])):
        latest = {run.series_id: run for run in group}
        earlier = {run.series_id: run for run in group if run.sweep_id != sweep_id}
        current = [run for run in group if run.sweep_id == sweep_id or run is latest[run.series_id]]
        pairs = list(_among(current[-MOST_RUNS:]))
        for run in current[-MOST_RUNS:]:
            if (before := earlier.get(run.series_id, run)) is not run:
                pairs += _among([before, run])
        found |= {pair.hash: pair for pair in pairs if sweep_id in (pair.a.sweep_id, pair.b.sweep_id)}
    return list(found.values())


def stored(connection: Connection, pairs: Sequence[Pair]) -> dict[Pair, Distance]:
    found = load_distances(connection, (pair.hash for pair in pairs))
    return {pair: found[pair.hash] for pair in pairs if pair.hash in found}


def _among(runs: Iterable[Run]) -> Iterator[Pair]:
    return (Pair(a, b) for a, b in combinations(sorted(runs, key=order), 2))
