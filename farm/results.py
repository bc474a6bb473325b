"""A sweep's outcome, as `farm submit --json` prints it."""

from dataclasses import dataclass

from farm.errors import Exit
from farm.verdict.words import exit_status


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


@dataclass(frozen=True)
class SweepResult:
    sweep_id: int
    job: str
    runs: tuple[RunResult, ...]
    state: str
    trial: bool
    notes: tuple[str, ...]

    def status(self, *, strict: bool = False) -> Exit:
        return exit_status((run.verdict for run in self.runs), strict=strict)
