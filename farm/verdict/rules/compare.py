"""Judges a run's errors against a yardstick."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from farm.verdict.rules.outliers import wild_positions
from farm.verdict.rules.pairing import Errors, Pairs, Usual, pair
from farm.verdict.rules.routing import allow_for_flips
from farm.verdict.rules.scale import Scale, scale_of
from farm.verdict.rules.shapes import describe_size, describe_vocabulary, describe_wild
from farm.verdict.rules.size import Noise, noise_of, too_large
from farm.verdict.rules.symptoms import Symptom
from farm.verdict.rules.tolerances import Tolerance

#: A row's largest error is a noisier statistic than its mean, and follows the size of its largest logit.
_PEAK_MARGIN = 1.5
#: With routed experts, fewer wild positions than this may be flips that came too close together.
_WILD_WITH_ROUTING = 4


@dataclass(frozen=True)
class Yardstick:
    """What honest error looks like, according to one source."""

    #: baseline, last good, first level, against, twin, path or peer.
    kind: str
    #: Completes "3 times ...": "the usual error", "the float32 twin's error".
    usual_name: str
    usual: Mapping[int, Usual]
    tolerance: Tolerance
    #: The deviation of log error between the runs that it rests on.
    between_runs: float = 0.0


@dataclass(frozen=True)
class Comparison:
    yardstick: Yardstick
    symptom: Symptom | None
    #: The median ratio of the run's error to the usual one.
    ratio: float
    improved: bool
    #: The smallest ratio, and the smallest scale error, that would have been called a regression.
    detectable_ratio: float
    detectable_scale: float | None


def compare(errors: Errors, yardstick: Yardstick, z: float, *, routed: bool = False) -> Comparison | None:
    """None if the yardstick covers none of the run's positions."""
    tolerance = yardstick.tolerance
    pairs = pair(errors, yardstick.usual, grows=tolerance.grows)
    if pairs is None:
        return None
    if routed:
        pairs = allow_for_flips(pairs, z)
    noise = noise_of(pairs, z, yardstick.between_runs)
    scale = None if tolerance.scale is None else scale_of(pairs, tolerance.scale, z)
    ratio = float(np.exp(np.median(pairs.log_ratio)))
    limit = tolerance.size * noise.margin(pairs, np.ones(len(pairs), dtype=bool))
    return Comparison(
        yardstick,
        _symptom(pairs, yardstick, noise, scale, routed=routed),
        ratio,
        improved=ratio * limit < 1,
        detectable_ratio=limit * float(np.median(pairs.allowance)),
        detectable_scale=scale.detectable if scale else None,
    )


def _symptom(
    pairs: Pairs, yardstick: Yardstick, noise: Noise, scale: Scale | None, *, routed: bool
) -> Symptom | None:
    """The simplest account of what is wrong, if anything is."""
    size, usual = yardstick.tolerance.size, yardstick.usual_name
    larger = too_large(pairs, pairs.log_ratio, size, noise, parts=True)
    # Any gross error shrinks the logits' share of the reference, and that is no fault of scale.
    if scale and scale.wrong and (not larger or scale.explains > 0.8) and scale.error > -0.9:
        percent = np.format_float_positional(abs(scale.error) * 100, 2, fractional=False, trim="-")
        way = "large" if scale.error > 0 else "small"
        text = f"logits are {percent}% too {way}, as with a wrong temperature"
        return Symptom("scale", text, float(np.exp(np.median(pairs.log_ratio))))
    peaks = np.log(pairs.peak / pairs.usual_peak)
    peaked = too_large(pairs, peaks, size * _PEAK_MARGIN, noise, parts=False)
    if peaked and (not larger or np.median(peaks - pairs.log_ratio) > np.log(3)):
        return describe_vocabulary(pairs, usual)
    if larger:
        return describe_size(pairs, size, usual)
    wild = wild_positions(pairs, size)
    if wild.sum() >= (_WILD_WITH_ROUTING if routed else 1):
        return describe_wild(pairs, wild, usual)
    return None
