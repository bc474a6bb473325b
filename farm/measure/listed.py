"""Measures rows of which only the likeliest tokens are known, as a server gives them.

Errors and KL are the least that such a row allows. `farm_workers.blocks.listed_row` has its layout.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from farm.logits import Logits, as_floats
from farm.measure.bounds import Floats, PartialRow, bound
from farm.measure.positions import TOP_K, Positions, blank

Ids = NDArray[np.int64]

#: Servers take their softmax in float32.
FLOAT32_STEP = 2.0**-23
#: Masked tokens are held at a finite depth, which no likely token can honestly reach.
_DEEPEST = -1e3
#: How far probabilities may be from adding up to 1. In bfloat16 they can add up to 1.03.
_COARSE_TOTAL, _FINE_TOTAL = 0.1, 0.01
#: The bits of a float32 that neither 16-bit format has.
_BEYOND_16_BITS = 0x1FFF
#: Probabilities that were rescaled to add up to 1 do so to within this, even if written to three decimals.
_WHOLE = 1e-3


def log_softmax(values: Logits) -> Floats:
    rows: Floats = as_floats(values).astype(np.float64)
    rows -= rows.max(axis=-1, keepdims=True)
    rows -= np.log(np.exp(rows).sum(axis=-1, keepdims=True))
    return rows


def entries(listed: Logits) -> tuple[Ids, Floats, float]:
    """One row's tokens and their log-probabilities, and the most that any other token can have."""
    ids, logprobs = listed[:-1].reshape(2, -1)
    return ids[ids >= 0].astype(np.int64), logprobs[ids >= 0], float(listed[-1])


def wrong_total(values: Logits, *, listed: bool) -> str | None:
    """How a row's probabilities fail to add up to 1. Errors are centred, so they would not show it."""
    for row in (entries(row)[1] for row in values) if listed else as_floats(values):
        total = np.exp(row[np.isfinite(row)].clip(max=1)).sum()
        is_fine = not listed and np.any(row.astype(np.float32).view(np.uint32) & _BEYOND_16_BITS)
        slack = _FINE_TOTAL if is_fine else _COARSE_TOTAL
        if total > 1 + slack:
            return "more than 1"
        if total < 1 - slack and not listed and not np.isnan(row).any():
            return "less than 1"
    return None


def spread_out(listed: Logits, vocabulary: int) -> PartialRow:
    ids, known, ceiling = entries(listed)
    logprobs = np.full(vocabulary, np.nan)
    logprobs[ids] = known
    return PartialRow(logprobs, slack_of(logprobs), ceiling + float(slack_of(ceiling)))


def slack_of(logprobs: ArrayLike) -> Floats:
    """How far rounding may have moved each."""
    slack: Floats = FLOAT32_STEP * (1 + np.abs(np.nan_to_num(logprobs)))
    return slack


def measure_listed(
    values: Logits, other: Logits, next_ids: Ids, at: Ids, vocabulary: int | None = None
) -> Positions:
    """`other` is the reference's whole rows. If a `vocabulary` is given, it is listed rows too."""
    out = blank(at)
    # The slope over a few tokens, which noise helped to choose, would pass for a wrong temperature.
    out["scale_error"] = np.nan
    for record, listed, theirs, next_id in zip(out, values, other, next_ids, strict=True):
        if vocabulary is None:
            whole = log_softmax(theirs)
            reference = PartialRow(np.maximum(whole, _DEEPEST), np.zeros(len(whole)), -np.inf)
        else:
            reference = spread_out(theirs, vocabulary)
        _measure_row(record, spread_out(listed, len(reference.logprobs)), reference, next_id)
        if not np.isfinite(listed).all():
            record["nonfinite"] = (~np.isfinite(listed)).sum()
            record["kl"] = record["rms_error"] = record["peak_error"] = record["max_abs_diff"] = np.nan
    return out


def _measure_row(record: np.void, run: PartialRow, reference: PartialRow, next_id: int) -> None:
    known = reference.logprobs[reference.logprobs > _DEEPEST]
    record["reference_spread"] = known.std() if len(known) else np.nan
    for name, row in (("next_logprob", run), ("reference_next_logprob", reference)):
        record[name] = row.logprobs[next_id] if next_id >= 0 else np.nan
    if np.isnan(run.logprobs).all() or not len(known):
        record["rms_error"] = record["kl"] = np.nan
        return
    found = bound(reference, run)
    for name in ("kl", "rms_error", "max_abs_diff", "peak_error"):
        record[name] = getattr(found, name)
    record["peak_token"] = found.peak_place
    if inflation := _inflation(run, reference):
        for name in ("rms_error", "max_abs_diff", "peak_error"):
            record[name] = max(record[name], inflation)
    ours, theirs = (_likeliest(row.logprobs) for row in (run, reference))
    record["top_token"], record["reference_top_token"] = ours[0], theirs[0]
    record["topk_shared"] = len(np.intersect1d(ours, theirs))


def _inflation(run: PartialRow, reference: PartialRow) -> float:
    """How much too high a list is that leaves no room for other tokens. Centred errors would not show it."""
    listed = ~np.isnan(run.logprobs)
    ours, theirs = (np.exp(row.logprobs[listed]).sum() for row in (run, reference))
    return float(np.log(ours / theirs)) if ours > 1 - _WHOLE and 0 < theirs < ours - _WHOLE else 0.0


def _likeliest(logprobs: Floats) -> Ids:
    """NaN sorts last."""
    some = np.argpartition(-logprobs, min(TOP_K, len(logprobs) - 1))[:TOP_K]
    return some[np.lexsort((some, -logprobs[some]))]
