"""A yardstick says what honest error looks like. `compare` holds a run's errors to one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from functools import partial

import numpy as np

from farm.verdict.rules.pairing import Errors, Pairs, Usual, is_listed, only, pair
from farm.verdict.rules.routing import Routing, at_own_level, flipped_rows
from farm.verdict.rules.scale import Scale, scale_of
from farm.verdict.rules.size import (
    PEAK_MARGIN,
    WHOLE,
    Noise,
    noise_of,
    scattered_positions,
    too_large,
    wild_positions,
)
from farm.verdict.rules.symptoms import Kind, Symptom, describe_size, describe_vocabulary, describe_wild
from farm.verdict.rules.tolerances import Tolerance

#: Each prompt is one more test, so one that is judged alone must fail this much more surely than a run.
_CAUTION = 1.5
#: An error is one of scale if that accounts for this share of it.
_EXPLAINS = 0.8


class Basis(StrEnum):
    """What a verdict rests on, as `compared_with` in the `verdicts` view gives it."""

    AGAINST = "against"
    #: The series' baseline for this software, for the nearest other version, and at its first or best level.
    BASELINE = "baseline"
    LAST_GOOD = "last good"
    FIRST_LEVEL = "first level"
    #: A baseline of a series that the run's target was in before.
    EARLIER_SERIES = "earlier series"
    #: The error that the target had on other text.
    LEVEL = "level"
    #: A quantised server's own earlier logits, which it is measured against directly.
    OWN_LOGITS = "own logits"
    TWIN = "twin"
    #: The twin of the reference on the run's own quantised weights.
    DEQUANTISED = "dequantised"
    #: The baseline of the same settings on other hardware.
    PEER = "peer"
    #: Runs with the same weights, precision and quantisation, on another path, hardware class or target.
    PATH = "path"
    HARDWARE = "hardware"
    LIKE = "like run"
    WRONG_BITS = "wrong bits"
    SIGNATURE = "signature"
    #: A fixed limit for a stated precision.
    PRECISION = "precision"


class Standing(Enum):
    """What it means for a run to hold against a yardstick. Failing against one always counts."""

    #: Nothing: the yardstick is too wide, or may be wrong itself.
    ACCUSES = auto()
    #: The run passes, but only because it matches an accepted or a coarser run. It teaches nothing.
    EXCUSES = auto()
    #: The run truly passes.
    VOUCHES = auto()


@dataclass(frozen=True)
class Yardstick:
    """What honest error looks like, according to one source."""

    basis: Basis
    #: Completes "3 times ...", as "the usual error" does.
    usual_name: str
    usual: Mapping[int, Usual]
    tolerance: Tolerance
    #: The deviation of log error between the runs that it rests on.
    between_runs: float = 0.0
    standing: Standing = Standing.VOUCHES
    #: False if it goes back to a run that nothing vouched for.
    verified: bool = True
    #: False if an honest run could fail against it, as a float16 run does against a float32 one.
    fair: bool = True
    #: The run's errors against other logits than the reference's, if `usual` is measured from those.
    errors: Errors | None = None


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
    #: The prompts of which every position was compared.
    whole_prompts: frozenset[int]
    #: What is wrong unless experts were flipped, where there is no evidence either way. It is no pass.
    unproven: Symptom | None = None
    #: Flipped experts account for every row, so the ratio says nothing about rounding.
    only_flips: bool = False


def compare(
    errors: Errors, yardstick: Yardstick, z: float, routing: Routing | None = None
) -> Comparison | None:
    """None if the yardstick covers none of the run's positions. `routing` is for routed experts."""
    tolerance = yardstick.tolerance
    errors = errors if yardstick.errors is None else only(yardstick.errors, errors)
    pairs = pair(errors, yardstick.usual, grows=tolerance.grows, alike=tolerance.alike)
    if pairs is None:
        return None
    listed = is_listed(errors)
    counts = {int(pairs.prompt[span.start]): span.stop - span.start for span in pairs.spans}
    whole = frozenset(p for p, count in counts.items() if count == len(errors[p]))
    judged = partial(_compared, yardstick=yardstick, z=z, whole=whole, listed=listed, routed=bool(routing))
    plain = judged(pairs)
    if not (routing and plain.symptom):
        return plain

    def without_flips(*, guess: bool) -> Comparison:
        wild = wild_positions(pairs, tolerance.size, routed=True)
        flipped = flipped_rows(
            at_own_level(pairs, tolerance.size), routing, z, suspect=wild, listed=listed, guess=guess
        )
        # Another expert changes the logits' direction. It does not multiply row after row by something.
        scaled = np.abs(pairs.scale) * pairs.spread > _EXPLAINS * pairs.error
        if np.count_nonzero(flipped & scaled) > max(np.count_nonzero(flipped) / 2, 2):
            flipped &= ~scaled
        if flipped.all():
            return replace(plain, symptom=None, only_flips=True)
        return judged(pairs.without(flipped)) if flipped.any() else plain

    proven = without_flips(guess=False)
    if not proven.symptom or not routing.lacking or without_flips(guess=True).symptom:
        return proven
    return replace(proven, symptom=None, unproven=proven.symptom)


