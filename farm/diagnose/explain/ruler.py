"""Measures a difference as a multiple of rounding, and says from which multiple it is a fault."""

import math
from dataclasses import dataclass

import numpy as np

from farm.logits import Logits, as_floats
from farm.verdict.rules.pairing import Floats

#: The relative error of one rounding. transformers keeps parts of a float64 model in float32.
_UNITS = {"float64": 2.0**-24, "float32": 2.0**-24, "float16": 2.0**-11}
_COARSE_UNIT = 2.0**-8
#: With no finer pass to measure it by, a value is taken to carry this many roundings.
_ASSUMED_ROUNDINGS = 8
#: Past this ratio, a value is wrong however much worse the logits are.
_SURELY_WRONG = 100.0
#: A script's limit lies between rounding and the fault, but never further above rounding than this.
_WIDEST_MARGIN = 100.0


@dataclass(frozen=True)
class Gap:
    """RMS errors, as shares of the values' own RMS."""

    error: float
    rounding: float

    @property
    def ratio(self) -> float:
        return self.error / self.rounding


@dataclass(frozen=True)
class Ruler:
    #: The precision that the good side computes in.
    precision: str
    routed: bool = False

    @property
    def fine(self) -> bool:
        return self.precision in ("float64", "float32")

    @property
    def least(self) -> float:
        """Summing in another order keeps the logits' error below this multiple of rounding."""
        return 2.0 if self.fine else 1.4

    @property
    def assumed(self) -> float:
        """The relative error of a value whose rounding is not measured."""
        return _ASSUMED_ROUNDINGS * _UNITS.get(self.precision, _COARSE_UNIT)

    def margin(self, ratio: float) -> float:
        """The multiple of rounding that a script allows, for a fault of this multiple."""
        return float(np.clip(np.sqrt(ratio), self.least, _WIDEST_MARGIN))

    def limit(self, logit_ratio: float) -> float:
        """The ratio from which one value counts as wrong.

        Single modules scatter more than logits do. And a cause is seldom far smaller than its effect, so
        beside a gross fault a slightly different kernel is not named.
        """
        return max(1.5 * self.least, min(math.sqrt(logit_ratio), _SURELY_WRONG))

    def gap(self, bad: Floats, good: Floats, exact: Floats | None) -> Gap:
        """Of arrays with a row for each position. `exact` is the good side at a finer precision."""
        unit = _UNITS.get(self.precision, _COARSE_UNIT)
        truth = good if exact is None else exact
        size = self._typical(rms(np.where(np.isfinite(truth), truth, 0))) or 1.0
        honest = self.assumed if exact is None else self._typical(row_errors(good, exact)) / size
        rounding = max(honest, unit) if math.isfinite(honest) else unit
        return Gap(self._typical(row_errors(bad, truth)) / size, rounding)

    def _typical(self, by_position: Floats) -> float:
        # In 16 bits, honest rounding sends a few positions to other experts.
        return float(np.median(by_position) if self.routed and not self.fine else rms(by_position))


def floats(values: Logits) -> Floats:
    return as_floats(values).astype(np.float64)


def centred(logits: Floats) -> Floats:
    """Without each row's mean, which softmax ignores."""
    mean: Floats = np.where(np.isfinite(logits), logits, 0).mean(axis=-1, keepdims=True)
    return logits - mean


def rms(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        found: Floats = np.sqrt(np.mean(np.square(values), axis=-1))
    return found


def row_errors(values: Floats, truth: Floats) -> Floats:
    """Infinite for a row with a NaN, or with an infinity that the two do not share."""
    with np.errstate(invalid="ignore"):
        errors = rms(np.where(values == truth, 0, values - truth))
    return np.where(np.isnan(errors), np.inf, errors)
