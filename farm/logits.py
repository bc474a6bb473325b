"""Arrays of logits. numpy has no bfloat16, so a uint16 array holds bfloat16 bits throughout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[Any]

DTYPES: dict[str, np.dtype[Any]] = {
    "float64": np.dtype("<f8"),
    "float32": np.dtype("<f4"),
    "float16": np.dtype("<f2"),
    "bfloat16": np.dtype("<u2"),
}


def dtype_name(values: Logits) -> str:
    return next(name for name, dtype in DTYPES.items() if dtype == values.dtype)


def as_floats(values: Logits) -> Logits:
    """The same numbers in a dtype that numpy can compute with: bfloat16 widens to float32 exactly."""
    if values.dtype == DTYPES["bfloat16"]:
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values
