"""What two partly seen rows prove about their difference.

Each token's difference in log-probability lies in an interval: a narrow one, from rounding, if both sides
list the token, and a half-open one if a side only says that it is below the last one listed. The error is
the least that these intervals allow, so whatever is unseen counts in the rows' favour.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

#: How far a float32 softmax over a large vocabulary may be from adding up to 1.
_SUM_SLACK = 1e-4


@dataclass(frozen=True)
class PartialRow:
    """Log-probabilities, over tokens that are the same for both sides."""

    #: NaN where the token is not listed.
    logprobs: Floats
    #: How far rounding may have moved each.
    slack: Floats
    #: No unlisted token is above this.
    ceiling: float


@dataclass(frozen=True)
class Bounds:
    #: Centred, like the errors of whole rows.
    rms_error: float
    peak_error: float
    peak_place: int
    scale_error: float
    spread: float
    max_abs_diff: float
    kl: float
    same_top: bool
    identical: bool
    shared: int
    slack: float
    unseen: float
    least_variation: float
    most_variation: float


def bound(a: PartialRow, b: PartialRow) -> Bounds:
    in_a, in_b = ~np.isnan(a.logprobs), ~np.isnan(b.logprobs)
    both = in_a & in_b
    x, y, slack = a.logprobs[both], b.logprobs[both], a.slack[both] + b.slack[both]
    p, q = np.exp(x), np.exp(y)
    rest_p, rest_q = max(1 - p.sum(), 0.0), max(1 - q.sum(), 0.0)

    low = np.where(in_b, b.logprobs - b.slack, -np.inf) - np.where(in_a, a.logprobs + a.slack, a.ceiling)
    high = np.where(in_b, b.logprobs + b.slack, b.ceiling) - np.where(in_a, a.logprobs - a.slack, -np.inf)
    # A token that may just have slipped off the end of a list says nothing, and must not dilute the rest.
    middle = float(np.median(y - x)) if len(x) else 0.0
    places = np.flatnonzero(both | (low > middle) | (high < middle))
    low, high = low[places], high[places]
    # All other tokens count as one more, unless a side has been rescaled to add up to 1 without them.
    if len(x) and _leaves_room(a, in_a) and _leaves_room(b, in_b):
        doubt = float(np.maximum(p, q) @ slack) + _SUM_SLACK
        if min(rest_p, rest_q) > doubt:
            low = np.append(low, np.log((rest_q - doubt) / (rest_p + doubt)))
            high = np.append(high, np.log((rest_q + doubt) / (rest_p - doubt)))
    errors = _least_errors(low, high)
    peak = int(np.abs(errors).argmax()) if len(errors) else 0

    # Against the mean of both sides. One side alone would bias it, since noise lifted its top tokens.
    level = (x + y) / 2 - ((x + y).mean() / 2 if len(x) else 0)
    variance = float(level @ level)
    shared_variation = float(np.abs(p - q).sum())
    return Bounds(
        rms_error=float(np.sqrt(errors @ errors / max(len(errors) - 1, 1))),
        peak_error=float(np.abs(errors).max(initial=0)),
        peak_place=int(places[peak]) if peak < len(places) else 0,
        scale_error=float(level @ errors[: len(places)][both[places]]) / variance if variance else 0.0,
        spread=max(np.sqrt(variance / max(len(x), 1)), 1.0),
        max_abs_diff=float(
            max(np.abs(y - x).max(initial=0), np.maximum(low, -high)[: len(places)].max(initial=0))
        ),
        kl=_merged_kl(x, y, rest_p, rest_q),
        same_top=bool(np.any((a.logprobs == np.nanmax(a.logprobs)) & (b.logprobs == np.nanmax(b.logprobs)))),
        identical=np.array_equal(a.logprobs, b.logprobs, equal_nan=True),
        shared=len(x),
        slack=float(np.median(slack)) if len(x) else 0.0,
        unseen=max(rest_p, rest_q),
        least_variation=(shared_variation + abs(rest_p - rest_q)) / 2,
        most_variation=min((shared_variation + rest_p + rest_q) / 2, 1.0),
    )


def _leaves_room(row: PartialRow, listed: NDArray[np.bool_]) -> bool:
    return not np.isfinite(row.ceiling) or np.exp(row.logprobs + row.slack)[listed].sum() < 1 - _SUM_SLACK


def _least_errors(low: Floats, high: Floats) -> Floats:
    """Each interval's distance from the one offset that is nearest to all. Softmax ignores an offset."""
    edges = np.concatenate([low, high])
    edges = edges[np.isfinite(edges)]
    if not len(edges) or low.max() <= high.min():
        return np.zeros(len(low))
    left, right = edges.min(), edges.max()
    for _ in range(30):
        offset = (left + right) / 2
        errors: Floats = np.clip(offset, low, high) - offset
        left, right = (offset, right) if errors.sum() > 0 else (left, offset)
    return errors


def _merged_kl(x: Floats, y: Floats, rest_p: float, rest_q: float) -> float:
    """With all other tokens merged into one, which can only lower it. No term is negative."""
    change = np.minimum(y - x, 700)
    kl = float(np.exp(x) @ (np.expm1(change) - change))
    if min(rest_p, rest_q) > _SUM_SLACK:
        kl += rest_q - rest_p - rest_p * np.log(rest_q / rest_p)
    return max(float(kl), 0.0)
