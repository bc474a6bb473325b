"""Arrays of logits. numpy has no bfloat16, so a uint16 array holds bfloat16 bits throughout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_workers.blocks import DTYPES, dtype_name

__all__ = ["DTYPES", "Logits", "as_floats", "dtype_name"]

Logits = NDArray[Any]


def as_floats(values: Logits) -> Logits:
    """The same numbers in a dtype that numpy can compute with: bfloat16 widens to float32 exactly."""
    if values.dtype == DTYPES["bfloat16"]:
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values
