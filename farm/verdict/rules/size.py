"""Is the error larger than usual: over the whole run, over a part of it, or wildly at a few positions?"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from farm.verdict.rules.pairing import Floats, Mask, Pairs

#: Neighbouring positions share their context, so this many count as one observation.
CORRELATED = 4
#: How far all of one prompt's log ratios move together when honest rounding is rolled again. In the
#: scorecard's tuning half it is about 0.02 within one engine, and 0.13 between float32 engines.
_PROMPT_SCATTER = 0.08
#: Bounds on the scatter from one position to the next. Few positions cannot be trusted to show how
#: small it is, and a fault must not be able to hide behind the scatter that it causes.
_SCATTER_BOUNDS = (0.15, 0.8)
#: A part of a run can be honestly worse than the whole, such as one prompt that takes another kernel.
_PART_MARGIN = 1.25
_SMALLEST_PART, _STRETCH = 4, 64
#: A row's largest error is a noisier statistic than its mean, and follows the size of its largest logit.
PEAK_MARGIN = 1.5
#: A single position counts only at this many times the tolerated size, since one value is very noisy.
_WILD = 8.0
#: Or at this many, if its error is more than its logits' spread, or one logit is off by several spreads. A
#: server's few likeliest tokens show a ruined row only in that way. Both are set by judgement.
_RUINED, _RUINOUS_PEAK = 2.0, 4.0
#: Where the yardstick has itself sent a token to another expert, the same flip again is within this factor.
#: It is the room that a measured flip's wake has.
_SAME_FLIP = 2.0

#: Rows that are each so many times the tolerated size count together, if they make up that share of the run.
#: Set by judgement: an honest row is rarely over twice its usual error.
_SCATTERED = ((2.5, 0.05), (3.5, 0.005))
#: They must also lie in this many places.
_SCATTERED_PLACES = 3

#: Some of a run's positions.
Part = Mask | slice
WHOLE = slice(None)


@dataclass(frozen=True)
class Noise:
    """What chance does to the median of log ratios."""

    z: float
    scatter: float
    #: Between whole runs of the baseline, as on a device that never repeats itself.
    between_runs: float

    def margin(self, pairs: Pairs, part: Part) -> float:
        """The factor by which chance alone could move the part's median ratio."""
        observations = max(1.0, len(pairs.prompt[part]) / CORRELATED)
        prompts = len(np.unique(pairs.prompt[part]))
        # A median has pi/2 times the variance of a mean.
        variance = np.pi / 2 * self.scatter**2 / observations + _PROMPT_SCATTER**2 / prompts
        return float(np.exp(self.z * np.sqrt(variance + self.between_runs**2)))


def noise_of(pairs: Pairs, z: float, between_runs: float) -> Noise:
    # Differences of neighbours do not see a step or a trend. 0.954 turns their median into a deviation.
    steps = np.abs(np.diff(pairs.log_ratio))[np.diff(pairs.prompt) == 0]
    scatter = np.median(steps) / 0.954 if len(steps) >= 2 * CORRELATED else _SCATTER_BOUNDS[1] / 2
    return Noise(z, float(np.clip(scatter, *_SCATTER_BOUNDS)), between_runs)


def too_large(pairs: Pairs, log_ratio: Floats, size: float, noise: Noise, *, parts: bool) -> bool:
    """Whether the median ratio is over its limit, in the whole run or in any part."""
    allowed = log_ratio - np.log(pairs.allowance)
    over = allowed > np.log(size)
    if not over.any():
        return False
    smaller = ((part, size * _PART_MARGIN) for part in (_parts(pairs) if parts else ()))
    return any(
        np.median(allowed[part]) > np.log(limit * noise.margin(pairs, part))
        for part, limit in chain([(WHOLE, size)], smaller)
        if 2 * np.count_nonzero(over[part]) >= len(over[part])
    )


def _parts(pairs: Pairs) -> Iterator[Part]:
    """Each prompt and stretch of one, the last rows, and each octave alone and with all that follows it."""
    # Slices, because a mask for each prompt would take memory in the square of their number.
    yield from (span for span in pairs.spans if span.stop - span.start >= _SMALLEST_PART)
    for span in (span for span in pairs.spans if span.stop - span.start > 2 * _STRETCH):
        yield from (slice(end - _STRETCH, end) for end in range(span.stop, span.start + _STRETCH, -_STRETCH))
    last_rows = np.append(np.diff(pairs.prompt) != 0, True)
    octaves = [last_rows, pairs.position < _SMALLEST_PART]
    start = _SMALLEST_PART
    while start <= pairs.position.max():
        later = pairs.position >= start
        octaves += [later, later & (pairs.position < 2 * start)]
        start *= 2
    yield from (part for part in octaves if part.sum() >= _SMALLEST_PART)


def wild_positions(pairs: Pairs, size: float, *, routed: bool = False) -> Mask:
    # A position that was lucky in the yardstick is held to the run's typical error instead.
    def beyond(values: Floats, usual: Floats, ruin: float) -> Mask:
        typical = _typical(pairs, usual, routed=routed)
        # A large usual error may be a flip, and many times a flip is more than any fault gives.
        unusual = _SAME_FLIP * usual if routed else _WILD * size * usual
        limit = np.fmax(unusual, _WILD * size * typical) * pairs.allowance
        ruined = np.fmax(ruin * pairs.spread, _RUINED * size * np.fmax(usual, typical) * pairs.allowance)
        return values > np.fmin(limit, ruined)

    return beyond(pairs.error, pairs.usual_error, 1) | beyond(pairs.peak, pairs.usual_peak, _RUINOUS_PEAK)


def _typical(pairs: Pairs, usual: Floats, *, routed: bool) -> Floats:
    """The median over the run. Flips in the yardstick's other prompts must not raise it for this one."""
    relative = usual / pairs.spread
    level = np.full(len(pairs), np.median(relative))
    for span in pairs.spans if routed else ():
        if span.stop - span.start >= 2 * CORRELATED:
            level[span] = np.fmin(level[span], np.median(relative[span]))
    return level * pairs.spread


def scattered_positions(pairs: Pairs, size: float, *, routed: bool = False) -> Mask:
    """A fault at the edge of each block, or in each prompt's last rows, is in too few to move a median."""

    def excess(values: Floats, usual: Floats) -> Floats:
        usual = np.fmax(usual, _typical(pairs, usual, routed=routed))
        return values / (size * usual * pairs.allowance)

    times = np.fmax(
        excess(pairs.error, pairs.usual_error), excess(pairs.peak, PEAK_MARGIN * pairs.usual_peak)
    )
    for limit, share in _SCATTERED:
        over: Mask = times > limit
        follows = np.append(False, over[:-1] & (np.diff(pairs.prompt) == 0))
        many = over.sum() >= max(2 * CORRELATED, share * len(pairs))
        if many and np.count_nonzero(over & ~follows) >= _SCATTERED_PLACES:
            return over
    return np.zeros(len(pairs), bool)
