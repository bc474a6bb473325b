"""Lays a run's errors beside the usual ones, position by position."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from farm.measure.positions import Positions

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

#: A run's metrics, by prompt id.
Errors = Mapping[int, Positions]

#: No error is taken to be below float32's last bit, or a yardstick that happens to be exact would
#: make any rounding look infinite.
_FLOOR = 2.0**-23
#: RoPE's angle is a float32 product of the position, so its rounding grows in step with that. By this
#: position it is taken to match all other rounding. Over 1,024, llama.cpp has 4 times the twin's error.
_GROWTH_POSITIONS = 256


@dataclass(frozen=True)
class Usual:
    """The error to expect at each position of one prompt."""

    error: Floats
    peak: Floats
    scale: Floats

    @classmethod
    def of(cls, runs: Sequence[Positions], factor: float = 1.0) -> Self:
        """The typical value at each position among runs of one prompt."""
        error, peak, scale = (
            (runs[0][name] if len(runs) == 1 else np.median([run[name] for run in runs], axis=0)) * factor
            for name in ("rms_error", "peak_error", "scale_error")
        )
        return cls(error, peak, scale)

    def at_least(self, other: "Usual", share: float) -> "Usual":
        count = min(len(self.error), len(other.error))
        error = np.fmax(self.error[:count], other.error[:count] * share)
        return Usual(error, np.fmax(self.peak[:count], other.peak[:count] * share), self.scale[:count])


@dataclass(frozen=True)
class Pairs:
    """Flat arrays over every position at which both sides are finite, prompt after prompt."""

    prompt: Ints
    position: Ints
    spread: Floats
    error: Floats
    peak: Floats
    peak_token: Ints
    scale: Floats
    usual_error: Floats
    usual_peak: Floats
    usual_scale: Floats
    #: What the usual error is multiplied by before a test, to allow for honest growth with position.
    allowance: Floats

    def __len__(self) -> int:
        return len(self.prompt)

    @cached_property
    def log_ratio(self) -> Floats:
        return np.log(self.error / self.usual_error)


def pair(errors: Errors, usual: Mapping[int, Usual], *, grows: bool = False) -> Pairs | None:
    """None if the two have no finite position in common."""
    columns = []
    for prompt_id in sorted(errors.keys() & usual.keys()):
        expected = usual[prompt_id]
        count = min(len(errors[prompt_id]), len(expected.error))
        kept = np.flatnonzero(np.isfinite(errors[prompt_id]["rms_error"][:count] + expected.error[:count]))
        rows = errors[prompt_id][kept]
        spread = np.fmax(rows["reference_spread"], np.finfo(np.float32).tiny)
        floor = _FLOOR * spread
        columns.append(
            (
                np.full(len(kept), prompt_id),
                kept,
                spread,
                np.fmax(rows["rms_error"], floor),
                np.fmax(rows["peak_error"], 3 * floor),
                rows["peak_token"],
                np.nan_to_num(rows["scale_error"]),
                np.fmax(expected.error[kept], floor),
                np.fmax(expected.peak[kept], 3 * floor),
                np.nan_to_num(expected.scale[kept]),
                np.hypot(1.0, kept / _GROWTH_POSITIONS * grows),
            )
        )
    pairs = Pairs(*map(np.concatenate, zip(*columns, strict=True))) if columns else None
    return pairs or None
