"""A verdict before it is recorded."""

from dataclasses import dataclass

from farm.verdict.rules.compare import Comparison
from farm.verdict.rules.symptoms import Symptom


@dataclass(frozen=True)
class Assessment:
    verdict: str
    reason: str
    symptom: Symptom | None = None
    #: The yardstick's kind; see `farm.verdict.rules.compare.Yardstick`.
    compared_with: str | None = None
    error_ratio: float | None = None
    detectable_ratio: float | None = None
    detectable_scale: float | None = None
    #: False when nothing independent of the series has vouched for it.
    verified: bool = True
    #: The accepted finding that allows this run's error. Such a run passes but trains nothing.
    allowed_by: int | None = None

    @classmethod
    def after(
        cls, comparison: Comparison, verdict: str, reason: str, *, verified: bool = True
    ) -> "Assessment":
        return cls(
            verdict,
            reason,
            comparison.symptom,
            comparison.yardstick.kind,
            comparison.ratio,
            comparison.detectable_ratio,
            comparison.detectable_scale,
            verified,
        )
