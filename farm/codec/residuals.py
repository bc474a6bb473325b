"""Logits as small integers: how many representable numbers each lies from what the base predicts.

Stored blocks depend on every bit that `_expectations` returns. A change needs a new method in the format.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from farm.logits import DTYPES, Logits, as_floats, dtype_name

ROW = np.dtype([("offset", "<f4"), ("scale", "u1")])
Rows = NDArray[np.void]

_FRACTION_BITS = {"float64": 52, "float32": 23, "float16": 10, "bfloat16": 7}
# An offset of at least this absorbs any subnormal base and leaves no subnormal sum, so the prediction is
# the same whether or not the process flushes subnormal numbers to zero.
_LEAST_OFFSET = 2.0**-70
# Logits handled at a time, so that the intermediate arrays stay in the CPU's cache.
_STRIDE = 1 << 16


def fit_rows(values: Logits, base: Logits) -> Rows:
    """Each row's typical difference from the base, which is much of a run's error, and the rest's size."""
    step = max(4, values.shape[1] // 256)
    errors = as_floats(values[:, ::step]).astype(np.float64) - as_floats(base[:, ::step])
    errors[~np.isfinite(errors)] = 0
    middle = errors.shape[1] // 2
    medians = np.partition(errors, middle, axis=1)[:, middle].astype(np.float32)
    medians[~np.isfinite(medians) | (np.abs(medians) < _LEAST_OFFSET)] = _LEAST_OFFSET
    spreads = np.partition(np.abs(errors - medians[:, None]), middle, axis=1)[:, middle]
    fits = np.empty(len(values), ROW)
    fits["offset"], fits["scale"] = medians, np.frexp(spreads)[1] & 0xFF
    return fits


def subtract(values: Logits, base: Logits, fits: Rows) -> Logits:
    """Unsigned integers of the logits' width: 0, 1, 2, 3, ... for distances of 0, -1, 1, -2, ..."""
    out, groups = _expectations(base, fits, dtype_name(values))
    for rows in _strides(values):
        distance = _in_order(values[rows].view(out.dtype))
        distance -= out[rows]
        np.bitwise_xor(distance + distance, distance >> (8 * out.itemsize - 1), out=out[rows])
    return _regroup(out.view(f"<u{out.itemsize}"), groups, undo=False)


def restore(residuals: Logits, base: Logits, fits: Rows, dtype: str) -> Logits:
    out, groups = _expectations(base, fits, dtype)
    words = _regroup(residuals, groups, undo=True)
    for rows in _strides(words):
        distance = (words[rows] >> 1).view(out.dtype) ^ -(words[rows] & 1).view(out.dtype)
        distance += out[rows]
        out[rows] = _in_order(distance)
    return out.view(DTYPES[dtype])


def _expectations(base: Logits, fits: Rows, dtype: str) -> tuple[Logits, NDArray[np.uint8]]:
    """The predictions as ordered integers, and the groups in which the distances from them are stored.

    Floats lie closer together near zero, so an error of one size is a longer distance there. Putting
    distances of like size side by side lets the compressor fit a code to each size.
    """
    predictions = np.empty(base.shape, f"<i{DTYPES[dtype].itemsize}")
    groups = np.empty(base.shape, np.uint8)
    width, fraction = 8 * predictions.itemsize, _FRACTION_BITS[dtype]
    for rows in _strides(base):
        bits = _predict(base[rows], fits["offset"][rows], dtype)
        predictions[rows] = _in_order(bits)
        groups[rows] = (bits >> fraction) & ((1 << width - 1 - fraction) - 1)
    groups -= fits["scale"][:, None]
    return predictions, groups


def _regroup(words: Logits, groups: NDArray[np.uint8], undo: bool) -> Logits:
    # numba is slow to import, and commands that read no logits import this module too.
    from farm.codec.grouping import regroup

    return regroup(words, groups, undo)


def _strides(block: Logits) -> Iterator[slice]:
    step = max(1, _STRIDE // block.shape[1])
    return (slice(start, start + step) for start in range(0, len(block), step))


def _in_order(bits: Logits) -> Logits:
    """Maps a float's bits to a signed integer that sorts as the float does. It is its own inverse."""
    flips: Logits = bits >> (8 * bits.itemsize - 1)
    flips &= np.iinfo(bits.dtype).max
    flips ^= bits
    return flips


def _predict(base: Logits, offsets: NDArray[np.float32], dtype: str) -> Logits:
    """The bits of base + offset in the given dtype, as signed integers."""
    sums = np.add(as_floats(base), offsets.astype(np.float64)[:, None], dtype=np.float64)
    rounded = sums if dtype == "float64" else sums.astype(np.float32)
    # CPUs disagree on the sign and payload of a NaN that went through arithmetic.
    rounded[np.isnan(rounded)] = 0
    bits: Logits = rounded.view(f"<i{rounded.itemsize}")
    if dtype == "bfloat16":
        bits += 0x8000
        bits >>= 16
    elif dtype == "float16":
        magnitudes = (((bits & 0x7FFF_FFFF) + 0x1000) >> 13) - 0x1C000
        bits = magnitudes.clip(np.int32(0), np.int32(0x7C00)) | ((bits >> 16) & 0x8000)
    return bits.astype(f"<i{DTYPES[dtype].itemsize}", copy=False)
