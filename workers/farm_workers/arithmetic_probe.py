"""Tells which of the known arithmetics a back end has, from products whose exact results are known."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_workers.arithmetic import ARITHMETICS, PLAIN, STEPS, UNKNOWN, coarsest

#: The bits that each type keeps after the point.
MANTISSAS = {"float32": 23, "tf32": 10, "float16": 10, "bfloat16": 7}


def rounded(values: NDArray[Any], kind: str, *, cuts: bool = False) -> NDArray[np.float32]:
    """To a type's mantissa. Only float16 also has a narrower range."""
    values = np.ascontiguousarray(values, np.float32)
    if kind == "float32":
        return values
    if kind == "float16" and not cuts:
        return values.astype(np.float16).astype(np.float32)
    bits, dropped = values.view(np.uint32), 23 - MANTISSAS[kind]
    if not cuts:
        bits = bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1)
    return (bits >> dropped << dropped).view(np.float32)


#: Multiplies inputs by the transpose of weights, as a linear layer does.
Multiply = Callable[[NDArray[np.float32], NDArray[np.float32]], NDArray[Any]]

#: Libraries take other kernels for one row than for many, and a plain loop for very small matrices.
_ROWS, _OUTPUTS, _TERMS = (1, 64), 256, 512
#: float16's typical relative error, squared.
_FLOAT16_VARIANCE = 2.1e-4**2


def probe(multiply: Multiply, weights: str, results: str = "float32") -> str:
    """The name of the arithmetic. `weights` and `results` are the types in which the back end holds those."""
    return coarsest(_probe(multiply, rows, weights, results) for rows in _ROWS)


def _probe(multiply: Multiply, rows: int, weights: str, results: str) -> str:
    random = np.random.default_rng(0)

    def drawn(limit: int) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.float64]]:
        """Whole numbers over a power of two, and their exact product."""
        shapes = ((rows, _TERMS), (_OUTPUTS, _TERMS))
        left, right = (random.integers(-limit, limit + 1, each).astype("f4") / (limit + 1) for each in shapes)
        return left, right, left.astype(float) @ right.T

    # Every known arithmetic gets these exactly right.
    left, right, exact = drawn(1)
    if not np.array_equal(multiply(left, right), exact):
        return UNKNOWN
    # Any type holds these factors, and float32 their sums. So all further error is from rounding the sums.
    left, right, exact = drawn(127)
    one = left * np.eye(rows, _TERMS, dtype="f4")
    # A single term is rounded at most once, so a kernel that is coarse in another way shows here.
    found, term = multiply(one, right), one @ right.T
    if not np.all(np.abs(found - term) <= np.abs(term) * 2.0 ** -min(MANTISSAS[results], 10)):
        return UNKNOWN
    error, least = (np.mean((each - exact) ** 2) for each in (multiply(left, right), rounded(exact, results)))
    roundings = (error - least) / (_TERMS * np.var(left) * np.var(right)) / _FLOAT16_VARIANCE
    # A growing sum is on average half as large, in its square, as its end.
    step = 2 ** round(math.log2(_TERMS / 2 / max(roundings, 1))) if np.isfinite(roundings) else 0
    if step <= max(STEPS):
        # Rounding each product too, or a poor draw, can make a step of 1 look like a half.
        return f"float16-sums-{max(step, 1)}" if step >= 0.5 else UNKNOWN
    return _products(multiply, rows, random) if weights == results == "float32" else PLAIN


def _products(multiply: Multiply, rows: int, random: np.random.Generator) -> str:
    """Each sum has one term, and so shows what its factor became. Some are too small for float16."""
    weights = random.uniform(1, 2, (_OUTPUTS, _TERMS)).astype("f4")
    weights[::2] *= 2.0**-40
    found, factors = multiply(np.eye(rows, _TERMS, dtype="f4"), weights), weights[:, :rows].T
    for name, each in ARITHMETICS.items():
        # Makers differ in which way they round a tie.
        if np.mean(found == rounded(factors, each.products, cuts=each.cuts)) > 0.98:
            return name
    return UNKNOWN
