"""Baselines: what the passing runs of a series show, for each software and reference."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from packaging.version import InvalidVersion, Version
from sqlalchemy import BigInteger, ColumnElement, Connection, Executable, bindparam, cast, func, select

from farm.measure.positions import Positions
from farm.store.measurements import load_measurements
from farm.store.rows import insert_missing, intern, update_one
from farm.store.schema import baseline_records, evidence, improvements, runs, series
from farm.store.stored_runs import Run, latest_run, load_run, prompts_of

#: Runs kept as evidence for each prompt. More would sharpen the usual error by under 5% of its scatter.
EVIDENCE_RUNS = 20

#: The most that a baseline can show its runs to vary, and the most until it has `_SEVERAL` of them. Without
#: a cap, each fault that passed would widen the limit for the next. Set by judgement.
_MOST_SPREAD, _EARLY_SPREAD, _SEVERAL = 0.1, 0.05, 5

#: Whose baselines: a run's own series, the same settings on any hardware, or any series of its weights.
Reach = Literal["series", "family", "weights"]


@dataclass(frozen=True)
class Baseline:
    id: int
    series_id: int
    software_id: int
    engine_version: str
    precision: str
    verified: bool
    hardware: str
    #: When its first run was judged, which run that was, and its error.
    first_order: int
    first_run_id: int
    first_error: float | None
    #: When one of its runs was last clearly better than the series had been.
    improved_order: int | None
    #: It is the baseline as it stood at this place in the order of judging.
    mark: int


@dataclass(frozen=True)
class PastErrors:
    #: By prompt id, one entry for each run.
    errors: dict[int, list[Positions]]
    #: The deviation of log error from run to run.
    spread: float


def baselines_of(connection: Connection, run: Run, mark: int, reach: Reach = "series") -> list[Baseline]:
    """Those with a run's reference, as they stood at `mark`, the earliest first."""
    key = {"series": run.series_id, "family": run.family, "weights": run.weights_id}[reach]
    rows = connection.execute(
        _baselines_query(reach), {"key": key, "reference": run.reference_id, "mark": mark}
    )
    # Ties go by version, so that the order of a sweep's runs never matters.
    return sorted(
        (Baseline(*row) for row in rows),
        key=lambda b: (b.first_order, version_key(b.engine_version), b.software_id),
    )


@cache
def _baselines_query(reach: Reach) -> Executable:
    """Built once, since that takes far longer than running it."""
    record = baseline_records.c
    key = {"series": series.c.id, "family": series.c.family, "weights": series.c.weights_id}[reach]
    first = (
        select(runs.c.id)
        .where(runs.c.baseline_id == record.id, runs.c.judged_order <= bindparam("mark"))
        .order_by(runs.c.judged_order)
        .limit(1)
    )
    improved = select(func.max(improvements.c.judged_order)).where(
        improvements.c.baseline_id == record.id, improvements.c.judged_order <= bindparam("mark")
    )
    first_id, improved_order = (q.correlate(baseline_records).scalar_subquery() for q in (first, improved))
    trained = runs.alias()
    joined = baseline_records.join(series, series.c.id == record.series_id)
    return (
        select(record.id, record.series_id, record.software_id, record.engine_version, record.precision)
        .add_columns(record.verified, series.c.hardware)
        .add_columns(trained.c.judged_order, trained.c.id, trained.c.rms_error, improved_order)
        .add_columns(cast(bindparam("mark"), BigInteger))
        .select_from(joined.join(trained, trained.c.id == first_id))
        .where(record.reference_id == bindparam("reference"), key == bindparam("key"))
    )


@lru_cache(1024)
def version_key(version: str | None) -> tuple[Version, str]:
    try:
        return Version(version or "0"), ""
    except InvalidVersion:
        return Version("0"), version or ""


