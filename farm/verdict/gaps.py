"""What a failing run shows, and the gaps between two such runs, row by row."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from farm.measure.positions import Positions
from farm.verdict.rules.pairing import (
    Errors,
    Floats,
    Ints,
    Mask,
    Pairs,
    Usual,
    in_common,
    is_listed,
    only,
    pair,
    positions_of,
    usual_of,
)
from farm.verdict.rules.routing import Routing, flipped_rows
from farm.verdict.rules.size import CORRELATED
from farm.verdict.rules.symptoms import Kind, Symptom
from farm.verdict.rules.tolerances import LAST_BIT
from farm.verdict.traffic.replies import Replies
from farm_workers.audits.observations import Audit

SAME_Z = 4.0
#: Two runs with one fault differ by their rounding alone: the square root of 2 times the honest error
#: at most, with room for the positions where rounding is unlucky.
_ROUNDING = 6.0
#: In 16 bits, a second fault of this many times rounding counts if nearly all of so many rows have it.
_ADDED, _NEARLY_ALL, _MANY_ROWS = 2.0, 0.9, 32
#: A single position is this much less certain than the bulk of a prompt.
ONE_POSITION = 8.0
#: In bfloat16 that much would be the logits' whole spread, so it stops at this share. Set by judgement.
_GROSS = 0.25
#: A row with more error than this share of its logits' spread gets no room for being only one row.
RUINED = 1.0
#: This many positions are not all so unlucky, however small a share they are. Set by judgement.
SEVERAL = 3
#: With one fault, next-token log-probabilities differ by up to this many times rounding's largest error.
#: The scorecard's faults, on other paths and at other precisions, stay under 1.5.
SHIFT = 2.0
#: A shift this many times the median one is not the tail of those. Set by judgement.
_STANDS_OUT = 12.0
#: One logit moves by up to about this many times its row's error, as the largest of 256 normal values does.
_PEAK = 3.0
#: A gross fault can amplify float32's rounding, so a shift below this share of its error is not counted.
AMPLIFIED = 1e-3
#: A fault that is itself a kind of rounding changes by at least this share at a typical position when it
#: is rolled again: white noise over 256 tokens changes by 4%. A smaller change has another cause.
ROLLED = 0.02
#: A fault has shrunk if it is under this share of what it was.
SHRUNK = 0.9
#: One fault's error differs by up to this factor between prompts.
ACROSS_PROMPTS = 2.0


@dataclass(frozen=True)
class Fault:
    """What one failing run shows."""

    symptom: Symptom
    precision: str | None = None
    errors: Errors = field(default_factory=dict)
    #: The error that rounding alone gives at this precision. Quantised weights have none.
    honest: Mapping[int, Usual] = field(default_factory=dict)
    #: The prompts that it fails on.
    prompts: frozenset[int] = frozenset()
    #: For a model with routed experts.
    routing: Routing | None = None
    #: False if its errors are others each time, so that only its size can be compared.
    repeats: bool = True
    #: False if its NaN may move from run to run, as on a GPU that has had no rerun to show otherwise.
    breaks_alike: bool = True
    audit: Audit | None = None
    replies: Replies | None = None
    software_id: int | None = None
    #: Whether a flip of experts counts though it was never measured. That may group runs, but excuses none.
    guesses: bool = False


def wild_share(fault: Fault) -> float:
    """For a fault of a few wild rows, the greatest share of a prompt that they make up. Otherwise 0."""
    if fault.symptom.kind != Kind.WILD:
        return 0.0
    return max((_wild_rows(fault, p) / len(rows) for p, rows in fault.errors.items()), default=0.0)


def has_more_wild_rows(fault: Fault, prompt_id: int, share: float) -> bool:
    """Whether a prompt has far more wrong rows than a fault with that `wild_share` would give it."""
    most = SEVERAL + ACROSS_PROMPTS * share * len(fault.errors[prompt_id])
    return bool(share) and _wild_rows(fault, prompt_id) > most


def _wild_rows(fault: Fault, prompt_id: int) -> int:
    if honest := fault.honest.get(prompt_id):
        level = float(np.median(honest.error))
    else:
        every = np.concatenate([rows["rms_error"] for rows in fault.errors.values()])
        level = float(np.nanquantile(every, 0.1)) if np.isfinite(every).any() else np.inf
    return int(np.count_nonzero(fault.errors[prompt_id]["rms_error"] > _ROUNDING * level))


def has_new_gross_rows(pairs: Pairs) -> bool:
    """Whether several rows stand far above the accepted errors, or above what those have shrunk to."""
    now, then = (error > _GROSS * pairs.spread for error in (pairs.error, pairs.usual_error))
    shrunk = min(float(np.median(pairs.log_ratio[then])), 0.0) if then.any() else 0.0
    return bool(np.count_nonzero(now & (pairs.log_ratio > shrunk + np.log(ACROSS_PROMPTS))) >= SEVERAL)


def divergence(rows: Positions) -> Floats:
    """KL in the unit of an error: about the RMS error of the tokens that the reference finds likely."""
    roots: Floats = np.sqrt(2 * np.abs(rows["kl"]))
    return roots


def is_shifted(fault: Fault, other: Fault, gaps: "Gaps") -> bool:
    """Whether two runs' next-token log-probabilities or KL are further apart than rounding explains.

    A small fault hardly changes the size of a large one's error, but it moves these by its own full size.
    """
    shifts = []
    for p in fault.errors.keys() & other.errors.keys() & fault.honest.keys() & other.honest.keys():
        here, there = in_common(positions_of(fault.errors[p]), positions_of(other.errors[p]))
        mine, theirs = fault.errors[p][here], other.errors[p][there]
        honest = fault.honest[p].at_least(other.honest[p])
        peak = np.interp(mine["position"], honest.position, np.fmax(honest.peak, np.median(honest.peak)))
        unit = np.fmax(peak, AMPLIFIED * theirs["rms_error"])
        moved = mine["next_logprob"] - theirs["next_logprob"], divergence(mine) - divergence(theirs)
        shift = np.fmax(*np.abs(moved)) / unit
        steady = ~np.isin(mine["position"], gaps.pairs.position[gaps.flipped & (gaps.pairs.prompt == p)])
        shifts.append(shift[np.isfinite(shift) & steady])
    # Prompts with few rows, as of a call that generates, count together.
    short = np.concatenate([np.zeros(0), *(each for each in shifts if len(each) < 2 * CORRELATED)])
    every = np.concatenate([np.zeros(0), *shifts])
    outlying = every / max(2 * SHIFT, _STANDS_OUT * np.median(every)) if len(every) else every
    # One row is enough if it stands out twice as far, unless it may be a flip that was not recognised.
    if np.count_nonzero(outlying > 1) >= SEVERAL or (not fault.routing and np.any(outlying > 2)):
        return True
    if any(SEVERAL <= len(each) < 2 * CORRELATED and each.mean() > SHIFT for each in (*shifts, short)):
        return True
    return any(np.quantile(each, 0.8) > SHIFT for each in (*shifts, short) if len(each) >= 2 * CORRELATED)


@dataclass(frozen=True)
class Gaps:
    """Two runs' errors side by side, with the honest error at each position as their unit."""

    pairs: Pairs
    unit: Floats
    #: The rows in which one of the two has sent a token to another expert, or is in the wake of that.
    flipped: Mask
    in_16_bits: bool

    @classmethod
    def between(cls, fault: Fault, other: Fault) -> "Gaps | None":
        """None if they share no position, or the honest error is not known."""
        shared = only(fault.errors, other.errors.keys() & fault.honest.keys() & other.honest.keys())
        pairs = pair(shared, usual_of(other.errors), grows=True)
        if pairs is None:
            return None
        unit = np.empty(len(pairs))
        for span in pairs.spans:
            prompt_id = int(pairs.prompt[span.start])
            honest = fault.honest[prompt_id].at_least(other.honest[prompt_id])
            # The twin's error may be small at a position by chance, so use at least the prompt's median.
            error = np.fmax(honest.error, np.median(honest.error))
            unit[span] = np.interp(pairs.position[span], honest.position, error)
        unit = np.fmax(unit, 2.0**-23 * pairs.spread) * pairs.allowance
        return cls(pairs, unit, _flipped_between(fault, other, pairs, unit), fault.precision in LAST_BIT)

    def are_rounding(self) -> bool:
        """This sees a second fault on top of the first, even a much smaller one."""
        # Unrelated errors add in their squares. Rounding moves a row either way, and a fault only upwards.
        added = self.pairs.error**2 - self.pairs.usual_error**2 > (_ADDED * self.unit) ** 2
        if self.in_16_bits and len(added) >= _MANY_ROWS and added.mean() > _NEARLY_ALL:
            return False
        return self._within(np.abs(self.pairs.error - self.pairs.usual_error) / self.unit)

    def is_smaller_copy(self) -> bool:
        faulty = self.pairs.usual_error > _ROUNDING * self.unit
        share = float(np.exp(np.median(self.pairs.log_ratio[faulty]))) if faulty.any() else 1.0
        # Any more room than rounding's would hide a second fault.
        gap = np.abs(self.pairs.error - share * self.pairs.usual_error)
        return share < SHRUNK and self._within(gap / self.unit)

    def is_rolled_again(self) -> bool:
        """Whether the errors differ at each position but not on the whole, as two rolls of noise do."""
        faulty = np.fmax(self.pairs.error, self.pairs.usual_error) > _ROUNDING * self.unit
        ratio, position = self.pairs.log_ratio[faulty], self.pairs.position[faulty]
        # The last few rows of each prompt are too few to tell two faults of one size apart.
        longest = max(np.count_nonzero(faulty[span]) for span in self.pairs.spans)
        if longest < 2 * CORRELATED or np.median(np.abs(ratio)) <= ROLLED:
            return False
        # Neighbours give the scatter, since a trend along the prompt would widen the plain deviation.
        scatter = np.median(np.abs(np.diff(ratio))) / 0.954
        halves = np.array_split(ratio[np.argsort(position, kind="stable")], 2)
        return all(abs(part.mean()) < SAME_Z * scatter / np.sqrt(len(part)) for part in (ratio, *halves))

    def _within(self, gap: Floats) -> bool:
        gap = np.where(self.flipped, 0.0, gap)
        by_prompt = (np.quantile(gap[span], 0.8) for span in self.pairs.spans if gap[span].max() > _ROUNDING)
        most = np.clip(_GROSS * self.pairs.spread / self.unit, 2 * _ROUNDING, ONE_POSITION * _ROUNDING)
        several = self.in_16_bits and np.count_nonzero(gap > ONE_POSITION) >= SEVERAL
        return bool(np.all(gap <= most) and max(by_prompt, default=0) <= _ROUNDING and not several)


