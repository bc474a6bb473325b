"""The two vectorised passes over a row of logits from which every metric follows.

Logits arrive as bytes with a code for their dtype, so that one compilation serves every pair of dtypes.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from farm.jit import compiled
from farm.logits import DTYPES, Logits, dtype_name

Floats = NDArray[np.float64]
Bytes = NDArray[np.uint8]

#: With d = run - reference, x = d less its value at the reference's top token, and p the reference's
#: probabilities. `error_variance` is not finite if any logit is not, and the rest then means nothing.
MOMENTS = np.dtype(
    [
        ("mean_error", "f8"),
        ("error_variance", "f8"),
        ("reference_variance", "f8"),
        ("covariance", "f8"),
        ("highest_error", "f8"),
        ("lowest_error", "f8"),
        ("peak_token", "i8"),
        ("partition", "f8"),  # 1 / p of the top token
        ("linear", "f8"),  # the sum of p x
        ("curved", "f8"),  # the sum of p (exp(x) - 1 - x)
    ]
)

#: `linear` and `curved` hold while a row's errors span no more than this. Beyond, the two cancel.
WIDEST_ERRORS = 100.0

_FLOAT64, _FLOAT32, _FLOAT16, _BFLOAT16 = range(4)
_CODES = {"float64": _FLOAT64, "float32": _FLOAT32, "float16": _FLOAT16, "bfloat16": _BFLOAT16}
with np.errstate(invalid="ignore"):
    _HALVES = np.arange(1 << 16, dtype=np.uint16).view(DTYPES["float16"]).astype(np.float32)

# Maxima are kept by the chunk, so that the search for top tokens can pass over nearly all of a row.
_CHUNK = 512
_LN2 = math.log(2)
# Adding this leaves the nearest integer in the low bits of a float64.
_ROUNDER = 1.5 * 2**52


def scan(values: Logits, reference: Logits, k: int) -> tuple[NDArray[np.void], NDArray[np.int64]]:
    """Each row's `MOMENTS`, and the top k tokens of the run and of the reference, best first."""
    rows, vocabulary = values.shape
    moments = np.zeros(rows, MOMENTS)
    tops = np.zeros((2, rows, k), np.int64)
    scratch, maxima = np.empty((2, vocabulary)), np.empty((2, -(-vocabulary // _CHUNK)))
    _scan(*_raw(values), *_raw(reference), _HALVES, scratch, maxima, moments, tops)
    return moments, tops


def _raw(values: Logits) -> tuple[Bytes, int]:
    raw = np.require(values, requirements=["C", "A"]).view(np.uint8)
    # numba would compile once for writable arrays and once more for read-only ones.
    raw.flags.writeable = False
    return raw, _CODES[dtype_name(values)]


def _type_larger(_context: Any, _a: Any, _b: Any) -> Any:
    """A maximum that LLVM can vectorise, which `max` is not. Undefined for NaN."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        double = ir.DoubleType()
        maxnum = builder.module.declare_intrinsic(
            "llvm.maxnum", [double], ir.FunctionType(double, [double] * 2)
        )
        return builder.call(maxnum, arguments, fastmath=("nnan", "nsz"))

    return types.float64(types.float64, types.float64), generate


_larger: Any = intrinsic(_type_larger)


@compiled()
def _widen(raw: Bytes, code: int, halves: NDArray[np.float32], out: Floats) -> Floats:
    if code == _FLOAT64:
        return raw.view(np.float64)
    if code == _FLOAT32:
        singles = raw.view(np.float32)
        for i in range(len(out)):
            out[i] = singles[i]
    elif code == _BFLOAT16:
        bits = raw.view(np.uint16)
        for i in range(len(out)):
            out[i] = np.uint32(np.uint32(bits[i]) << 16).view(np.float32)
    else:
        bits = raw.view(np.uint16)
        for i in range(len(out)):
            out[i] = halves[bits[i]]
    return out


@compiled("reassoc", "contract", "nsz")
def _first_pass(run: Floats, reference: Floats, maxima: Floats, out: Any) -> None:
    # Sums are taken about the first token, so that a large offset does not swamp the variances.
    d0, r0 = run[0] - reference[0], reference[0]
    sum_d = sum_r = sum_dd = sum_rr = sum_dr = 0.0
    above = below = -np.inf
    above_at = below_at = 0
    for chunk in range(maxima.shape[1]):
        start = chunk * _CHUNK
        top_run = top_reference = high = low = -np.inf
        # An unsigned index spares the check for negative ones, which would prevent vectorising.
        for i in range(np.uint64(start), np.uint64(min(start + _CHUNK, len(run)))):
            d, r = _shifted(run[i], reference[i], d0), _shifted(reference[i], r0, 0.0)
            sum_d += d
            sum_r += r
            sum_dd += d * d
            sum_rr += r * r
            sum_dr += d * r
            top_run, top_reference = _larger(top_run, run[i]), _larger(top_reference, reference[i])
            high, low = _larger(high, d), _larger(low, -d)
        maxima[0, chunk], maxima[1, chunk] = top_run, top_reference
        if high > above:
            above, above_at = high, start
        if low > below:
            below, below_at = low, start
    n = len(run)
    mean_d, mean_r = sum_d / n, sum_r / n
    out["mean_error"] = d0 + mean_d
    out["error_variance"] = sum_dd / n - mean_d * mean_d
    out["reference_variance"] = sum_rr / n - mean_r * mean_r
    out["covariance"] = sum_dr / n - mean_d * mean_r
    peak = -1.0
    for start in (min(above_at, below_at), max(above_at, below_at)):
        for i in range(start, min(start + _CHUNK, n)):
            error = run[i] - reference[i]
            if abs(_shifted(error, d0, mean_d)) > peak:
                peak, out["peak_token"] = abs(_shifted(error, d0, mean_d)), i
    out["highest_error"], out["lowest_error"] = d0 + above, d0 - below


@compiled()
def _shifted(a: float, b: float, c: float) -> float:
    """Subtracts in this very order, even inside a loop that is free to reorder its sums."""
    return (a - b) - c


@compiled()
def _top_tokens(row: Floats, maxima: Floats, tokens: NDArray[np.int64]) -> None:
    """Among equal logits the lower id comes first, as in argmax."""
    k = len(tokens)
    # At least k logits reach the k-th largest of the chunks' maxima.
    floor = -np.inf
    if len(maxima) >= k:
        for chunk in range(len(maxima)):
            if chunk < k or maxima[chunk] > maxima[tokens[k - 1]]:
                _insert(maxima, tokens, min(chunk, k - 1), chunk)
        floor = maxima[tokens[k - 1]]
    found = 0
    for chunk in range(len(maxima)):
        if maxima[chunk] >= floor:
            for i in range(np.uint64(chunk * _CHUNK), np.uint64(min((chunk + 1) * _CHUNK, len(row)))):
                if row[i] >= floor and (found < k or row[i] > row[tokens[k - 1]]):
                    _insert(row, tokens, min(found, k - 1), int(np.int64(i)))
                    found += 1


@compiled()
def _insert(row: Floats, tokens: NDArray[np.int64], place: int, token: int) -> None:
    while place > 0 and row[tokens[place - 1]] < row[token]:
        tokens[place] = tokens[place - 1]
        place -= 1
    tokens[place] = token


@compiled("contract")
def _exp_parts(x: float) -> tuple[float, float, float]:
    """(s, r, q) with exp(x) = s (1 + r + q) to 1e-11, for |x| <= 700. libm's exp does not vectorise."""
    rounded = x * (1 / _LN2) + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LN2
    s: Any = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    r2 = r * r
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    high = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    return s, r, r2 * (low + r2 * r2 * high)


@compiled("contract")
def _weight(logit: float, top: float) -> float:
    # The floor keeps products clear of subnormal numbers, which are slow.
    s, r, q = _exp_parts(_larger(logit - top, -400.0))
    return s + s * (r + q)


@compiled("contract")
def _curve(x: float) -> float:
    """exp(x) - 1 - x. Near 0, where that cancels, s is 1 and r is x, so q is all that is left."""
    s, r, q = _exp_parts(x)
    return s * q + ((s - 1) + (s * r - x))


@compiled("reassoc", "contract", "nsz")
def _second_pass(run: Floats, reference: Floats, top_token: int, out: Any) -> None:
    top = reference[top_token]
    d0 = run[top_token] - top
    partition = linear = curved = 0.0
    # Honest float32 rows are this close, and four terms of the series are then exact to 1e-10.
    close = out["highest_error"] - out["lowest_error"] < 0.01
    if close:
        for i in range(len(run)):
            weight, x = _weight(reference[i], top), _shifted(run[i], reference[i], d0)
            partition += weight
            linear += weight * x
            curved += weight * x * x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120))))
    else:
        for i in range(len(run)):
            weight, x = _weight(reference[i], top), _shifted(run[i], reference[i], d0)
            partition += weight
            linear += weight * x
            curved += weight * _curve(x)
    out["partition"], out["linear"], out["curved"] = partition, linear / partition, curved / partition


@compiled()
def _scan(
    values: Bytes,
    values_code: int,
    references: Bytes,
    references_code: int,
    halves: NDArray[np.float32],
    scratch: Floats,
    maxima: Floats,
    moments: NDArray[np.void],
    tops: NDArray[np.int64],
) -> None:
    for row in range(len(values)):
        run = _widen(values[row], values_code, halves, scratch[0])
        reference = _widen(references[row], references_code, halves, scratch[1])
        _first_pass(run, reference, maxima, moments[row])
        if math.isfinite(moments[row]["error_variance"]):
            _top_tokens(run, maxima[0], tops[0, row])
            _top_tokens(reference, maxima[1], tops[1, row])
            _second_pass(run, reference, tops[1, row, 0], moments[row])
