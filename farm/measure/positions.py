"""What is measured at each position, one record for each row of logits, and a run's summary of those."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

#: How many of the reference's top tokens the top-k metrics look at.
TOP_K = 10

#: The metrics as the first version stored them. Errors are run minus reference. In a row that has
#: `nonfinite` entries they are NaN, but for those in `OF_FINITE_LOGITS`.
_FIRST = np.dtype(
    [
        ("kl", "<f8"),  # KL(reference || run), in nats
        ("rms_error", "<f8"),  # after taking off the row's mean error, which softmax ignores
        ("max_abs_diff", "<f8"),  # not centred
        ("peak_error", "<f8"),  # the largest centred error
        ("scale_error", "<f8"),  # slope of the centred error on the centred reference
        ("reference_spread", "<f8"),  # standard deviation of the reference's row
        ("next_logprob", "<f8"),  # of the prompt's true next token; NaN at its last position
        ("reference_next_logprob", "<f8"),
        ("top_token", "<i4"),
        ("reference_top_token", "<i4"),
        ("peak_token", "<i4"),  # where `peak_error` is
        ("nonfinite", "<i4"),  # NaNs, and infinities that the run and the reference do not share
        ("top1_near_tie", "?"),  # the top tokens differ, but the reference has them nearly level
        ("topk_shared", "u1"),  # how many of the reference's top k are in the run's
        ("topk_near_ties", "u1"),  # how many of the others were nearly level with those that came in
        ("constant", "?"),  # every logit is the same, and the reference's are not
    ]
)

#: The metrics of each version of a stored measurement. Archives hold these, so never change one: to add a
#: metric, add a version.
METRICS = {1: _FIRST}
VERSION = max(METRICS)

#: A row is the logits after the token at `position` in its prompt. Positions rise, but may have gaps.
POSITION = np.dtype([("position", "<i8"), *METRICS[VERSION].descr])

Positions = NDArray[np.void]

#: In a row with a few NaNs or infinities, these are measured on its other logits, so that accepting the one
#: fault does not hide another. Only the rules see them.
OF_FINITE_LOGITS = ("rms_error", "peak_error", "scale_error")


def as_shown(positions: Positions) -> Positions:
    """A copy in which a row that has NaN or infinity has no error at all."""
    shown = positions.copy()
    for name in OF_FINITE_LOGITS:
        shown[name][shown["nonfinite"] > 0] = np.nan
    return shown


def blank(positions: ArrayLike) -> Positions:
    """A record for each of these positions, with every metric zero."""
    rows = np.zeros(np.size(positions), POSITION)
    rows["position"] = positions
    return rows


@dataclass(frozen=True)
class Summary:
    """Means leave out rows with NaN or infinity, which `nonfinite_count` reports."""

    position_count: int
    mean_kl: float
    rms_error: float
    max_abs_diff: float
    top1_agreement: float
    top1_near_ties: int
    topk_agreement: float
    topk_near_ties: int
    mean_next_logprob: float
    nonfinite_count: int


def summarise(positions: Positions) -> Summary:
    return Summary(
        position_count=len(positions),
        mean_kl=_mean(positions["kl"]),
        rms_error=_mean(as_shown(positions)["rms_error"] ** 2) ** 0.5,
        max_abs_diff=float(np.fmax.reduce(positions["max_abs_diff"])),
        top1_agreement=float(np.mean(positions["top_token"] == positions["reference_top_token"])),
        top1_near_ties=int(positions["top1_near_tie"].sum()),
        topk_agreement=float(positions["topk_shared"].mean() / TOP_K),
        topk_near_ties=int(positions["topk_near_ties"].sum()),
        mean_next_logprob=_mean(positions["next_logprob"]),
        nonfinite_count=int(positions["nonfinite"].sum()),
    )


def _mean(values: NDArray[np.float64]) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else float("nan")
