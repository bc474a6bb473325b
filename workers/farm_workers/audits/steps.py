"""The distribution that a row of logits implies under a sampler's settings."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_workers.audits.observations import Row

#: The five settings, each at the value that switches it off.
OFF: dict[str, float] = {
    "temperature": 1.0,
    "top_k": 0,
    "top_p": 1.0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
}

#: The width of the levels into which unlikely tokens are pooled.
POOL_WIDTH = 0.02
#: What a cumulative sum over a large vocabulary can lose in float32.
_SUM_ERROR = 1e-4

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Steps:
    """In transformers' order: penalty, temperature, top-k, top-p, min-p."""

    temperature: float = 1.0
    top_k: float = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    #: The cut-offs that come before the temperature instead.
    before_temperature: frozenset[str] = frozenset()
    #: The cut-offs that come before top-p, which then works on the tokens that they kept.
    before_top_p: frozenset[str] = frozenset({"top_k"})

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Steps:
        return cls(**settings)

    def temperature_at(self, cutoff: str) -> float:
        return 1.0 if cutoff in self.before_temperature else self.temperature


@dataclass(frozen=True)
class Distribution:
    """By level. Ties and rounding at a cut-off leave some levels possible but not sure to be kept."""

    weights: NDArray[np.float64]
    sure: Mask
    possible: Mask
    #: The factor by which rounding may move the odds of any set of tokens.
    odds: float

    @property
    def probabilities(self) -> NDArray[np.float64]:
        kept = self.weights * self.possible
        return kept / float(kept.sum())


def penalised(logits: NDArray[np.float64], penalty: float) -> NDArray[np.float64]:
    return np.where(logits < 0, logits * penalty, logits / penalty)


def expected(row: Row, steps: Steps, slack: float = 0.0) -> Distribution:
    """`slack` is how far the sampler's own logits may be from the row's."""
    raw, sizes, seen = row.arrays
    logits = np.where(seen, penalised(raw, steps.repetition_penalty), raw)
    logits = logits - logits.max()
    if steps.temperature <= 0:
        steps = Steps(top_k=1)
    order = np.argsort(-logits, kind="stable")
    sure, possible = np.empty_like(seen), np.empty_like(seen)
    sure[order], possible[order] = _cut(logits[order], sizes[order], steps, slack)
    weights = np.exp(logits / steps.temperature) * sizes
    return Distribution(weights, sure, possible, _odds(slack, steps.temperature))


def _cut(
    logits: NDArray[np.float64], sizes: NDArray[np.float64], steps: Steps, slack: float
) -> tuple[Mask, Mask]:
    """Which levels every honest sampler keeps, and which some would. Logits descend from 0."""
    # How many levels surely come before each one, and how many may, counting itself.
    ahead = np.searchsorted(-logits, -logits - slack, "left")
    abreast = np.searchsorted(-logits, -logits + slack, "right")
    # For each cut-off, a row of the sure levels and a row of the possible ones.
    everything = np.ones((2, len(logits)), np.bool_)
    kept: dict[str, Mask] = {}
    if steps.top_k > 0:
        tokens = _running(sizes)
        kept["top_k"] = np.array([tokens[abreast] <= steps.top_k, tokens[ahead] < steps.top_k])
    if steps.min_p > 0:
        floor = steps.temperature_at("min_p") * math.log(steps.min_p)
        margin = slack + POOL_WIDTH * (sizes > 1)
        kept["min_p"] = np.array([logits >= floor + margin, logits >= floor - margin])
    if steps.top_p < 1:
        temperature = steps.temperature_at("top_p")
        weights, odds = np.exp(logits / temperature), _odds(slack, temperature)
        left = np.all([everything, *(kept[name] for name in steps.before_top_p & kept.keys())], axis=0)
        low, high = (_running(weights * sizes * mask) for mask in left)
        # A token stays if those before it hold less than top_p of the mass.
        least, rest_at_most = low[ahead], high[-1] - high[ahead]
        most, rest_at_least = high[abreast] - weights, low[-1] - low[abreast] + weights
        error = _SUM_ERROR if slack else 0.0
        narrow, wide = steps.top_p - error, steps.top_p + error
        kept["top_p"] = np.array(
            [
                most * (1 - narrow) * odds < rest_at_least * narrow,
                (least * (1 - wide) < rest_at_most * wide * odds) | (ahead == 0),
            ]
        )
    sure, possible = np.all([everything, *kept.values()], axis=0)
    return sure & possible, possible


def _running(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.concatenate([[0.0], np.cumsum(values)])


def _odds(slack: float, temperature: float) -> float:
    return math.exp(min(slack / temperature, 50.0))