def failing_prompts(
    errors: Errors, yardstick: Yardstick, z: float, routing: Routing | None = None
) -> set[int]:
    """The prompts that clearly fail even when each is judged alone."""
    # The whole run has already asked for what evidence could change its verdict.
    routing = routing and Routing(routing.records)
    alone = ((p, compare({p: rows}, yardstick, z * _CAUTION, routing)) for p, rows in errors.items())
    return {prompt_id for prompt_id, comparison in alone if comparison and comparison.symptom}


def _compared(
    pairs: Pairs, yardstick: Yardstick, z: float, whole: frozenset[int], *, listed: bool, routed: bool
) -> Comparison:
    tolerance, noise = yardstick.tolerance, noise_of(pairs, z, yardstick.between_runs)
    share = None if listed else tolerance.scale
    scale = None if share is None else scale_of(pairs, share, z)
    ratio = float(np.exp(np.median(pairs.log_ratio)))
    limit = tolerance.size * noise.margin(pairs, WHOLE)
    return Comparison(
        yardstick,
        _symptom(pairs, yardstick, noise, scale, routed=routed),
        ratio,
        improved=ratio * limit < 1,
        detectable_ratio=limit * float(np.median(pairs.allowance)),
        detectable_scale=scale.detectable if scale else None,
        whole_prompts=whole,
    )


def _symptom(
    pairs: Pairs, yardstick: Yardstick, noise: Noise, scale: Scale | None, *, routed: bool
) -> Symptom | None:
    """The simplest account of what is wrong, if anything is."""
    size, usual = yardstick.tolerance.size, yardstick.usual_name
    larger = too_large(pairs, pairs.log_ratio, size, noise, parts=True)
    # Any gross error shrinks the logits' share of the reference, and that is no fault of scale.
    if scale and scale.wrong and (not larger or scale.explains > _EXPLAINS) and scale.error > -0.9:
        percent = np.format_float_positional(abs(scale.error) * 100, 2, fractional=False, trim="-")
        way = "large" if scale.error > 0 else "small"
        text = f"logits are {percent}% too {way}, as with a wrong temperature"
        return Symptom(Kind.SCALE, text, float(np.exp(np.median(pairs.log_ratio))))
    peaks = np.log(pairs.peak / pairs.usual_peak)
    peaked = too_large(pairs, peaks, size * PEAK_MARGIN, noise, parts=False)
    if peaked and (not larger or np.median(peaks - pairs.log_ratio) > np.log(3)):
        return describe_vocabulary(pairs, usual)
    if larger:
        return describe_size(pairs, size, usual)
    wild = wild_positions(pairs, size, routed=routed) | scattered_positions(pairs, size, routed=routed)
    if not wild.any() and too_large(pairs, peaks, size * PEAK_MARGIN, noise, parts=True):
        wild = peaks > np.log(size * PEAK_MARGIN * pairs.allowance)
    return describe_wild(pairs, wild, usual) if wild.any() else None
