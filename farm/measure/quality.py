"""What quantising costs, in the figures that people quote, each with a 95% interval."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from farm.measure.positions import Positions

Floats = NDArray[np.float64]

_Z = 1.96
#: Tokens of one prompt are alike, so the prompt is what is sampled. With fewer prompts than this, that
#: would say almost nothing, and stretches of `_STRETCH` tokens are taken as the samples instead.
_ENOUGH_PROMPTS = 10
_STRETCH = 16
_FEWEST_SAMPLES = 3
_TAIL = 0.99


@dataclass(frozen=True)
class Measurement:
    value: float
    #: None where there are too few tokens to say.
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Quality:
    """A run beside its reference. Positions with NaN or infinity are left out."""

    mean_kl: Measurement
    #: The KL that one position in a hundred exceeds.
    p99_kl: Measurement
    top1_agreement: Measurement
    perplexity_ratio: Measurement


def _agrees(rows: Positions) -> Floats:
    agrees: Floats = np.where(rows["nonfinite"], np.nan, rows["top_token"] == rows["reference_top_token"])
    return agrees


def _surprise(rows: Positions) -> Floats:
    with np.errstate(invalid="ignore"):
        surprise: Floats = rows["reference_next_logprob"] - rows["next_logprob"]
    return surprise


#: The figures that are means over positions, with what each one averages.
_AVERAGED: dict[str, Callable[[Positions], Floats]] = {
    "mean_kl": lambda rows: rows["kl"],
    "top1_agreement": _agrees,
    "perplexity_ratio": _surprise,
}


def quality(prompts: Sequence[Positions]) -> Quality:
    rows, samples = np.concatenate(prompts), _samples(prompts)
    kl, agreement, surprise = (_Mean.of(values(rows), samples) for values in _AVERAGED.values())
    with np.errstate(over="ignore"):
        ratio = (None if x is None else float(np.exp(x)) for x in (surprise.low, surprise.high))
        perplexity = Measurement(float(np.exp(surprise.value)), *ratio)
    return Quality(_positive(kl), _tail(rows["kl"], samples), _share(agreement), perplexity)


@dataclass(frozen=True)
class Contrast:
    """Two runs compared by one figure, token by token."""

    figure: str
    #: Whether the first run is the closer to the reference. None if chance could explain the difference.
    first_is_better: bool | None
    #: Roughly how many tokens a difference of this size needs, if there were too few.
    tokens_needed: int | None


def contrast(first: Sequence[Positions], second: Sequence[Positions]) -> list[Contrast]:
    """Both have the same prompts and positions. Pairing them cancels how hard each token is."""
    a, b, samples = np.concatenate(first), np.concatenate(second), _samples(first)
    found = []
    for figure, values in _AVERAGED.items():
        gap = _Mean.of(values(b) - values(a), samples)
        if gap.margin is not None and abs(gap.value) > gap.margin:
            found.append(Contrast(figure, (gap.value > 0) != (figure == "top1_agreement"), None))
        else:
            # Twice the least that would do, for a good chance and not an even one.
            needed = gap.margin and gap.value and math.ceil(2 * len(a) * (gap.margin / gap.value) ** 2)
            found.append(Contrast(figure, None, int(needed) if needed else None))
    return found


def _samples(prompts: Sequence[Positions]) -> NDArray[np.intp]:
    """For each position, the number of the independent sample that it belongs to."""
    if len(prompts) >= _ENOUGH_PROMPTS:
        return np.repeat(np.arange(len(prompts)), [len(rows) for rows in prompts])
    starts = np.concatenate([np.arange(len(rows)) % _STRETCH == 0 for rows in prompts])
    samples: NDArray[np.intp] = np.cumsum(starts) - 1
    return samples


@dataclass(frozen=True)
class _Mean:
    value: float
    #: Half of the interval's width.
    margin: float | None
    count: int

    @classmethod
    def of(cls, values: Floats, samples: NDArray[np.intp]) -> "_Mean":
        known = np.isfinite(values)
        if not known.any():
            return cls(math.nan, None, 0)
        values, samples = values[known], np.unique(samples[known], return_inverse=True)[1]
        mean, offsets = float(values.mean()), np.bincount(samples, values - values.mean())
        if (freedom := len(offsets) - 1) < _FEWEST_SAMPLES - 1:
            return cls(mean, None, len(values))
        # The first terms of the series for Student's t.
        t = _Z + 2.372 / freedom + 2.822 / freedom**2 + 2.556 / freedom**3
        error = math.sqrt(float(offsets @ offsets) * len(offsets) / freedom) / len(values)
        return cls(mean, t * error, len(values))

    @property
    def low(self) -> float | None:
        return None if self.margin is None else self.value - self.margin

    @property
    def high(self) -> float | None:
        return None if self.margin is None else self.value + self.margin


def _positive(mean: _Mean) -> Measurement:
    """KL has a long tail, so its interval is even about the logarithm."""
    if mean.margin is None:
        return Measurement(mean.value)
    factor = math.exp(mean.margin / mean.value) if mean.value else 1.0
    return Measurement(mean.value, mean.value / factor, mean.value * factor)


def _share(mean: _Mean) -> Measurement:
    """Wilson's interval, which is not empty at 100%, for as many tokens as are in effect independent."""
    if mean.margin is None:
        return Measurement(mean.value)
    p = mean.value
    n = min(mean.count, p * (1 - p) * (_Z / mean.margin) ** 2) if mean.margin else mean.count
    centre, reach = p + _Z**2 / (2 * n), _Z * math.sqrt(p * (1 - p) / n + _Z**2 / (4 * n**2))
    low, high = ((centre + side * reach) / (1 + _Z**2 / n) for side in (-1, 1))
    return Measurement(p, max(low, 0.0), min(high, 1.0))


def _tail(kl: Floats, samples: NDArray[np.intp]) -> Measurement:
    """The interval for the share of positions below the quantile, read back as values of KL."""
    known = kl[np.isfinite(kl)]
    if not len(known):
        return Measurement(math.nan)
    value = float(np.quantile(known, _TAIL))
    below = _Mean.of(np.where(np.isfinite(kl), kl <= value, np.nan), samples)
    if below.margin is None:
        return Measurement(value)
    reach = max(below.margin, _Z * math.sqrt(_TAIL * (1 - _TAIL) / len(known))) + 1 / len(known)
    low, high = np.quantile(known, np.clip([_TAIL - reach, _TAIL + reach], 0, 1))
    return Measurement(value, float(low), float(high) if _TAIL + reach < 1 else None)
