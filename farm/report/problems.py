"""What is wrong: findings, and the regressions of a trial, which has none."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, select

from farm.report import limits
from farm.report.scope import Sweep
from farm.store.findings import load_finding
from farm.store.records import Run, find_runs
from farm.store.schema import finding_records, finding_series, runs


@dataclass(frozen=True)
class Problem:
    finding: Row[Any] | None
    runs: Sequence[Run]

    @property
    def run(self) -> Run:
        """The one to show: the worst of the latest, and one with logits if there is any."""
        return max(
            self.runs, key=lambda r: (r.rms_error is not None, r.sweep_id, r.error_ratio or 0.0, -r.id)
        )


def findings_in(connection: Connection, *states: str) -> Sequence[Row[Any]]:
    """The most recently seen first."""
    query = select(finding_records).where(finding_records.c.state.in_(states))
    return connection.execute(query.order_by(finding_records.c.last_seen_at.desc(), "id")).all()


def open_problems(connection: Connection) -> limits.Some[Problem]:
    found = limits.Some.first(findings_in(connection, "open"), limits.FINDINGS)
    return limits.Some([Problem(row, _showing(connection, row.id)) for row in found.shown], found.left_out)


def problems_of(connection: Connection, sweep: Sweep) -> limits.Some[Problem]:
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


def _showing(connection: Connection, finding_id: int) -> list[Run]:
    """The latest run of each series that still fails."""
    members = select(finding_series.c.run_id).filter_by(finding_id=finding_id)
    failing = find_runs(connection, runs.c.id.in_(members.filter_by(state="failing")))
    # A relapse in one series reopens an accepted finding, which stays open after that series recovers.
    return failing or find_runs(connection, runs.c.id.in_(members))
