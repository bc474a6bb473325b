"""Engines often return 16-bit logits as float32. These are stored in 16 bits, and widened on reading."""

import numpy as np

from farm.logits import DTYPES, Logits, as_floats, dtype_name

#: The dtypes that a block of each dtype may be stored in.
STORED_AS = {
    "float64": ("float64", "float32", "float16", "bfloat16"),
    "float32": ("float32", "float16", "bfloat16"),
    "float16": ("float16",),
    "bfloat16": ("bfloat16",),
}


def narrowest(values: Logits) -> Logits:
    """The same logits in the smallest dtype from which `widen` restores every bit on every CPU.

    CPUs differ in what a conversion does to a NaN's payload, and a process may have asked for subnormal
    float32 numbers to read as zero. So neither is left to a floating-point conversion.
    """
    if dtype_name(values) == "float64" and _low_bits_clear(values, 29):
        singles = values.astype(np.float32)
        magnitudes = singles.view(np.uint32) & 0x7FFF_FFFF
        subnormal = (magnitudes > 0) & (magnitudes < 0x0080_0000)
        if _restores(singles, values) and not subnormal.any():
            values = singles
    if dtype_name(values) == "float32" and _low_bits_clear(values, 13):
        if _low_bits_clear(values, 16):
            return (values.view(np.uint32) >> 16).astype(DTYPES["bfloat16"])
        halves = values.astype(np.float16)
        if _restores(halves, values):
            return halves
    return values


def widen(stored: Logits, dtype: str) -> Logits:
    return stored if dtype_name(stored) == dtype else as_floats(stored).astype(DTYPES[dtype], copy=False)


def _low_bits_clear(values: Logits, count: int) -> bool:
    bits = values.view(f"<u{values.itemsize}").ravel()
    # A few logits are tried first, since they nearly always rule a dtype out.
    return not any(np.bitwise_or.reduce(part) & ((1 << count) - 1) for part in (bits[:64], bits))


def _restores(narrow: Logits, values: Logits) -> bool:
    bits = f"<u{values.itemsize}"
    same = np.array_equal(narrow.astype(values.dtype).view(bits), values.view(bits))
    return same and not np.isnan(values).any()