def _flipped_between(fault: Fault, other: Fault, pairs: Pairs, unit: Floats) -> Mask:
    """Where the two runs differ by what a flip does. Their fault may have brought any choice near a tie."""
    if fault.routing is None:
        return np.zeros(len(pairs), bool)
    gap = np.abs(pairs.error - pairs.usual_error)
    # A flip hardly changes the size of a larger error, but it moves the next token's log-probability.
    for span in pairs.spans:
        mine, theirs = (
            rows["next_logprob"][in_common(positions_of(rows), pairs.position[span])[0]]
            for rows in (each.errors[int(pairs.prompt[span.start])] for each in (fault, other))
        )
        gap[span] = np.fmax(gap[span], np.nan_to_num(np.abs(mine - theirs), posinf=0) / _PEAK)
    shared = np.fmin(pairs.error, pairs.usual_error)
    return flips_explain(fault, pairs, np.fmax(gap, unit), unit, shared)


def flips_explain(fault: Fault, pairs: Pairs, error: Floats, usual: Floats, disturbed: Floats) -> Mask:
    """The rows in which flips account for `error` being above `usual`."""
    if fault.routing is None:
        return np.zeros(len(pairs), bool)
    ones = np.ones(len(pairs))
    held = replace(pairs, error=error, peak=error, usual_error=usual, usual_peak=usual, allowance=ones)
    listed = is_listed(fault.errors)
    return flipped_rows(held, fault.routing, SAME_Z, disturbed=disturbed, listed=listed, guess=fault.guesses)


@dataclass(frozen=True)
class Profile:
    """Errors as shares of the logits' spread, so that different prompts can be compared."""

    #: 0 for the first 4 positions, 1 for the next 4, 2 for the next 8, and so on.
    octave: Ints
    #: For each position: the scale error, the error that is left without it, and the largest single error.
    parts: Floats

    @classmethod
    def of(cls, errors: Errors) -> "Profile":
        pairs = pair(errors, usual_of(errors))
        if pairs is None:
            return cls(np.zeros(0, np.int64), np.zeros((0, 3)))
        rest = np.sqrt(np.fmax((pairs.error / pairs.spread) ** 2 - pairs.scale**2, 0))
        octave = np.log2(np.fmax(pairs.position, 2)).astype(np.int64) - 1
        return cls(octave, np.column_stack([np.abs(pairs.scale), rest, pairs.peak / pairs.spread]))
