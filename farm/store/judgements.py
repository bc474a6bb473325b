"""Judgements as they are recorded: each run's verdict, the prompts that it failed on, and its wrong bits."""

from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass
from functools import cache

from sqlalchemy import Connection, Executable, bindparam, func, select

from farm.store.columns import now
from farm.store.rows import insert_one, update_one
from farm.store.schema import failed_prompts, judgements, run_prompts, runs, sweeps
from farm.store.stored_runs import Run, load_runs, prompts_of
from farm.verdict.decide import Decision
from farm.version import VERSION


@dataclass(frozen=True)
class Repeat:
    """Bits of one run that an earlier run failed with."""

    failed: Run
    prompts: frozenset[int]


def append_judgement(
    connection: Connection, run: Run, decision: Decision, finding_id: int | None, order: int
) -> None:
    judgement_id = insert_one(
        connection,
        judgements,
        run_id=run.id,
        judged_at=now(),
        farm_version=VERSION,
        verdict=decision.verdict,
        reason=decision.reason,
        symptoms=decision.symptoms,
        reference_id=run.reference_id,
        finding_id=finding_id,
        allowed_by=decision.allowed_by,
        change=decision.change,
        unverified=decision.unverified,
        likely_cause=next((symptom.cause for symptom in decision.symptoms if symptom.cause), None),
        compared_with=decision.basis,
        error_ratio=decision.error_ratio,
        detectable_ratio=decision.detectable_ratio,
        detectable_scale=decision.detectable_scale,
    )
    update_one(connection, runs, run.id, judgement_id=judgement_id, judged_order=order)


def record_failure(
    connection: Connection, run: Run, failed: Set[int], condemned: Set[int], *, jointly: bool
) -> None:
    """Replaces what an earlier judgement of the run recorded."""
    if run.symptoms:
        connection.execute(failed_prompts.delete().filter_by(run_id=run.id))
    if failed:
        wrong = {p.prompt_id: p.matrix_id for p in prompts_of(connection, run.id) if p.prompt_id in condemned}
        rows = [
            {"run_id": run.id, "prompt_id": p, "matrix_id": wrong.get(p)} for p in sorted(failed | condemned)
        ]
        connection.execute(failed_prompts.insert().values(jointly=jointly), rows)


def failed_in(connection: Connection, run_ids: Iterable[int]) -> frozenset[int]:
    """The prompts that any of these runs failed on."""
    query = select(failed_prompts.c.prompt_id).distinct().where(failed_prompts.c.run_id.in_(run_ids))
    return frozenset(connection.scalars(query))


@cache
def _repeats_query() -> Executable:
    wrong, mine, failed = failed_prompts.c, run_prompts.c, runs.alias()
    return (
        select(mine.run_id, wrong.run_id, wrong.prompt_id, wrong.jointly)
        .select_from(runs.join(run_prompts))
        .join(failed_prompts, (wrong.matrix_id == mine.matrix_id) & (wrong.prompt_id == mine.prompt_id))
        .join(failed, failed.c.id == wrong.run_id)
        .where(runs.c.sweep_id == bindparam("sweep"), failed.c.sweep_id != bindparam("sweep"))
    )


def repeats_in(connection: Connection, sweep_id: int) -> dict[int, list[Repeat]]:
    """By run of a sweep: the bits that it shares with failed runs of other sweeps, the earliest first."""
    shared: dict[tuple[int, int, bool], set[int]] = defaultdict(set)
    for run_id, failed_id, prompt_id, jointly in connection.execute(_repeats_query(), {"sweep": sweep_id}):
        shared[failed_id, run_id, jointly].add(prompt_id)
    if not shared:
        return {}
    wrong = failed_prompts.c
    earlier = load_runs(connection, {failed_id for failed_id, _, _ in shared})
    counted = select(wrong.run_id, func.count(wrong.matrix_id)).where(wrong.run_id.in_(earlier))
    whole = {run_id: count for run_id, count in connection.execute(counted.group_by(wrong.run_id))}  # noqa: C416
    repeats = defaultdict(list)
    for (failed_id, run_id, jointly), prompts in sorted(shared.items()):
        if not jointly or len(prompts) == whole[failed_id]:
            repeats[run_id].append(Repeat(earlier[failed_id], frozenset(prompts)))
    return repeats


def has_failed_against(
    connection: Connection, series_id: int | None, bases: Iterable[str], mark: int
) -> bool:
    """Whether a run of the series had, by `mark`, been filed under a finding on one of these bases."""
    query = (
        select(runs.c.id)
        .join(judgements, judgements.c.id == runs.c.judgement_id)
        .where(runs.c.series_id == series_id, runs.c.judged_order <= mark)
        .where(judgements.c.finding_id.is_not(None), judgements.c.compared_with.in_(bases))
    )
    return connection.scalar(query.limit(1)) is not None


def judged_sweeps(connection: Connection, weights_id: int | None = None) -> list[int]:
    """In the order of their first judgement, since each rests on those before it."""
    first = select(func.min(runs.c.judged_order)).where(runs.c.sweep_id == sweeps.c.id).scalar_subquery()
    query = select(sweeps.c.id).where(sweeps.c.judged_order.is_not(None)).order_by(first)
    if weights_id is not None:
        query = query.where(sweeps.c.id.in_(select(runs.c.sweep_id).filter_by(weights_id=weights_id)))
    return list(connection.scalars(query))
