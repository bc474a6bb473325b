"""Logits as small integers: how many representable numbers each lies from what the base predicts.

Stored blocks depend on every bit that `_predict` returns. A change to it needs a new method in the format.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from farm.logits import DTYPES, Logits, as_floats, dtype_name

Offsets = NDArray[np.float32]

# An offset of at least this absorbs any subnormal base and leaves no subnormal sum, so the prediction is
# the same whether or not the process flushes subnormal numbers to zero.
_LEAST_OFFSET = 2.0**-70
# Logits handled at a time, so that the intermediate arrays stay in the CPU's cache.
_STRIDE = 1 << 16


def row_offsets(values: Logits, base: Logits) -> Offsets:
    """Each row's typical difference from the base. Much of a run's error is common to the whole row."""
    step = max(4, values.shape[1] // 256)
    errors = as_floats(values[:, ::step]).astype(np.float64) - as_floats(base[:, ::step])
    errors[~np.isfinite(errors)] = 0
    middle = errors.shape[1] // 2
    medians: Offsets = np.partition(errors, middle, axis=1)[:, middle].astype("<f4")
    medians[~np.isfinite(medians) | (np.abs(medians) < _LEAST_OFFSET)] = _LEAST_OFFSET
    return medians


def subtract(values: Logits, base: Logits, offsets: Offsets) -> Logits:
    """Unsigned integers of the logits' width: 0, 1, 2, 3, ... for distances of 0, -1, 1, -2, ..."""
    signed, sign = f"<i{values.itemsize}", 8 * values.itemsize - 1
    out = np.empty(values.shape, signed)
    for rows in _strides(values):
        distance = _in_order(values[rows].view(signed))
        distance -= _in_order(_predict(base[rows], offsets[rows], dtype_name(values)))
        np.bitwise_xor(distance + distance, distance >> sign, out=out[rows])
    return out.view(f"<u{values.itemsize}")


def restore(residuals: Logits, base: Logits, offsets: Offsets, dtype: str) -> Logits:
    signed = f"<i{residuals.itemsize}"
    out = np.empty(residuals.shape, signed)
    for rows in _strides(residuals):
        distance = (residuals[rows] >> 1).view(signed) ^ -(residuals[rows] & 1).view(signed)
        distance += _in_order(_predict(base[rows], offsets[rows], dtype))
        out[rows] = _in_order(distance)
    return out.view(DTYPES[dtype])


def _strides(block: Logits) -> Iterator[slice]:
    step = max(1, _STRIDE // block.shape[1])
    return (slice(start, start + step) for start in range(0, len(block), step))


def _in_order(bits: Logits) -> Logits:
    """Maps a float's bits to a signed integer that sorts as the float does. It is its own inverse."""
    flips: Logits = bits >> (8 * bits.itemsize - 1)
    flips &= np.iinfo(bits.dtype).max
    flips ^= bits
    return flips


def _predict(base: Logits, offsets: Offsets, dtype: str) -> Logits:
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
