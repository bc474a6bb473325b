"""One row for each back end."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Connection

from farm.errors import Exit
from farm.store.findings import Scope, load_finding
from farm.store.stored_runs import Run, RunState
from farm.store.sweep_history import History
from farm.verdict.rules.yardstick import Basis
from farm.verdict.words import PASSES, Verdict
from scorecard.gpu_check.report import Report, table
from scorecard.hardware.backends import BackEnd
from scorecard.hardware.jobs import BLAME, FAULTS, HONEST, TUNED_ON, blamed_models
from scorecard.submitting import finished

_HEADER = (
    *("Back end", "Hardware class", "Arithmetic", "Honest runs", "Of other canaries", "Alarms", "No answer"),
    *("Largest ratio to the twin", "Faults caught", "Its own fault is blamed on"),
)


def report(connection: Connection, back_ends: Sequence[BackEnd]) -> Report:
    sweeps = {name: History(connection, sweep_id) for name, sweep_id in finished(connection).items()}
    blamed, rows, problems = blamed_models(back_ends), [], []
    unplanted = [each for name, each in sweeps.items() if name != BLAME and not each.sweep.trial]
    for each in back_ends:
        faulty, later = (_runs_of(each, sweeps.get(name)) for name in (FAULTS, BLAME))
        honest = [run for history in unplanted for run in _runs_of(each, history)]
        own = [run for run in later if run.model == blamed.get(each.name)]
        alarms = [run for run in honest if run.verdict == Verdict.REGRESSION]
        unanswered = [run for run in honest if run.verdict not in (*PASSES, Verdict.REGRESSION)]
        missed = [run for run in (*faulty, *own) if run.verdict != Verdict.REGRESSION]
        findings = [load_finding(connection, run.finding_id) for run in own if run.finding_id]
        ratios = [
            run.error_ratio or 0 for run in honest if run.compared_with in (Basis.TWIN, Basis.DEQUANTISED)
        ]
        rows.append(
            [
                each.name,
                _listed(run.hardware for run in honest),
                _listed(sweeps[HONEST].arithmetic(run) for run in honest),
                *map(str, (len(honest), sum(run.model.partition(":")[2] not in TUNED_ON for run in honest))),
                *map(str, (len(alarms), len(unanswered))),
                f"{max(ratios, default=0):.2f}",
                f"{sum(run.verdict == Verdict.REGRESSION for run in faulty)} of {len(faulty)}",
                _listed(finding.culprit for finding in findings),
            ]
        )
        misblamed = [
            run for run, finding in zip(own, findings, strict=False) if finding.scope != Scope.HARDWARE
        ]
        kinds = {
            "Alarm": alarms,
            "No answer": unanswered,
            "Missed": missed,
            "Not blamed on hardware": misblamed,
        }
        problems += [
            f"- {kind}: run {run.id}, {run.model}, {run.target}, {run.path}: {run.reason}"
            for kind, runs in kinds.items()
            for run in runs
        ]
    return Report(
        "\n\n".join(filter(None, (table(_HEADER, rows), "\n".join(problems)))), Exit(bool(problems))
    )


def _runs_of(back_end: BackEnd, history: History | None) -> list[Run]:
    """Without reruns, and models that its engine does not have."""
    runs = [run for run in history.runs if run.rerun_of is None] if history else []
    return [r for r in runs if r.target.rpartition("-")[0] == back_end.name and r.state != RunState.SKIPPED]


def _listed(names: Iterable[str | None]) -> str:
    return ", ".join(sorted(set(filter(None, names))))
