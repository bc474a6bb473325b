"""Lays a run's errors beside the usual ones, position by position."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from farm.measure.positions import Positions

T = TypeVar("T")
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
GROWTH_POSITIONS = 256
#: That goes on for llama.cpp, which has 55 times the twin's error near position 6,000. But vLLM has 2.4 times
#: there, and transformers 1. So beside the same engine, that rate holds only this far, and then a slower.
_FAST_UNTIL, _SLOW_POSITIONS = 1024, 2048


@dataclass(frozen=True)
class Usual:
    """The error to expect at each position of one prompt."""

    position: Ints
    error: Floats
    peak: Floats
    scale: Floats

    @classmethod
    def of(cls, runs: Sequence[Positions], factor: float = 1.0) -> Self:
        """The typical value at each position, among the runs of one prompt that have the last one's rows."""
        position = positions_of(runs[-1])
        runs = [run for run in runs if np.array_equal(positions_of(run), position)]
        error, peak, scale = (
            (runs[0][name] if len(runs) == 1 else np.median([run[name] for run in runs], axis=0)) * factor
            for name in ("rms_error", "peak_error", "scale_error")
        )
        return cls(position, error, peak, scale)

    def at_least(self, other: "Usual | None", share: float = 1.0) -> "Usual":
        """Raised to a share of another's error, wherever it is below that."""
        if other is None:
            return self
        mine, theirs = in_common(self.position, other.position)
        error, peak = self.error.copy(), self.peak.copy()
        error[mine] = np.fmax(error[mine], other.error[theirs] * share)
        peak[mine] = np.fmax(peak[mine], other.peak[theirs] * share)
        return Usual(self.position, error, peak, self.scale)


def usual_of(errors: Errors) -> dict[int, Usual]:
    """One run's errors, as what to expect of another."""
    return {prompt_id: Usual.of([rows]) for prompt_id, rows in errors.items()}


def only(by_prompt: Mapping[int, T], prompt_ids: Iterable[int]) -> dict[int, T]:
    return {prompt_id: by_prompt[prompt_id] for prompt_id in sorted(prompt_ids) if prompt_id in by_prompt}


def positions_of(rows: Positions) -> Ints:
    return rows["position"]


def is_listed(errors: Errors) -> bool:
    """Whether the rows hold only a server's few likeliest tokens, which give no measure of scale."""
    return not any(np.isfinite(rows["scale_error"]).any() for rows in errors.values())


def in_common(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Where in each of two lists of positions the shared ones are."""
    _, mine, theirs = np.intersect1d(first, second, assume_unique=True, return_indices=True)
    return mine, theirs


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

    def without(self, rows: Mask) -> "Pairs":
        return Pairs(*(getattr(self, each.name)[~rows] for each in fields(self)))

    @cached_property
    def log_ratio(self) -> Floats:
        return np.log(self.error / self.usual_error)

    @cached_property
    def spans(self) -> list[slice]:
        """Where each prompt's positions lie."""
        bounds = [0, *(np.flatnonzero(np.diff(self.prompt)) + 1).tolist(), len(self)]
        return [slice(*ends) for ends in pairwise(bounds)]


def pair(
    errors: Errors, usual: Mapping[int, Usual], *, grows: bool = False, alike: bool = False
) -> Pairs | None:
    """None if the two have no finite position in common."""
    columns = []
    for prompt_id in sorted(prompt_id for prompt_id in errors if prompt_id in usual):
        expected = usual[prompt_id]
        mine, theirs = in_common(positions_of(errors[prompt_id]), expected.position)
        finite = np.isfinite(errors[prompt_id]["rms_error"][mine] + expected.error[theirs])
        rows, kept = errors[prompt_id][mine[finite]], theirs[finite]
        spread = np.fmax(rows["reference_spread"], np.finfo(np.float32).tiny)
        floor = _FLOOR * spread
        columns.append(
            (
                np.full(len(kept), prompt_id),
                expected.position[kept],
                spread,
                np.fmax(rows["rms_error"], floor),
                np.fmax(rows["peak_error"], 3 * floor),
                rows["peak_token"],
                np.nan_to_num(rows["scale_error"]),
                np.fmax(expected.error[kept], floor),
                np.fmax(expected.peak[kept], 3 * floor),
                np.nan_to_num(expected.scale[kept]),
                np.hypot(1.0, _growth(expected.position[kept], alike=alike) * grows),
            )
        )
    pairs = Pairs(*map(np.concatenate, zip(*columns, strict=True))) if columns else None
    return pairs or None


def _growth(position: Ints, *, alike: bool) -> Floats:
    fast: Floats = position / GROWTH_POSITIONS
    return (
        np.fmin(fast, np.fmax(_FAST_UNTIL / GROWTH_POSITIONS, position / _SLOW_POSITIONS)) if alike else fast
    )
