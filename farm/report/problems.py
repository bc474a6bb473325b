"""What is wrong: findings, and the regressions of a trial, which has none."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from farm.report import limits
from farm.report.scope import SweepCard
from farm.store.database import Connection
from farm.store.findings import Finding, findings_in, latest_runs_showing, load_finding
from farm.store.records import Run


@dataclass(frozen=True)
class Problem:
    finding: Finding | None
    runs: Sequence[Run]

    @property
    def run(self) -> Run:
        """The one to show: the worst of the latest, and one with logits if there is any."""
        return max(
            self.runs, key=lambda r: (r.rms_error is not None, r.sweep_id, r.error_ratio or 0.0, -r.id)
        )


def open_problems(connection: Connection) -> limits.Some[Problem]:
    found = limits.Some.first(findings_in(connection, "open"), limits.FINDINGS)
    problems = [Problem(finding, latest_runs_showing(connection, finding.id)) for finding in found.shown]
    return limits.Some(problems, found.left_out)


def problems_of(connection: Connection, sweep: SweepCard) -> limits.Some[Problem]:
    """A sweep's regressions; those of findings that are still open first."""
    groups: dict[object, list[Run]] = defaultdict(list)
    for run in sweep.runs:
        if run.verdict == "regression":
            groups[run.finding_id or (run.model, run.target)].append(run)
    problems = [
        Problem(load_finding(connection, key) if isinstance(key, int) else None, group)
        for key, group in groups.items()
    ]
    problems.sort(key=lambda problem: problem.finding is not None and problem.finding.state != "open")
    return limits.Some.first(problems, limits.FINDINGS)
