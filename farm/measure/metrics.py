"""Measures a block of a run's logits against the reference's."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from farm.logits import Logits, as_floats
from farm.measure.kernel import WIDEST_ERRORS, Floats, scan
from farm.measure.position_metrics import fill
from farm.measure.positions import OF_FINITE_LOGITS, POSITION, TOP_K, Positions

Ids = NDArray[np.int64]

# No logit is this large by honest means, and the squares of smaller ones can be summed in float64.
_LARGEST = 1e150
#: A logit this far below both zero and its row's top is a mask. Models use -10,000 or less.
_MASK = 9000.0
_FLOAT_FIELDS = [name for name in POSITION.names or () if POSITION[name].kind == "f"]


def measure(values: Logits, reference: Logits, next_ids: Ids, at: Ids | None = None) -> Positions:
    """One record for each row. `next_ids` has the true next token of each, or -1 where there is none.

    `at` has the position of each row. Without it, they count from 0.
    """
    next_ids = np.array(next_ids, np.int64)
    if values.ndim != 2 or values.shape != reference.shape or next_ids.shape != values.shape[:1]:
        raise ValueError(
            f"logits {values.shape}, reference {reference.shape} and next ids {next_ids.shape} do not match"
        )
    if not values.shape[1] or next_ids.max(initial=-1) >= values.shape[1]:
        raise ValueError(f"a next id is outside the vocabulary of {values.shape[1]}")
    with np.errstate(all="ignore"):
        positions, usable = _measure_finite(values, reference, next_ids)
        if (rows := ~usable | _may_be_masked(positions, values.shape[1])).any():
            positions[rows] = _measure_rest(
                _with_masks(values[rows]), _with_masks(reference[rows]), next_ids[rows]
            )
    positions["position"] = np.arange(len(values)) if at is None else at
    return positions


def _may_be_masked(positions: Positions, vocabulary: int) -> NDArray[np.bool_]:
    """A finite mask widens the reference's spread, or else it is a large difference."""
    widest = np.fmax(positions["reference_spread"] * vocabulary**0.5, positions["max_abs_diff"])
    found: NDArray[np.bool_] = widest > 0.9 * _MASK
    return found


def _with_masks(rows: Logits) -> Logits:
    """With minus infinity for a finite mask, beside which every other error would look like nothing."""
    floats = as_floats(rows)
    top = np.fmax.reduce(floats, axis=1, keepdims=True)
    return np.where(floats < np.fmin(top, 0) - _MASK, -np.inf, floats).astype(floats.dtype, copy=False)


def _measure_finite(values: Logits, reference: Logits, next_ids: Ids) -> tuple[Positions, NDArray[np.bool_]]:
    """The records, and which of them hold: those of rows whose sums are finite."""
    moments, tops, top_logits = scan(values, reference, next_ids, min(TOP_K, values.shape[1]))
    out = np.zeros(len(values), POSITION)
    fill(moments, tops, top_logits, next_ids, out)
    for row in moments["unusual"].nonzero()[0]:
        sums = moments[row]
        if sums["finite"] and sums["highest_error"] - sums["lowest_error"] > WIDEST_ERRORS:
            log_q, log_p = _log_softmax(values[row]), _log_softmax(reference[row])
            out["kl"][row] = _kl_of_distant(log_q, log_p)
            out["next_logprob"][row] = log_q[next_ids[row]] if next_ids[row] >= 0 else np.nan
        if sums["level"] and sums["reference_variance"] > 0:
            logits = as_floats(values[row])
            out["constant"][row] = (logits == logits[0]).all()
    return out, moments["finite"]


def _log_softmax(row: Logits) -> Floats:
    shifted: Floats = as_floats(row).astype(np.float64)
    shifted -= shifted.max()
    shifted -= np.log(np.exp(shifted).sum())
    return shifted


def _kl_of_distant(log_q: Floats, log_p: Floats) -> float:
    """The sum of q - p - p log(q / p). No term is negative, so errors of any size cannot cancel."""
    p, y = np.exp(log_p), log_q - log_p
    terms = np.where(y < 1, p * (np.expm1(y) - y), np.exp(log_q) - p * (1 + y))
    return max(float(terms.sum()), 0.0)


def _measure_rest(values: Logits, reference: Logits, next_ids: Ids) -> Positions:
    """Rows with masked tokens, NaNs or infinities."""
    out = np.zeros(len(values), POSITION)
    masked = (values == -np.inf) & (reference == -np.inf)
    bad = ~(masked | (np.isfinite(values) & np.isfinite(reference)))
    # A model usually masks the same tokens everywhere, so most blocks are one group.
    groups: dict[bytes, list[int]] = defaultdict(list)
    for row in range(len(values)):
        if bad[row].any():
            out[row] = _measure_broken(values[row], reference[row], next_ids[row], bad[row])
        else:
            groups[masked[row].tobytes()].append(row)
    for rows in groups.values():
        out[rows] = _measure_unmasked(values[rows], reference[rows], next_ids[rows], masked[rows[0]])
    return out


def _measure_unmasked(
    values: Logits, reference: Logits, next_ids: Ids, masked: NDArray[np.bool_]
) -> Positions:
    tokens = np.flatnonzero(~masked)
    impossible = (next_ids >= 0) & masked[next_ids]
    if len(tokens):
        places = np.where(impossible | (next_ids < 0), -1, np.searchsorted(tokens, next_ids))
        out, _ = _measure_finite(_columns(values, tokens), _columns(reference, tokens), places)
        for name in ("top_token", "reference_top_token", "peak_token"):
            out[name] = tokens[out[name]]
    else:
        out = np.zeros(len(values), POSITION)
        out["next_logprob"] = out["reference_next_logprob"] = np.nan
    out["next_logprob"][impossible] = out["reference_next_logprob"][impossible] = -np.inf
    # Where fewer than k tokens are left, both sides fill their top k with the same masked ones.
    out["topk_shared"] += min(TOP_K, len(masked)) - min(TOP_K, len(tokens))
    return out


def _columns(values: Logits, tokens: NDArray[np.intp]) -> Logits:
    kept = values.take(tokens, axis=1)
    return kept.clip(-_LARGEST, _LARGEST) if kept.dtype == np.float64 else kept


def _measure_broken(row: Logits, reference: Logits, next_id: int, bad: NDArray[np.bool_]) -> Positions:
    """What the reference alone says still holds, and the other logits show whether anything else is wrong."""
    out = np.zeros((), POSITION)
    for name in _FLOAT_FIELDS:
        out[name] = np.nan
    if len(rest := np.flatnonzero(np.isfinite(row) & np.isfinite(reference))) > 1:
        (measured,), _ = _measure_finite(
            _columns(row[None], rest), _columns(reference[None], rest), np.array([-1])
        )
        for name in OF_FINITE_LOGITS:
            out[name] = measured[name]
    # Of a few such tokens the likeliest is named, so that over many rows each of them is.
    tokens = np.flatnonzero(bad)
    worst = tokens[reference[tokens].argmax() if len(tokens) <= TOP_K else 0]
    out["nonfinite"], out["peak_token"] = len(tokens), worst
    out["top_token"], out["reference_top_token"] = row.argmax(), reference.argmax()
    if np.isfinite(reference.max()):
        out["reference_spread"] = reference[reference > -np.inf].std(dtype=np.float64)
        if next_id >= 0:
            out["reference_next_logprob"] = _log_softmax(reference)[next_id]
    return out
