"""Projects a run's error onto the reference's signatures, leaving a few sums that outlast its logits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from farm_workers.signatures.arrays import ROLLS, Arrays, Slight, centred, outlier_weights, widen

Floats = NDArray[np.float64]

#: A hypothesis may miss by this share of its own effect, since a fault amplifies rounding.
_SLACK = 0.03
#: Positions that must be clearly affected before a hypothesis can be said to match.
_FEWEST = 4
_SLIGHT = {fault.value for fault in Slight}


@dataclass(frozen=True)
class Sample:
    """One prompt of a run, beside what the reference has for it."""

    #: (positions, tokens): the run's logits for the sampled tokens. NaN where a server listed none.
    logits: Floats
    #: Which of the reference's rows they are.
    rows: NDArray[np.int64]
    #: The error that rounding alone gives at each of those positions.
    honest: Floats
    signatures: Arrays
    hypotheses: Arrays | None


@dataclass(frozen=True)
class HypothesisFit:
    """How well a hypothesis accounts for a run."""

    #: The share of the run's error that it leaves.
    left: float
    #: What it leaves at a typical affected position, in multiples of what rounding would.
    misfit: float


@dataclass(frozen=True)
class Offset:
    """The token whose logit is most steadily too high or too low."""

    token: int
    size: float
    z: float
    #: The share of the run's error that is left without it.
    left: float


@dataclass(frozen=True)
class Projection:
    """Sums over all sampled logits, weighted so that rounding is equally large at each position.

    Whatever resembles the honest rounding of weights or of RoPE's table has been taken out.
    """

    names: tuple[str, ...]
    #: Products of the error, first, and of each signature with each other.
    products: list[list[float]]
    #: The covariance of the signatures' products with rounding whose squares sum to 1.
    chance: list[list[float]]
    #: The sum of squares that rounding alone gives at the run's precision.
    honest: float
    #: False if rows were not whole. `chance` is then only a guide.
    whole: bool
    #: Only where the sample is the whole vocabulary.
    offset: Offset | None = None
    #: None until hypotheses have been tried.
    trials: dict[str, HypothesisFit] | None = None


def project(samples: Sequence[Sample], *, routed: bool) -> Projection | None:
    """None if the run has too few finite logits."""
    logits = np.concatenate([sample.logits for sample in samples])
    seen = np.isfinite(logits)
    seen &= seen.sum(axis=1, keepdims=True) > 1
    if seen.sum() < 8 * _FEWEST:
        return None

    def gathered(name: str) -> NDArray[np.float64]:
        return np.concatenate([sample.signatures[name][sample.rows] for sample in samples])

    def level(values: Floats) -> Floats:
        values = np.where(seen, values, 0.0)
        values -= values.sum(-1, keepdims=True) / seen.sum(-1, keepdims=True).clip(1)
        return np.where(seen, values, 0.0)

    error, usual = level(logits - gathered("logits")), gathered("usual").clip(1e-30)
    honest = np.concatenate([sample.honest for sample in samples]) ** 2 * seen.sum(axis=1)
    weights = 1 / usual
    discount = outlier_weights(np.mean(error**2, axis=1) * weights) if routed else 1.0
    slopes = _by_name(samples, [sample.signatures for sample in samples])
    faults = [name for name in slopes if name in _SLIGHT]
    order = [*faults, *(name for name in slopes if name not in faults)]
    vectors = np.stack([error, *(level(slopes[name]) for name in order)])
    flat = (vectors * np.sqrt(weights * discount)[:, None]).reshape(len(vectors), -1)
    products = flat @ flat.T

    # Each row of `clean` makes the error or a signature without its honest part, from all the vectors.
    kept = len(faults) + 1
    scale = np.sqrt(np.diag(products)[kept:]).clip(1e-300)
    inverse = np.linalg.pinv(products[kept:, kept:] / np.outer(scale, scale), 1e-6) / np.outer(scale, scale)
    clean = np.hstack([np.eye(kept), -products[:kept, kept:] @ inverse])
    overlap = _overlap(samples, order) @ clean[1:, 1:].T
    rolled = np.sum(gathered("energy") * weights) * logits.shape[1]
    tokens = gathered("tokens")
    changes = _by_name(samples, [sample.hypotheses for sample in samples])
    trials = {name: _trial(error, level(change), honest, weights) for name, change in changes.items()}
    return Projection(
        tuple(faults),
        (clean @ products @ clean.T).tolist(),
        (overlap.T @ overlap / ROLLS / rolled).tolist(),
        float(np.sum(honest * weights)),
        bool(seen.all()),
        _offset(np.tensordot(clean[0], vectors, 1), weights * discount)
        if seen.all() and (tokens == np.arange(tokens.shape[1])).all()
        else None,
        trials if all(sample.hypotheses for sample in samples) else None,
    )


def _by_name(samples: Sequence[Sample], packed: Iterable[Arrays | None]) -> dict[str, Floats]:
    """Each change over all prompts. A prompt that lacks one is not changed by it."""
    wide = [widen(arrays) if arrays else {} for arrays in packed]
    return {
        name: np.concatenate(
            [
                changes[name][sample.rows] if name in changes else np.zeros_like(sample.logits)
                for sample, changes in zip(samples, wide, strict=True)
            ]
        )
        for name in dict.fromkeys(name for changes in wide for name in changes)
    }


def _overlap(samples: Sequence[Sample], names: list[str]) -> Floats:
    """(rolls, signatures). A roll is the same in every prompt, so what prompts share adds up."""
    total = np.zeros((ROLLS, len(names)))
    for sample in samples:
        arrays = sample.signatures
        weights = 1 / arrays["usual"][sample.rows].clip(1e-30)
        columns = [names.index(name) for name in arrays["names"]]
        total[:, columns] += np.tensordot(weights, arrays["overlap"][sample.rows], 1)
    return total


def _offset(error: Floats, weights: Floats) -> Offset:
    """Rounding moves each token's mean about equally, so the other tokens show what chance does."""
    means = np.average(error, axis=0, weights=weights)
    scatter = np.sqrt(np.average((error - means) ** 2, axis=0, weights=weights))
    shifts = np.abs(centred(means / np.fmax(scatter, np.median(scatter)).clip(1e-300)))
    token = int(shifts.argmax())
    # The median of a normal variable's size is 0.6745 deviations.
    z = 0.6745 * shifts[token] / max(np.median(shifts), 1e-300)
    total = max(np.sum(scatter**2 + means**2), 1e-300)
    left = np.sqrt(max(1 - means[token] ** 2 * (1 + 1 / len(means)) / total, 0))
    return Offset(token, float(means[token]), float(z), float(left))


def _trial(error: Floats, change: Floats, honest: Floats, weights: Floats) -> HypothesisFit:
    before, effect, after = (np.sum(x**2, axis=1) for x in (error, change, error - change))
    left = float(np.sqrt(after @ weights / max(before @ weights, 1e-300)))
    # A position that was lucky in the twin says little about the others.
    honest = np.fmax(honest, np.median(honest * weights) / weights)
    affected = np.fmax(before, effect) > 4 * honest
    if affected.sum() < _FEWEST:
        return HypothesisFit(left, 1e30)
    ratios = after[affected] / (honest + _SLACK**2 * effect)[affected]
    return HypothesisFit(left, float(np.sqrt(np.quantile(ratios, 0.75))))
