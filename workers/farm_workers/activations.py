"""How quantised kernels round each layer's inputs. The twin does the same."""

from __future__ import annotations

from dataclasses import dataclass

#: As a `block`: one scale for each token, and one for all tokens.
ROW, ALL = 0, -1
FLOAT8, FLOAT4, POWER_OF_TWO = "float8_e4m3fn", "float4_e2m1fn", "float8_e8m0fnu"
#: The magnitudes of `FLOAT4`, in the order of their codes.
FLOAT4_VALUES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


@dataclass(frozen=True)
class Rounding:
    #: torch's name for it.
    dtype: str
    #: For 8 bits or fewer: how many values share a scale that is fitted to them, unless `scale` is fixed.
    block: int = ROW
    scale: float | None = None
    #: The type that each block's scale is rounded to. A fixed `scale` is then the unit of those.
    steps: str | None = None
    #: Inputs that reach this magnitude in any token are left as they are.
    spares: float | None = None
