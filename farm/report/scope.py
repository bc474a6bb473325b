"""Which sweeps and runs a report covers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from farm.store.database import Connection
from farm.store.records import Run, sweep_runs
from farm.store.sweeps import load_sweep, state_of
from farm.verdict.words import VERDICTS

UNJUDGED = "unjudged"
#: The most urgent first.
URGENCY = (*VERDICTS, UNJUDGED)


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
