"""Turns the kernel's sums into each position's record.

It is compiled although it has little to do: numpy's many small steps would hold the GIL, and so keep other
blocks from being measured meanwhile.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.jit import compiled
from farm.measure.positions import Positions

Floats = NDArray[np.float64]
Ids = NDArray[np.int64]

#: Two tokens swap when their errors differ by more than the reference's gap between them. That difference
#: has a standard deviation of √2 times the row's RMS error, so usual errors cover three of those.
NEAR_TIE = 3 * 2**0.5
#: But a gross error explains any swap. This gap is two of bfloat16's steps, for logits from 16 to 32.
WIDEST_TIE = 0.25


@compiled()
def fill(moments: NDArray[np.void], tops: Ids, top_logits: Floats, next_ids: Ids, records: Positions) -> None:
    """The first three are what `kernel.scan` gives. Only the records of `finite` rows mean anything."""
    for row in range(len(records)):
        sums, out = moments[row], records[row]
        mean, highest, lowest = sums["mean_error"], sums["highest_error"], sums["lowest_error"]
        variance = sums["reference_variance"]
        out["rms_error"] = math.sqrt(max(sums["error_variance"], 0.0))
        out["max_abs_diff"] = max(abs(highest), abs(lowest))
        out["peak_error"] = max(highest - mean, mean - lowest)
        out["peak_token"] = sums["peak_token"]
        out["reference_spread"] = math.sqrt(max(variance, 0.0))
        out["scale_error"] = sums["covariance"] / variance if variance > 0 else 0.0

        # KL = log E[exp x] - E[x] under the reference's probabilities, where x is the error plus any
        # constant. The kernel keeps the first order of exp x apart, so nothing as large as 1 is subtracted.
        log_mean = np.log1p(sums["linear"] + sums["curved"])
        out["kl"] = np.maximum(log_mean - sums["linear"], 0.0)
        highest_logit = top_logits[1, row, 0]
        log_partition = np.nan if next_ids[row] < 0 else np.log(sums["partition"])
        out["reference_next_logprob"] = np.minimum(
            sums["reference_next"] - highest_logit - log_partition, 0.0
        )
        below_top = sums["next"] - highest_logit - sums["top_error"]
        out["next_logprob"] = np.minimum(below_top - log_partition - log_mean, 0.0)
        _compare_tops(tops[0, row], tops[1, row], top_logits[0, row], top_logits[1, row], out)


@compiled()
def _compare_tops(top: Ids, reference_top: Ids, chosen: Floats, best: Floats, out: Any) -> None:
    """`chosen` and `best` are the reference's logits for the run's top tokens and for its own."""
    out["top_token"], out["reference_top_token"] = top[0], reference_top[0]
    reach = min(NEAR_TIE * out["rms_error"], WIDEST_TIE)
    out["top1_near_tie"] = top[0] != reference_top[0] and best[0] - chosen[0] <= reach
    out["topk_shared"] = len(top)
    for place in range(len(top)):
        if _has(reference_top, top[place]):
            chosen[place] = -np.inf
    # Tokens that dropped out pair with those that came in, in the reference's order.
    for place in range(len(top)):
        if not _has(top, reference_top[place]):
            entered = 0
            for other in range(len(top)):
                entered = other if chosen[other] > chosen[entered] else entered
            out["topk_shared"] -= 1
            out["topk_near_ties"] += best[place] - chosen[entered] <= reach
            chosen[entered] = -np.inf


@compiled()
def _has(tokens: Ids, token: int) -> bool:
    count = 0
    for other in tokens:
        count += other == token
    return count > 0
