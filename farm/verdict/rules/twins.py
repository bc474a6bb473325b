"""Which twin shows honest rounding for a precision."""

from dataclasses import dataclass

from farm_workers.interface import PRECISIONS


@dataclass(frozen=True)
class Twin:
    dtype: str
    #: What its error is multiplied by.
    factor: float = 1.0


# A run as fine as its reference differs from it by the reference's own rounding, which a twin of that
# dtype cannot show: it would be the reference itself. Another dtype stands in, by the reference's dtype.
# Two independent roundings add to the square root of 2.
_STAND_INS = {
    # transformers keeps norms, softmax and RoPE in float32 even in a float64 model.
    "float64": Twin("float32"),
    # bfloat16 has about 20,000 times float32's error on canaries and 11,000 on distilgpt2. Longer sums
    # add to float32's error alone, since both accumulate in float32, so wider models need more room.
    "float32": Twin("bfloat16", 2**0.5 / 6000),
    # Three more bits.
    "float16": Twin("bfloat16", 2**0.5 / 8),
    "bfloat16": Twin("float16", 2**0.5),
}


def twin_for(precision: str, reference_dtype: str | None) -> Twin | None:
    """None where there is no honest rounding to imitate, as with quantised weights."""
    if precision == "quantised" or reference_dtype not in _STAND_INS:
        return None
    if PRECISIONS.index(precision) > PRECISIONS.index(reference_dtype):
        return Twin(precision)
    return _STAND_INS[reference_dtype]
