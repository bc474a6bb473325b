"""The public records: a sweep's outcome, as `farm submit --json` prints it, and a run from the past."""

from dataclasses import dataclass
from datetime import datetime

from farm.errors import Exit
from farm.verdict.words import exit_status, shown


@dataclass(frozen=True)
class RunResult:
    run_id: int
    model: str
    target: str
    path: str
    hardware: str | None
    node: str | None
    engine_version: str | None
    #: None until the sweep has been judged.
    verdict: str | None
    reason: str | None
    mean_kl: float | None
    max_abs_diff: float | None
    finding_id: int | None
    engine: str
    rms_error: float | None
    top1_agreement: float | None
    detectable_ratio: float | None
    detectable_scale: float | None
    #: The end of the engine's log, for a run in error.
    log: str | None
    #: True when an accepted finding allows what is wrong with the run.
    accepted: bool = False

    @property
    def shown(self) -> str | None:
        """The verdict as tables print it."""
        return shown(self.verdict, self.accepted)


@dataclass(frozen=True)
class SweepResult:
    sweep_id: int
    job: str
    runs: tuple[RunResult, ...]
    state: str
    trial: bool
    notes: tuple[str, ...]

    def status(self, *, strict: bool = False) -> Exit:
        return exit_status((run.shown for run in self.runs), strict=strict)


@dataclass(frozen=True)
class PastRun:
    """A row of the `drift` view."""

    run_id: int
    sweep_id: int
    series_id: int | None
    finding_id: int | None
    job: str
    trial: bool
    started_at: datetime
    model: str
    target: str
    engine: str
    engine_version: str | None
    dtype: str | None
    quant: str | None
    hardware: str | None
    node: str | None
    path: str
    verdict: str | None
    reason: str | None
    mean_kl: float | None
    rms_error: float | None
    max_abs_diff: float | None
    top1_agreement: float | None
    logits_available: bool
    accepted: bool = False
