"""Logits as small integers: how many representable numbers each lies from what the base predicts.

The kernel is imported late: numba is slow to load, and commands that read no logits import this module too.
"""

import numpy as np
from numpy.typing import NDArray

from farm.logits import DTYPES, Logits, as_floats, dtype_name

ROW = np.dtype([("offset", "<f4"), ("scale", "u1")])
Rows = NDArray[np.void]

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
    fits["offset"], fits["scale"] = medians, np.frexp(spreads)[1] & 0xFF
    return fits


def subtract(values: Logits, base: Logits, fits: Rows) -> Logits:
    """Integers of the logits' width, sorted by group."""
    from farm.store.codec import kernel

    distances, groups = _expectations(base, fits, dtype_name(values))
    kernel.to_distances(as_words(values), distances)
    out = np.empty_like(distances)
    kernel.regroup(distances, groups, out, False)
    return out


def restore(residuals: Logits, base: Logits, fits: Rows, dtype: str) -> Logits:
    from farm.store.codec import kernel

    out, groups = _expectations(base, fits, dtype)
    distances = np.empty_like(residuals)
    kernel.regroup(residuals, groups, distances, True)
    kernel.from_distances(distances, out)
    return out.view(DTYPES[dtype]).reshape(base.shape)


def as_words(block: Logits) -> Logits:
    return _read_only(block.ravel().view(f"<i{block.itemsize}"))


def _expectations(base: Logits, fits: Rows, dtype: str) -> tuple[Logits, NDArray[np.uint8]]:
    from farm.store.codec import kernel

    predictions = np.empty(base.shape, f"<i{DTYPES[dtype].itemsize}")
    groups = np.empty(base.shape, np.uint8)
    logits = _read_only(as_floats(base).astype(np.float64, copy=False))
    offsets, scales = fits["offset"].astype(np.float64), fits["scale"].copy()
    kernel.expect(logits, offsets, scales, kernel.FRACTION_BITS[dtype], predictions, groups)
    return predictions.ravel(), groups.ravel()


def _read_only(block: Logits) -> Logits:
    """numba would compile again for each layout, and for arrays that can be written."""
    view: Logits = np.require(block, requirements=["C", "A"]).view()
    view.flags.writeable = False
    return view
