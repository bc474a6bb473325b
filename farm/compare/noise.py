"""How far apart two honest results can be at a stated precision.

With no twin to show a model's own rounding, each limit is about 1.5 times the worst median error that was
measured between honest runs of eight models. float32 gets more, since its faults are far above its noise.
docs/measurements.md says how. Errors are in logits: dividing by a row's spread made the models no
more alike, and top-k data does not show it.
"""

import re
from dataclasses import dataclass

from farm.errors import BadInput
from farm.verdict.rules.tolerances import SAME_QUANTISED, SAME_QUANTISED_TOP


@dataclass(frozen=True)
class Limit:
    #: Completes "the limit for ...".
    name: str
    #: The median over positions of the RMS error, for whole rows and for the top few tokens.
    error: float
    top_error: float
    #: False where the sides have different weights, which have a scale error of their own.
    same_weights: bool = True
    #: The rounding of RoPE's float32 angle grows with position, and coarser rounding hides it.
    grows: bool = False


FLOAT32 = Limit("float32", 2e-5, 2e-5, grows=True)
#: The same quantised weights on both sides. What differs is the rounding of activations, whatever the type.
QUANTISED = Limit("the same quantised weights", SAME_QUANTISED, SAME_QUANTISED_TOP)
#: The finest first.
SAME_WEIGHTS = (FLOAT32, Limit("float16", 0.027, 0.02), Limit("bfloat16", 0.2, 0.17), QUANTISED)
#: Quantised weights against finer ones, by the bits of the coarser side. 6 bits take the limits of 5.
_BY_BITS = {8: (0.36, 0.29), 6: (0.95, 0.7), 5: (0.95, 0.7), 4: (1.0, 0.9)}

_FLOATS = {
    # Parts of a float64 model run in float32.
    **dict.fromkeys(("float64", "fp64", "f64", "double", "float32", "fp32", "f32", "float"), SAME_WEIGHTS[0]),
    **dict.fromkeys(("float16", "fp16", "f16", "half"), SAME_WEIGHTS[1]),
    **dict.fromkeys(("bfloat16", "bf16"), SAME_WEIGHTS[2]),
}
_WITH_BITS = re.compile(r"(?:[it]?q|int|(?:mx|nv)?fp|nf|w)([1-68])(?:_[0-9a-z_]{1,6}|a\d+)?")
_WITHOUT_BITS = ("quantised", "quantized", "awq", "gptq")


def limit_for(precision: str) -> Limit:
    """For one precision, or for A's and B's with a comma between them."""
    names = [name.strip().lower().removeprefix("torch.") for name in precision.split(",")]
    known = all(name in _FLOATS or name in _WITHOUT_BITS or _WITH_BITS.fullmatch(name) for name in names)
    if not known or len(names) > 2:
        raise BadInput(
            f"unknown precision {precision!r}. Use float32, float16, bfloat16, quantised or a type such as "
            "q5_k_m, or A's and B's with a comma between them"
        )
    quantised = [name for name in names if name not in _FLOATS]
    if not quantised:
        return max((_FLOATS[name] for name in names), key=lambda limit: limit.error)
    if len(set(names)) == 1:
        return QUANTISED
    bits = min(int(match[1]) if (match := _WITH_BITS.fullmatch(name)) else 0 for name in quantised)
    if bits not in _BY_BITS:
        raise BadInput(
            f"no limit is known for {names[0]} against {names[1]}: only for types of 4 to 8 bits, such as "
            "q4_k_m or int8. Compare two results of the same weights, or run a job"
        )
    # Two sets of quantised weights err independently.
    error, top_error = (value * len(quantised) ** 0.5 for value in _BY_BITS[bits])
    return Limit(f"{names[0]} against {names[1]}", error, top_error, same_weights=False)


#: What to try when no precision is stated, or the stated one does not explain the difference.
LADDER = (*SAME_WEIGHTS, *(limit_for(f"float32,{name}") for name in ("q8_0", "q4_k_m")))
