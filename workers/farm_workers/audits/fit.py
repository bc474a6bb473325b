"""Tests counts of draws against a distribution.

The share of draws in a set of tokens is binomial, so Chernoff's bound limits the chance of a
deviation at any count and any probability. The sets are each level, all levels down to each one,
the prompt's tokens, and the impossible tokens; the bound is summed over them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_workers.audits.observations import Row
from farm_workers.audits.steps import Steps, expected

#: By precision: how far the logits that a sampler sees may be from those of a prefill of the same ids.
#: An engine computes only the last row for its sampler, which may take other kernels in the last layer.
SLACK = {"float64": 0.002, "float32": 0.002, "float16": 0.02, "bfloat16": 0.05, "quantised": 0.1}
#: A share of the draws that is too small to matter, however significant.
_NEGLIGIBLE = 1e-3


def surprise(row: Row, counts: NDArray[np.float64], steps: Steps, precision: str) -> float:
    """An honest sampler reaches a value of s with a chance of at most exp(-s)."""
    implied = expected(row, steps, SLACK[precision])
    seen = row.arrays[2]

    def by_set(values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.concatenate(
            [values, np.cumsum(values), [values[seen].sum(), values[~implied.possible].sum()]]
        )

    sure, possible = implied.weights * implied.sure, implied.weights * implied.possible
    least, most = by_set(sure), by_set(possible)
    low = _share(least, (possible.sum() - most) * implied.odds, 1.0) - _NEGLIGIBLE
    high = _share(most * implied.odds, sure.sum() - least, 0.0) + _NEGLIGIBLE
    total = float(counts.sum())
    shares = by_set(counts) / total
    return total * float(divergence(shares, np.clip(shares, low, high)).max()) - math.log(2 * len(shares))


def least_surprise(row: Row, counts: NDArray[np.float64], choices: Iterable[Steps], precision: str) -> float:
    return min(surprise(row, counts, steps, precision) for steps in set(choices))


def divergence(share: Any, chance: Any) -> Any:
    """The KL divergence between two Bernoulli distributions, elementwise."""
    share, chance = np.clip(share, 1e-12, 1 - 1e-12), np.clip(chance, 1e-12, 1 - 1e-12)
    return share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance))


def _share(inside: NDArray[np.float64], outside: NDArray[np.float64], empty: float) -> NDArray[np.float64]:
    total = inside + np.maximum(outside, 0.0)
    shares: NDArray[np.float64] = np.divide(inside, total, out=np.full_like(total, empty), where=total > 0)
    return shares
