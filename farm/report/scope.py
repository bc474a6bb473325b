"""What a report covers: which sweeps, runs and findings, and how many of each. It says what it leaves out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Generic, Self, TypeVar

from farm.store.database import Connection
from farm.store.findings import Finding, findings_in, latest_runs_showing, load_finding
from farm.store.stored_runs import Run, parts_of, sweep_runs
from farm.store.sweeps import load_sweep, state_of
from farm.verdict.words import VERDICTS

T = TypeVar("T")

HISTORY = timedelta(days=365)
MOST_JOBS = 20
MOST_FINDINGS = 100
MOST_REGRESSIONS = 12
MOST_ERRORS = 20
#: As many as fit across the page.
MOST_VERSIONS = 8
MOST_PLATFORMS = 10
#: Enough for every canary on the default paths and two hardware classes.
MOST_SERIES = 400
MOST_TOKENS = 600

UNJUDGED = "unjudged"
#: The most urgent first.
URGENCY = (*VERDICTS, UNJUDGED)


@dataclass(frozen=True)
class Some(Generic[T]):
    """As much of a list as the page has room for."""

    shown: Sequence[T]
    left_out: int

    @classmethod
    def first(cls, items: Sequence[T], limit: int) -> Self:
        return cls(items[:limit], max(0, len(items) - limit))

    @property
    def total(self) -> int:
        return len(self.shown) + self.left_out


@dataclass(frozen=True)
class SweepCard:
    id: int
    job: str
    trial: bool
    state: str
    started_at: datetime
    notes: Sequence[str]
    runs: Sequence[Run]

    @property
    def tally(self) -> dict[str, int]:
        return tally([run.shown for run in self.runs])


def describe_sweep(connection: Connection, sweep_id: int) -> SweepCard:
    row = load_sweep(connection, sweep_id)
    state = state_of(connection, row)
    runs = sweep_runs(connection, row.id)
    return SweepCard(row.id, row.job, row.trial, state, row.started_at, row.notes, runs)


def tally(verdicts: Sequence[str | None]) -> dict[str, int]:
    """The most urgent first."""
    counts = Counter(verdict or UNJUDGED for verdict in verdicts)
    return {verdict: counts[verdict] for verdict in URGENCY if counts[verdict]}


def unanswered(latest: Sequence[SweepCard]) -> list[list[Run]]:
    """The runs that ended in an error, grouped by its cause."""
    groups: dict[str | None, list[Run]] = defaultdict(list)
    for sweep in latest:
        for run in sweep.runs:
            if run.verdict == "error":
                groups[run.reason].append(run)
    return list(groups.values())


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


def open_problems(connection: Connection) -> Some[Problem]:
    found = Some.first(findings_in(connection, "open"), MOST_FINDINGS)
    problems = [Problem(finding, latest_runs_showing(connection, finding.id)) for finding in found.shown]
    return Some(problems, found.left_out)


def problems_of(connection: Connection, sweep: SweepCard) -> Some[Problem]:
    """A sweep's regressions; those of findings that are still open first."""
    groups: dict[object, list[Run]] = defaultdict(list)
    for run in (part for whole in sweep.runs if whole.symptoms for part in parts_of(connection, whole)):
        if run.verdict == "regression":
            groups[run.finding_id or (run.model, run.target)].append(run)
    problems = [
        Problem(load_finding(connection, key) if isinstance(key, int) else None, group)
        for key, group in groups.items()
    ]
    problems.sort(key=lambda problem: problem.finding is not None and problem.finding.state != "open")
    return Some.first(problems, MOST_FINDINGS)
