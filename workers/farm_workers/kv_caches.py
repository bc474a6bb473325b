"""The types of quantised KV cache that a twin can imitate."""

from __future__ import annotations

from typing import NamedTuple

#: A server's `type_k` and `type_v` when it does not say, and its target does not either.
UNDECLARED = "undeclared"
PLAIN = ("auto", "float32", "f32", "float16", "f16", "bfloat16", "bf16")


class Format(NamedTuple):
    """Whole numbers of this many bits with a scale for each block, or else one of torch's small floats."""

    bits: int = 0
    #: Whether each block has its least value too.
    offset: bool = False
    dtype: str | None = None


FORMATS = {
    "q8_0": Format(8),
    "q5_1": Format(5, offset=True),
    "q5_0": Format(5),
    "q4_1": Format(4, offset=True),
    "q4_0": Format(4),
    "fp8": Format(dtype="float8_e4m3fn"),
    "fp8_e4m3": Format(dtype="float8_e4m3fn"),
    "fp8_e5m2": Format(dtype="float8_e5m2"),
}
