"""Per-run metrics, from per-position ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from farm.measure.positions import TOP_K, Positions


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
        rms_error=_mean(positions["rms_error"] ** 2) ** 0.5,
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