def nearest_first(run: Run, baselines: Iterable[Baseline]) -> list[Baseline]:
    """The run's own software, then earlier versions from the nearest back, then later ones."""
    ordered = sorted(baselines, key=lambda b: (version_key(b.engine_version), b.first_order, b.software_id))
    earlier = sum(version_key(b.engine_version) <= version_key(run.engine_version) for b in ordered)
    nearest = ordered[:earlier][::-1] + ordered[earlier:]
    return sorted(nearest, key=lambda b: b.software_id != run.software_id)


def in_force(run: Run, baselines: list[Baseline]) -> list[Baseline]:
    """Those that may vouch for a run. After an improvement, older ones serve only their own software."""
    level = max((b.improved_order or 0 for b in baselines), default=0)
    return [
        b
        for b in baselines
        if b.software_id == run.software_id or b.improved_order == level or b.first_order > level
    ]


def last_good(run: Run, baselines: list[Baseline]) -> Baseline | None:
    return next(iter(nearest_first(run, in_force(run, baselines))), None)


def prompts_in(connection: Connection, baseline: Baseline) -> set[int]:
    return _prompts_in(connection, baseline.id, evidence.c.judged_order <= baseline.mark)


def _prompts_in(connection: Connection, baseline_id: int, *conditions: ColumnElement[bool]) -> set[int]:
    query = select(evidence.c.prompt_id).distinct().filter_by(baseline_id=baseline_id)
    return set(connection.scalars(query.where(*conditions)))


def evidence_of(connection: Connection, baseline: Baseline) -> PastErrors:
    """For each prompt, the runs since the baseline last improved, or the earlier ones if it has no other."""
    query = (
        select(evidence).filter_by(baseline_id=baseline.id).where(evidence.c.judged_order <= baseline.mark)
    )
    rows = connection.execute(query.order_by(evidence.c.run_id)).all()
    since = baseline.improved_order or 0
    renewed = {row.prompt_id for row in rows if row.judged_order >= since}
    rows = [row for row in rows if row.judged_order >= since or row.prompt_id not in renewed]
    loaded = load_measurements(connection, (row.measurement_id for row in rows))
    errors: dict[int, list[Positions]] = defaultdict(list)
    run_ids: dict[int, list[int]] = defaultdict(list)
    for row in rows:
        errors[row.prompt_id].append(loaded[row.measurement_id])
        run_ids[row.prompt_id].append(row.run_id)
    return PastErrors(dict(errors), _spread(errors, run_ids))


def _spread(errors: dict[int, list[Positions]], run_ids: dict[int, list[int]]) -> float:
    """Runs are compared within each prompt, so that a change of prompts is not taken for noise."""
    offsets: dict[int, list[NDArray[np.float64]]] = defaultdict(list)
    for prompt_id, measured in errors.items():
        if len(set(map(len, measured))) == 1:
            logs = np.log(np.fmax([rows["rms_error"] for rows in measured], np.finfo(np.float64).tiny))
            for run_id, offset in zip(run_ids[prompt_id], logs - logs.mean(axis=0), strict=True):
                offsets[run_id].append(offset)
    levels = [np.concatenate(offsets[run_id]).mean() for run_id in sorted(offsets)]
    # Use the steps between consecutive runs. With the overall deviation, a slow rise in error would widen the
    # very margin that should catch it.
    spread = float(np.sqrt(np.mean(np.diff(levels) ** 2) / 2)) if len(levels) > 1 else 0.0
    return min(spread, _MOST_SPREAD if len(levels) >= _SEVERAL else _EARLY_SPREAD)


def same_bits(connection: Connection, run: Run, baselines: list[Baseline]) -> Run | None:
    """The first run of these baselines whose logits are this run's."""
    if not baselines:
        return None
    first = (
        select(runs.c.id)
        .where(runs.c.logits_hash == run.logits_hash, runs.c.judged_order <= baselines[0].mark)
        .where(runs.c.baseline_id.in_([baseline.id for baseline in baselines]))
        .order_by(runs.c.baseline_id, runs.c.judged_order)
        .limit(1)
    )
    found = connection.scalar(first)
    return None if found is None else load_run(connection, found)


