"""A comparison's outcome, as `farm compare --json` prints it."""

from dataclasses import dataclass

from farm.errors import Exit
from farm.verdict.words import PASSES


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
