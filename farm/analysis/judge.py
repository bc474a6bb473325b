"""Judges a sweep, and records its verdicts, baselines and findings in one transaction."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from sqlalchemy import Connection

from farm.analysis.allowances import same_pattern
from farm.analysis.assess import assess_sweep
from farm.analysis.assessment import Assessment
from farm.analysis.blame import blame, doubted_references
from farm.analysis.findings import Ledger
from farm.analysis.history import History
from farm.analysis.notes import series_notes
from farm.store.baselines import train, untrain
from farm.store.columns import now
from farm.store.database import exclusive
from farm.store.findings import last_event, members_in
from farm.store.records import Run, load_run
from farm.store.rows import insert_one
from farm.store.schema import judgements, runs
from farm.store.sweeps import add_notes, last_judged_order, update_sweep
from farm.verdict.words import SOUND
from farm.version import VERSION


@dataclass(frozen=True)
class Draft:
    """A sweep's assessments, made in a reading transaction so that no other writer waits for them."""

    sweep_id: int
    assessments: Mapping[int, Assessment]
    #: What they rest on that can still change. The rest of history is fixed at the sweep's mark.
    runs: list[Run]
    last_event: int | None


def draft(connection: Connection, sweep_id: int) -> Draft:
    event = last_event(connection)
    history = History(connection, sweep_id)
    return Draft(sweep_id, assess_sweep(history), history.runs, event)


def suspects(connection: Connection, drafted: Draft) -> list[Run]:
    """Regressions worth running again: those that no open finding accounts for, and have had no rerun."""
    failed = [run for run in drafted.runs if run.id in drafted.assessments and run.rerun_of is None]
    failed = [run for run in failed if drafted.assessments[run.id].verdict == "regression"]
    if not failed:
        return []
    history = History(connection, drafted.sweep_id)
    repeated = {run.rerun_of for run in history.runs}

    def is_known(run: Run) -> bool:
        failing = (member for member in members_in(connection, run.series_id) if member.state == "failing")
        return any(same_pattern(history, run, load_run(connection, member.run_id)) for member in failing)

    return [run for run in failed if run.id not in repeated and not is_known(run)]


def judge(connection: Connection, sweep_id: int, drafted: Draft | None = None) -> None:
    """Also judges a sweep again: judgements are appended, and its baselines follow the new ones."""
    exclusive(connection)
    history = History(connection, sweep_id)
    if drafted and (drafted.runs, drafted.last_event) == (history.runs, last_event(connection)):
        assessments = dict(drafted.assessments)
    else:
        assessments = assess_sweep(history)
    ended = [run for run in history.runs if run.id in assessments]
    originals = [run for run in ended if run.rerun_of is None]
    order = history.sweep.judged_order or last_judged_order(connection) + 1

    remarks = doubted_references(history, assessments)
    blames = {
        run.id: blame(history, run, assessments)
        for run in originals
        if assessments[run.id].verdict == "regression"
    }
    for run_id, found in blames.items():
        flaky = "it did not happen again on a rerun" if found.reproducibility == "flaky" else ""
        parts = (assessments[run_id].reason, found.extent, flaky, remarks.get(run_id))
        assessments[run_id] = replace(assessments[run_id], reason="; ".join(filter(None, parts)))

    finding_ids: dict[int, int] = {}
    if not history.sweep.trial:
        ledger = Ledger(history, order, assessments)
        for run in originals:
            assessment = assessments[run.id]
            untrain(connection, run)
            if run.id in blames:
                finding_ids[run.id] = ledger.file(run, blames[run.id])
            elif assessment.allowed_by:
                finding_ids[run.id] = assessment.allowed_by
                ledger.still_allowed(run, assessment.allowed_by)
            elif assessment.verdict in SOUND:
                train(connection, run, order, verified=assessment.verified)
        ledger.close_fixed(
            originals, {(finding_ids[run.id], run.series_id) for run in originals if run.id in finding_ids}
        )

    for run in ended:
        _append(connection, run, assessments[run.id], finding_ids.get(run.id), order)
    add_notes(connection, sweep_id, series_notes(history))
    finished_at = history.sweep.finished_at or now()
    update_sweep(connection, sweep_id, state="finished", finished_at=finished_at, judged_order=order)


def _append(
    connection: Connection, run: Run, assessment: Assessment, finding_id: int | None, order: int
) -> None:
    judgement_id = insert_one(
        connection,
        judgements,
        run_id=run.id,
        judged_at=now(),
        farm_version=VERSION,
        verdict=assessment.verdict,
        reason=assessment.reason,
        symptoms=[asdict(assessment.symptom)] if assessment.symptom else [],
        reference_id=run.reference_id,
        finding_id=finding_id,
        compared_with=assessment.compared_with,
        error_ratio=assessment.error_ratio,
        detectable_ratio=assessment.detectable_ratio,
        detectable_scale=assessment.detectable_scale,
    )
    connection.execute(
        runs.update().filter_by(id=run.id).values(judgement_id=judgement_id, judged_order=order)
    )
