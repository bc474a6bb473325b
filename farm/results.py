"""The public records: a sweep's outcome, as `farm submit --json` prints it, and a run from the past."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from farm.errors import Exit
from farm.verdict.words import PASSES, VERDICTS, Verdict, exit_status, gated, shown


@dataclass(frozen=True)
class CallResult:
    """One of the ways in which a path called the engine. Its fields mean what those of a run do."""

    #: Commands that take a run's number take this too.
    call_id: int
    name: str
    verdict: str | None
    accepted: bool
    reason: str | None
    finding_id: int | None
    change: str | None
    unverified: bool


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
    #: The target that this run's own is judged against, and what the run changed beside that one's.
    against: str | None = None
    change: str | None = None
    #: The known fault that the run's error fits, as in "as if `sliding_window` were ignored".
    likely_cause: str | None = None
    #: For quantised weights: the engine's own error, against the reference on those very weights.
    dequantised_mean_kl: float | None = None
    dequantised_rms_error: float | None = None
    #: True for a pass that rests only on a run which nothing could check.
    unverified: bool = False
    #: On a path of several calls, each of them. The run has the worst of their verdicts.
    calls: tuple[CallResult, ...] = ()

    @property
    def shown(self) -> str | None:
        """The verdict as tables print it."""
        return shown(self.verdict, self.accepted)

    @property
    def parts(self) -> list["RunResult"]:
        """What was judged: the run itself, or each of its calls as a run whose path names the call."""
        shared = ("verdict", "accepted", "reason", "finding_id", "change", "unverified")
        return [
            replace(
                self,
                run_id=call.call_id,
                path=f"{self.path} ({call.name})",
                calls=(),
                **{name: value for name, value in vars(call).items() if name in shared},
            )
            for call in self.calls
        ] or [self]


@dataclass(frozen=True)
class SweepResult:
    sweep_id: int
    job: str
    runs: tuple[RunResult, ...]
    state: str
    trial: bool
    notes: tuple[str, ...]

    @property
    def checked(self) -> int:
        """How many runs were checked, whatever was found."""
        return sum(run.verdict in (*PASSES, Verdict.REGRESSION) for run in self.runs)

    @property
    def skipped(self) -> int:
        return sum(run.verdict == Verdict.SKIPPED for run in self.runs)

    def status(self, *, strict: bool = False, gate: bool = False) -> Exit:
        return exit_status(verdict for _, verdict in self.counted(strict=strict, gate=gate))

    def counted(self, *, strict: bool, gate: bool) -> Iterator[tuple[RunResult, str | None]]:
        """Each run, with the verdict that the exit status goes by."""
        ran = {(run.target, run.model, run.path) for run in self.runs if run.verdict != Verdict.SKIPPED}
        for run in self.runs:
            if gate and not run.against:
                yield run, Verdict.SKIPPED
            elif gate and run.shown == Verdict.SKIPPED and not run.engine_version:
                # The candidate never started. That is an error if the other target could do this run.
                yield run, Verdict.ERROR if (run.against, run.model, run.path) in ran else Verdict.SKIPPED
            else:
                verdicts = [_counts_as(part, strict=strict, gate=gate) for part in run.parts]
                yield run, min(verdicts, key=(None, *VERDICTS).index)


def _counts_as(run: RunResult, *, strict: bool, gate: bool) -> str | None:
    if strict and run.unverified:
        return Verdict.NEW
    return gated(run.shown, run.change) if gate else run.shown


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
    against: str | None = None
    change: str | None = None


@dataclass(frozen=True)
class Differences:
    """B against A. With `partial` data, errors and KL are the least that the data allows."""

    prompt_count: int
    position_count: int
    partial: bool
    mean_kl: float
    rms_error: float
    #: The median over positions of the RMS error: what the limits are set on.
    median_error: float
    max_abs_diff: float
    top1_agreement: float
    nonfinite_count: int
    #: Only for whole rows.
    topk_agreement: float | None = None
    #: Only for partial data: the mean probability of the tokens that are not listed on both sides,
    #: and the bounds that this leaves on the mean total variation distance.
    unseen_probability: float | None = None
    least_total_variation: float | None = None
    most_total_variation: float | None = None


@dataclass(frozen=True)
class CompareResult:
    """A comparison's outcome, as `farm compare --json` prints it."""

    #: identical, noise, improved, regression or inconclusive.
    verdict: str
    reason: str
    #: What the difference was held against, in words.
    compared_with: str | None
    #: The error as a multiple of that, and the least multiple that would have been a regression.
    error_ratio: float | None
    detectable_ratio: float | None
    metrics: Differences
    notes: tuple[str, ...] = ()

    def status(self) -> Exit:
        if self.verdict in PASSES:
            return Exit.OK
        return Exit.REGRESSION if self.verdict == "regression" else Exit.NO_ANSWER
