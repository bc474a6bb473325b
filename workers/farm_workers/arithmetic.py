"""How a back end rounds: the arithmetics that are known.

Only these count. A kernel that fits none gets no allowance, so a broken one cannot pass itself off as coarse.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from farm_workers.interface import PRECISIONS

#: The key in a run's resolved settings. Beside the names in `ARITHMETICS`, it can hold two others.
SETTING = "arithmetic"
#: The probe's results fit no known arithmetic; and a server that could not be probed declares none.
UNKNOWN, UNDECLARED = "unknown", "undeclared"
PLAIN = "plain"


@dataclass(frozen=True)
class Arithmetic:
    """By default: exact products, sums in float32, and rounding to the nearest value."""

    #: What float32 factors are rounded to before they are multiplied.
    products: str = "float32"
    #: If sums are kept in float16: how many products are added between one rounding and the next.
    sums_every: int | None = None
    #: Whether it cuts the last bits off, instead of rounding.
    cuts: bool = False

    @property
    def precision(self) -> str:
        """What a float32 model is judged at. TF32 has the ten bits of float16."""
        return "float16" if self.sums_every or self.products == "tf32" else self.products


STEPS = (64, 32, 16, 8, 4, 2, 1)
#: From the finest to the coarsest.
ARITHMETICS = {
    PLAIN: Arithmetic(),
    "tf32": Arithmetic("tf32"),
    "tf32-cut": Arithmetic("tf32", cuts=True),
    "float16-products": Arithmetic("float16"),
    **{f"float16-sums-{step}": Arithmetic(sums_every=step) for step in STEPS},
    "bfloat16-products": Arithmetic("bfloat16"),
    "bfloat16-cut": Arithmetic(cuts=True),
}
#: By precision, those that a server which declares none is tried against.
LIKELY = {
    "float32": ("tf32-cut",),
    "float16": ("float16-sums-16", "float16-sums-2"),
    "bfloat16": ("float16-sums-2",),
}


def precision_with(name: str, precision: str) -> str:
    return max(precision, ARITHMETICS.get(name, Arithmetic()).precision, key=PRECISIONS.index)


def coarsest(names: Iterable[str]) -> str:
    return max(names, key=[*ARITHMETICS, UNKNOWN].index, default=PLAIN)
