"""Baselines: what the passing runs of a series show, for each software and reference."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, Executable, bindparam, func, select

from farm.measure.positions import Positions
from farm.store.measurements import load_measurements
from farm.store.records import Run, load_run, prompts_of
from farm.store.rows import insert_missing, intern
from farm.store.schema import baseline_records, evidence, runs, series

#: Runs kept as evidence for each prompt. More would sharpen the usual error by under 5% of its scatter.
EVIDENCE_RUNS = 20


@dataclass(frozen=True)
class Baseline:
    id: int
    series_id: int
    software_id: int
    engine_version: str
    precision: str
    verified: bool
    hardware: str
    #: When its first run was judged, and which run that was.
    first_order: int
    first_run_id: int


@dataclass(frozen=True)
class Evidence:
    #: By prompt id, one entry for each run.
    errors: dict[int, list[Positions]]
    #: The deviation of log error from run to run.
    spread: float


def baselines_of(connection: Connection, run: Run, mark: int, *, peers: bool = False) -> list[Baseline]:
    """A run's series' baselines as they stood at `mark`, or those of the same settings on other hardware."""
    values = {"series": run.series_id, "family": run.family, "reference": run.reference_id, "mark": mark}
    return [Baseline(*row) for row in connection.execute(_baselines_query(peers), values)]


@cache
def _baselines_query(peers: bool) -> Executable:
    """Built once, since that takes far longer than running it."""
    record = baseline_records.c
    which: list[ColumnElement[bool]] = [series.c.id == bindparam("series")]
    if peers:
        which = [series.c.family == bindparam("family"), series.c.id != bindparam("series")]
    first = (
        select(runs.c.id)
        .where(runs.c.baseline_id == record.id, runs.c.judged_order <= bindparam("mark"))
        .order_by(runs.c.judged_order)
        .limit(1)
        .correlate(baseline_records)
        .scalar_subquery()
    )
    trained = runs.alias()
    joined = baseline_records.join(series, series.c.id == record.series_id)
    return (
        select(record.id, record.series_id, record.software_id, record.engine_version, record.precision)
        .add_columns(record.verified, series.c.hardware, trained.c.judged_order, trained.c.id)
        .select_from(joined.join(trained, trained.c.id == first))
        .where(record.reference_id == bindparam("reference"), *which)
    )


def evidence_of(connection: Connection, baseline_id: int, mark: int) -> Evidence:
    query = select(evidence.c.prompt_id, evidence.c.run_id, evidence.c.measurement_id).filter_by(
        baseline_id=baseline_id
    )
    rows = connection.execute(query.where(evidence.c.judged_order <= mark)).all()
    loaded = load_measurements(connection, (row.measurement_id for row in rows))
    errors: dict[int, list[Positions]] = defaultdict(list)
    run_ids: dict[int, list[int]] = defaultdict(list)
    for row in rows:
        errors[row.prompt_id].append(loaded[row.measurement_id])
        run_ids[row.prompt_id].append(row.run_id)
    return Evidence(dict(errors), _spread(errors, run_ids))


def _spread(errors: dict[int, list[Positions]], run_ids: dict[int, list[int]]) -> float:
    """Runs are compared within each prompt, so that a change of prompts is not taken for noise."""
    offsets: dict[int, list[NDArray[np.float64]]] = defaultdict(list)
    for prompt_id, measured in errors.items():
        logs = np.log(np.fmax(np.stack(measured)["rms_error"], np.finfo(np.float64).tiny))
        for run_id, offset in zip(run_ids[prompt_id], logs - logs.mean(axis=0), strict=True):
            offsets[run_id].append(offset)
    levels = [np.concatenate(offsets[run_id]).mean() for run_id in sorted(offsets)]
    # From one run to the next, or a creep would widen the margin that is meant to catch it.
    return float(np.sqrt(np.mean(np.diff(levels) ** 2) / 2)) if len(levels) > 1 else 0.0


def same_bits(connection: Connection, run: Run, baselines: list[Baseline], mark: int) -> Run | None:
    """The first run of these baselines whose logits are this run's."""
    first = (
        select(runs.c.id)
        .where(runs.c.logits_hash == run.logits_hash, runs.c.judged_order <= mark)
        .where(runs.c.baseline_id.in_([baseline.id for baseline in baselines]))
        .order_by(runs.c.baseline_id, runs.c.judged_order)
        .limit(1)
    )
    found = connection.scalar(first) if baselines else None
    return None if found is None else load_run(connection, found)


def train(connection: Connection, run: Run, order: int, *, verified: bool) -> None:
    key = {"series_id": run.series_id, "reference_id": run.reference_id, "software_id": run.software_id}
    facts = {"engine_version": run.engine_version, "precision": run.precision, "verified": verified}
    baseline_id, _ = intern(connection, baseline_records, key, run_count=0, **facts)
    connection.execute(runs.update().filter_by(id=run.id).values(baseline_id=baseline_id))
    counted = (
        select(evidence.c.prompt_id, func.count())
        .filter_by(baseline_id=baseline_id)
        .group_by(evidence.c.prompt_id)
    )
    counts = Counter({row[0]: row[1] for row in connection.execute(counted)})
    shared = {"baseline_id": baseline_id, "run_id": run.id, "judged_order": order}
    rows = [
        shared | {"prompt_id": prompt.prompt_id, "measurement_id": prompt.measurement_id}
        for prompt in prompts_of(connection, run.id)
        if counts[prompt.prompt_id] < EVIDENCE_RUNS
    ]
    insert_missing(connection, evidence, rows)
    _recount(connection, baseline_id, 1, learned=bool(rows), **({"verified": True} if verified else {}))


def untrain(connection: Connection, run: Run) -> None:
    """Take a run out of its baseline, before it is judged again."""
    if run.baseline_id is not None:
        connection.execute(runs.update().filter_by(id=run.id).values(baseline_id=None))
        dropped = connection.execute(evidence.delete().filter_by(run_id=run.id)).rowcount
        _recount(connection, run.baseline_id, -1, learned=bool(dropped))


def _recount(
    connection: Connection, baseline_id: int, change: int, *, learned: bool, **values: object
) -> None:
    if learned:
        witnesses = select(evidence.c.run_id).filter_by(baseline_id=baseline_id)
        errors = connection.scalars(select(runs.c.rms_error).where(runs.c.id.in_(witnesses))).all()
        values["usual_error"] = float(np.median(errors)) if errors else None
        values["spread"] = float(np.std(errors, ddof=1)) if len(set(errors)) > 1 else 0.0
    update = baseline_records.update().filter_by(id=baseline_id)
    connection.execute(update.values(run_count=baseline_records.c.run_count + change, **values))