def latest_run_in(connection: Connection, baseline: Baseline) -> Run | None:
    return latest_run(connection, runs.c.baseline_id == baseline.id, runs.c.judged_order <= baseline.mark)


def latest_usual_error(connection: Connection, series_id: int) -> tuple[str, float] | None:
    """The precision and usual error of a series' newest baseline."""
    record = baseline_records.c
    query = select(record.precision, record.usual_error).filter_by(series_id=series_id)
    query = query.where(record.run_count > 0, record.usual_error.is_not(None))
    row = connection.execute(query.order_by(record.id.desc()).limit(1)).first()
    return row and (row.precision, row.usual_error)


def train(connection: Connection, run: Run, order: int, *, verified: bool, sets_level: bool) -> None:
    """`sets_level` starts the baseline's evidence afresh, and holds other software to it."""
    key = {"series_id": run.series_id, "reference_id": run.reference_id, "software_id": run.software_id}
    facts = {"engine_version": run.engine_version, "precision": run.precision, "verified": verified}
    baseline_id, _ = intern(connection, baseline_records, key, run_count=0, **facts)
    update_one(connection, runs, run.id, baseline_id=baseline_id)
    prompts = prompts_of(connection, run.id)
    had = _prompts_in(connection, baseline_id)
    # A baseline is verified only if all its prompts are.
    own = {prompt.prompt_id for prompt in prompts}
    settles = own >= had if verified else not own <= had
    shared = {"baseline_id": baseline_id, "run_id": run.id, "judged_order": order}
    if sets_level:
        connection.execute(improvements.insert().values(shared))
    since = _last_improved(connection, baseline_id, order)
    counted = (
        select(evidence.c.prompt_id, func.count())
        .filter_by(baseline_id=baseline_id)
        .where(evidence.c.judged_order.between(since, order))
        .group_by(evidence.c.prompt_id)
    )
    counts = Counter({row[0]: row[1] for row in connection.execute(counted)})
    rows = [
        shared | {"prompt_id": prompt.prompt_id, "measurement_id": prompt.measurement_id}
        for prompt in prompts
        if counts[prompt.prompt_id] < EVIDENCE_RUNS
    ]
    insert_missing(connection, evidence, rows)
    _recount(connection, baseline_id, 1, learned=bool(rows), **({"verified": verified} if settles else {}))


def untrain(connection: Connection, run: Run) -> None:
    """Take a run out of its baseline, before it is judged again."""
    if run.baseline_id is not None:
        update_one(connection, runs, run.id, baseline_id=None)
        connection.execute(improvements.delete().filter_by(run_id=run.id))
        dropped = connection.execute(evidence.delete().filter_by(run_id=run.id)).rowcount
        _recount(connection, run.baseline_id, -1, learned=bool(dropped))


def _last_improved(connection: Connection, baseline_id: int, order: int | None = None) -> int:
    query = select(func.max(improvements.c.judged_order)).filter_by(baseline_id=baseline_id)
    return connection.scalar(query.where(improvements.c.judged_order <= order) if order else query) or 0


def _recount(
    connection: Connection, baseline_id: int, change: int, *, learned: bool, **values: object
) -> None:
    if learned:
        witnesses = select(evidence.c.run_id).filter_by(baseline_id=baseline_id)
        witnesses = witnesses.where(evidence.c.judged_order >= _last_improved(connection, baseline_id))
        errors = connection.scalars(select(runs.c.rms_error).where(runs.c.id.in_(witnesses))).all()
        values["usual_error"] = float(np.median(errors)) if errors else None
        values["spread"] = float(np.std(errors, ddof=1)) if len(set(errors)) > 1 else 0.0
    update = baseline_records.update().filter_by(id=baseline_id)
    connection.execute(update.values(run_count=baseline_records.c.run_count + change, **values))
