"""Logits as small integers: how many representable numbers each lies from what the base predicts.

The kernel is imported late: numba is slow to load, and commands that read no logits import this module too.
"""

import numpy as np
from numpy.typing import NDArray

from farm.logits import DTYPES, Logits, as_floats, dtype_name

ROW = np.dtype([("offset", "<f4"), ("scale", "u1")])
Rows = NDArray[np.void]
Bytes = NDArray[np.uint8]
Stream = NDArray[np.uint64]

#: The kernel knows a stored dtype by the bits in its fraction.
_FRACTION_BITS = {"float64": 52, "float32": 23, "float16": 10, "bfloat16": 7}
#: Codes are fitted to about this many of a block's logits. Counting them all would save under 0.01 bits each.
_SAMPLE = 1 << 16
#: Logits handled at a time, so that every step finds them in the nearest cache.
_SPAN = 2048

# An offset of at least this absorbs any subnormal base and leaves no subnormal sum, so the prediction is
# the same whether or not the process flushes subnormal numbers to zero.
_LEAST_OFFSET = 2.0**-70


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
    fits["offset"], fits["scale"] = medians, np.frexp(spreads * spreads)[1] & 0xFF
    return fits


def write(values: Logits, base: Logits, fits: Rows) -> tuple[Bytes, Stream]:
    """Method 2: the lengths of each context's codes, and the coded distances."""
    from farm.store.codec import huffman, kernel

    block = as_words(values).reshape(values.shape), *_predictors(base, fits, dtype_name(values))
    scratch = np.empty(_SPAN, block[0].dtype), np.empty(_SPAN, np.uint8), np.empty(_SPAN, np.uint16)
    counts = np.zeros((huffman.CONTEXTS, 256), np.int64)
    # An odd step samples other tokens in each row.
    step = values.size // _SAMPLE | 1
    kernel.count_keys(block, scratch, step, counts.ravel())
    lengths = huffman.code_lengths(counts, step > 1)
    room = np.empty(_SPAN, np.uint32), np.empty((2, _SPAN // 8), np.uint64)
    stream = np.empty(most_words(values.size, values.itemsize), np.uint64)
    return lengths, stream[: kernel.write_codes(block, scratch, *room, huffman.for_writing(lengths), stream)]


def most_words(count: int, width: int) -> int:
    """Room for the stream of `count` logits of `width` bytes. An escape adds under three bytes to one."""
    return count * (width + 3) // 8 + 2


def read(lengths: Bytes, stream: Stream, base: Logits, fits: Rows, dtype: str) -> Logits | None:
    """Undoes `write`. None if the codes are impossible, or do not end where the stream does."""
    from farm.store.codec import huffman, kernel

    if not huffman.are_possible(lengths):
        return None
    logits, offsets, scales, fraction = _predictors(base, fits, dtype)
    out, exponents = _expectations(logits, offsets, np.zeros_like(scales), fraction, dtype)
    distances = np.empty_like(out)
    if kernel.read_codes(stream, huffman.for_reading(lengths), exponents, scales, distances) != len(stream):
        return None
    kernel.from_distances(distances.ravel(), out.ravel())
    return out.view(DTYPES[dtype])


def read_sorted(residuals: Logits, base: Logits, fits: Rows, dtype: str) -> Logits:
    """Method 1, which the first release wrote."""
    from farm.store.codec import kernel

    out, groups = _expectations(*_predictors(base, fits, dtype), dtype)
    distances = np.empty_like(residuals)
    kernel.ungroup(residuals, groups.ravel(), distances)
    kernel.from_distances(distances, out.ravel())
    return out.view(DTYPES[dtype])


def as_words(block: Logits) -> Logits:
    return _read_only(block.ravel().view(f"<i{block.itemsize}"))


def _predictors(base: Logits, fits: Rows, dtype: str) -> tuple[Logits, Logits, Bytes, int]:
    logits = _read_only(as_floats(base).astype(np.float64, copy=False))
    return logits, fits["offset"].astype(np.float64), fits["scale"].copy(), _FRACTION_BITS[dtype]


def _expectations(
    base: Logits, offsets: Logits, scales: Bytes, fraction: int, dtype: str
) -> tuple[Logits, Bytes]:
    from farm.store.codec import kernel

    predictions = np.empty(base.shape, f"<i{DTYPES[dtype].itemsize}")
    groups = np.empty(base.shape, np.uint8)
    kernel.expect(base, offsets, scales, fraction, predictions, groups)
    return predictions, groups


def _read_only(block: Logits) -> Logits:
    """numba would compile again for each layout, and for arrays that can be written."""
    view: Logits = np.require(block, requirements=["C", "A"]).view()
    view.flags.writeable = False
    return view
