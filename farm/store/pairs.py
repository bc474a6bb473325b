"""The latest run of each series and software, and the stored distances between pairs of such runs."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import islice

from sqlalchemy import Connection, func, select

from farm.store.findings import MemberState
from farm.store.rows import insert_missing, select_fields
from farm.store.schema import baseline_records, finding_series, pairs, runs, series
from farm.store.stored_runs import Run, find_runs

_BATCH = 1000


@dataclass(frozen=True)
class Level:
    """What a baseline has learned."""

    id: int
    usual_error: float | None
    spread: float | None
    run_count: int
    verified: bool


@dataclass(frozen=True)
class Distance:
    """Run B measured against run A, on the prompts that both have."""

    hash: str
    a_run_id: int
    b_run_id: int
    position_count: int
    identical: bool
    mean_kl: float | None
    rms_error: float | None
    max_abs_diff: float | None
    top1_flips: int
    predicted_kl: float | None
    predicted_error: float | None

    @property
    def ratio(self) -> float | None:
        """The error as a multiple of the predicted one. None where either is not known."""
        known = self.rms_error is not None and self.rms_error >= 0
        return (self.rms_error or 0) / self.predicted_error if known and self.predicted_error else None


def latest_runs(connection: Connection, weights_ids: Iterable[int] | None = None) -> list[Run]:
    """The last run of each baseline, and of each series that still shows a finding."""
    last = select(runs.c.id).where(runs.c.baseline_id == baseline_records.c.id)
    last = last.order_by(runs.c.judged_order.desc(), runs.c.id.desc()).limit(1).correlate(baseline_records)
    passing = select(last.scalar_subquery()).select_from(baseline_records.join(series))
    failing = select(finding_series.c.run_id).join(series, series.c.id == finding_series.c.series_id)
    chosen = [] if weights_ids is None else [series.c.weights_id.in_(weights_ids)]
    ids = passing.where(baseline_records.c.run_count > 0, *chosen).union(
        failing.where(finding_series.c.state != MemberState.CLEARED, *chosen)
    )
    # A call is shown by the run that it is part of.
    whole = select(func.coalesce(runs.c.call_of, runs.c.id)).where(runs.c.id.in_(select(ids.subquery())))
    return find_runs(connection, runs.c.id.in_(whole.correlate(None)))


def levels(connection: Connection) -> dict[int, Level]:
    query = select_fields(Level, baseline_records).where(baseline_records.c.run_count > 0)
    return {row.id: Level(*row) for row in connection.execute(query)}


def load_distances(connection: Connection, hashes: Iterable[str]) -> dict[str, Distance]:
    found: dict[str, Distance] = {}
    remaining = iter(hashes)
    while batch := list(islice(remaining, _BATCH)):
        rows = connection.execute(select_fields(Distance, pairs).where(pairs.c.hash.in_(batch)))
        found |= {row.hash: Distance(*row) for row in rows}
    return found


def store_distances(connection: Connection, distances: Sequence[Distance]) -> None:
    insert_missing(connection, pairs, [asdict(distance) for distance in distances])
