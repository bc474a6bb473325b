"""When two failing runs show the same fault, and how much an accepted fault allows.

Runs of one model are compared position by position on the prompts that they share. Where they share
none, only the kind and the size of their errors can be compared.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from farm.measure.positions import Positions
from farm.verdict.audits.sampler_change import same_sampler
from farm.verdict.audits.tokenizer import edits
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
from farm.verdict.rules.sanity import BROKEN
from farm.verdict.rules.size import CORRELATED
from farm.verdict.rules.symptoms import REMARKS, Kind, Symptom
from farm.verdict.rules.tolerances import LAST_BIT, Tolerance
from farm.verdict.rules.yardstick import Basis, Yardstick, compare
from farm.verdict.traffic.replies import Replies
from farm_workers.audits.observations import Audit, SamplerAudit, TokenizerAudit

#: A fault is "no larger" within the limits that a 16-bit series has against its own history.
NO_LARGER = Tolerance(1.25, 0.1)
_Z = 4.0
#: Two runs with one fault differ by their rounding alone: the square root of 2 times the honest error
#: at most, with room for the positions where rounding is unlucky.
_ROUNDING = 6.0
#: A single position is this much less certain than the bulk of a prompt.
_ONE_POSITION = 8.0
#: In bfloat16 that much would be the logits' whole spread, so it stops at this share. Set by judgement.
_GROSS = 0.25
#: This many positions are not all so unlucky, however small a share they are. Set by judgement.
_SEVERAL = 3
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
_ROLLED = 0.02
#: Less than the smallest ratio that is called a regression, so an honest run is clear of it.
_STILL_WRONG = 1.1
#: With no twin, rounding is taken to be up to this share of a fault's error.
ROUGH_SHAPE = 0.3
#: One fault's errors correlate by at least this much, if the fault is as large as the rounding beneath it.
_ALIGNED = 0.35
#: A fault has shrunk if it is under this share of what it was.
SHRUNK = 0.9
#: One fault's error differs by up to these factors between prompts, between precisions and between models.
ACROSS_PROMPTS, _ACROSS_PRECISIONS, _ACROSS_MODELS = 2.0, 3.0, 10.0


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


def allows(accepted: Fault, fault: Fault, on_new_prompts: Symptom | None, rate: float) -> bool:
    """Whether `fault` is the accepted one and no more: the same kind, no larger, on old prompts and new.

    `on_new_prompts` is what is wrong with the prompts that the accepted run did not have, and `rate` the
    run's share of the false-alarm rate.
    """
    if accepted.precision != fault.precision:
        return False
    if not fault.errors or not accepted.errors:
        return _same_without_logits(accepted, fault, rate)
    if Kind.SIGNATURE in (accepted.symptom.kind, fault.symptom.kind):
        # Such a fault is smaller than rounding, so the errors cannot tell it from another.
        unexplained = on_new_prompts and not fault.symptom.cause
        larger = _worse(fault, accepted) or not _fits_new_prompts(accepted, fault)
        return _same_signature(accepted, fault, 0, NO_LARGER.size) and not (unexplained or larger)
    if on_new_prompts and on_new_prompts.kind.general != accepted.symptom.kind.general:
        return False
    if not _overlap(accepted, fault) and not _is_alike_on_other_prompts(accepted, fault, rate):
        return False
    if most_nonfinite(fault) > ACROSS_PROMPTS * most_nonfinite(accepted):
        return False
    if _worse(fault, accepted) or not _fits_new_prompts(accepted, fault):
        return False
    return _has_accepted_errors(accepted, fault)


def _is_alike_on_other_prompts(accepted: Fault, fault: Fault, rate: float) -> bool:
    """With no prompt in common, any two faults of one size look alike.

    So a likeness counts only for a kind that is easy to recognise, or in the software that was accepted.
    """
    recognisable = fault.symptom.kind in (*BROKEN, Kind.SCALE) or fault.software_id == accepted.software_id
    return recognisable and similar(accepted, fault, rate)


def _has_accepted_errors(accepted: Fault, fault: Fault) -> bool:
    """Whether the errors are the accepted ones, give or take rounding, or a smaller copy of them."""
    gaps = _Gaps.between(fault, accepted) if accepted.repeats else None
    if gaps and gaps.are_rounding() and not _is_shifted(fault, accepted, gaps):
        return True
    if gaps:
        return _same_kind(accepted, fault) and gaps.is_smaller_copy()
    # A different fault's errors scatter too widely for a test of significance, so a quantile is used.
    pairs = (
        pair(only(fault.errors, accepted.prompts), usual_of(accepted.errors)) if accepted.repeats else None
    )
    larger = pairs is not None and np.quantile(pairs.log_ratio, 0.8) > np.log(ACROSS_PROMPTS)
    gross = pairs is not None and not fault.routing and _has_new_gross_rows(pairs)
    moved = pairs is not None and not fault.routing and _points_elsewhere(fault, accepted)
    return _same_kind(accepted, fault) and not (larger or gross or moved)


def _points_elsewhere(fault: Fault, accepted: Fault) -> bool:
    """Whether a prompt's next tokens err otherwise, as under another fault of the same size."""
    if accepted.symptom.kind in REMARKS:
        return False
    for prompt_id in accepted.prompts & fault.prompts & accepted.errors.keys() & fault.errors.keys():
        both = [each.errors[prompt_id] for each in (fault, accepted)]
        rows = (each[at] for each, at in zip(both, in_common(*map(positions_of, both)), strict=True))
        mine, theirs = (
            np.nan_to_num(r["next_logprob"] - r["reference_next_logprob"], posinf=0, neginf=0) for r in rows
        )
        if np.count_nonzero(mine * theirs) >= 2 * CORRELATED and mine @ theirs < _ALIGNED * np.linalg.norm(
            mine
        ) * np.linalg.norm(theirs):
            return True
    return False


def _has_new_gross_rows(pairs: Pairs) -> bool:
    """Whether several rows stand far above the accepted errors, or above what those have shrunk to."""
    now, then = (error > _GROSS * pairs.spread for error in (pairs.error, pairs.usual_error))
    shrunk = min(float(np.median(pairs.log_ratio[then])), 0.0) if then.any() else 0.0
    return bool(np.count_nonzero(now & (pairs.log_ratio > shrunk + np.log(ACROSS_PROMPTS))) >= _SEVERAL)


def is_repeated(first: Fault, again: Fault) -> bool:
    """Whether a rerun with other bits has the same errors all the same, as a GPU's kernels may give."""
    gaps = _Gaps.between(again, first) if first.errors and again.errors else None
    return bool(gaps and gaps.are_rounding()) and not (_worse(first, again) or _worse(again, first))


def known_prompts(accepted: Fault, errors: Errors) -> set[int]:
    """Those on which an accepted run says what to expect. A row that was broken there says nothing."""

    def is_mended(theirs: Positions, mine: Positions) -> bool:
        there, here = in_common(positions_of(theirs), positions_of(mine))
        return any(np.any((theirs[k.value][there] > 0) & (mine[k.value][here] == 0)) for k in BROKEN)

    return {p for p, rows in accepted.errors.items() if p not in errors or not is_mended(rows, errors[p])}


def same_fault(first: Fault, later: Fault, rate: float, *, excuses: bool = False) -> bool:
    """For two runs of one model: whether the later shows the same fault as the first, and nothing more.

    If the answer `excuses` the later run, a difference that flipped experts might explain needs evidence.
    """
    first, later = (replace(each, guesses=not excuses) for each in (first, later))
    if not first.errors or not later.errors:
        return _same_without_logits(first, later, rate)
    kinds = {first.symptom.kind, later.symptom.kind}
    if len(kinds) > 1 and not kinds.isdisjoint(REMARKS):
        return False
    if Kind.SIGNATURE in kinds:
        return similar(first, later, rate)
    if not _overlap(first, later):
        # If one was run on prompts where the other fails, and passed there, the faults differ.
        met = first.prompts & later.errors.keys() or later.prompts & first.errors.keys()
        return (
            not met and similar(first, later, rate) and _fits_new_prompts(first, later, within=_ACROSS_MODELS)
        )
    return _same_on_shared_prompts(first, later, rate)


def _same_on_shared_prompts(first: Fault, later: Fault, rate: float) -> bool:
    if not first.repeats and similar(first, later, rate, within=ACROSS_PROMPTS):
        return True
    if _worse(later, first) or _worse(first, later):
        return False
    # Beside the coarser run's rounding, every slight fault of the finer run would look like its fault.
    if first.precision != later.precision and not _same_size(first, later, _ACROSS_PRECISIONS):
        return False
    if not (_fits_new_prompts(first, later) and _fits_new_prompts(later, first, within=_ACROSS_MODELS)):
        return False
    gaps = _Gaps.between(later, first)
    if gaps and gaps.are_rounding():
        return not _is_shifted(later, first, gaps)
    return _same_kind(first, later) and (gaps is None or gaps.is_rolled_again())


def similar(first: Fault, other: Fault, rate: float, *, within: float = _ACROSS_MODELS) -> bool:
    """The test for runs that cannot be laid side by side: the same kind of error, of about the same size."""
    if not first.errors or not other.errors:
        return _same_without_logits(first, other, rate)
    if Kind.SIGNATURE in (first.symptom.kind, other.symptom.kind):
        return _same_signature(first, other, 1 / ACROSS_PROMPTS, ACROSS_PROMPTS)
    return _same_kind(first, other) and _same_size(first, other, within)


def is_no_better(errors: Errors, failed: Fault) -> bool:
    """Whether a run has as much error as a failed one had, on the prompts where that failed."""
    pairs = pair(only(errors, failed.prompts), usual_of(failed.errors))
    # Such faults leave the error as a whole almost as it was, so an honest run would match them.
    slight = (Kind.WILD, Kind.VOCABULARY, Kind.SCALE, Kind.SIGNATURE, Kind.BUDGET)
    if pairs is None or failed.symptom.kind in (*BROKEN, *slight):
        return False
    return bool(np.linalg.norm(pairs.error) * _STILL_WRONG > np.linalg.norm(pairs.usual_error))


def agree(errors: Errors, other: Errors) -> bool:
    """Whether two runs are so much closer to each other than to the reference that both err alike."""
    pairs = pair(errors, usual_of(other))
    return pairs is not None and bool(np.quantile(np.abs(pairs.log_ratio), 0.6) < _ROLLED)


def _same_without_logits(first: Fault, later: Fault, rate: float) -> bool:
    if isinstance(first.audit, TokenizerAudit) and isinstance(later.audit, TokenizerAudit):
        return edits(later.audit) <= edits(first.audit)
    if isinstance(first.audit, SamplerAudit) and isinstance(later.audit, SamplerAudit):
        return same_sampler(later.audit, first.audit, rate)
    if first.replies and later.replies:
        return first.symptom.kind == later.symptom.kind and later.replies.is_within(first.replies.extents())
    return first.symptom.kind == later.symptom.kind == Kind.DROPPED


def _same_signature(first: Fault, other: Fault, least: float, most: float) -> bool:
    """Whether both fit one signature, the other at between `least` and `most` times the first's size."""
    mine, theirs = first.symptom, other.symptom
    alike = mine.signature == theirs.signature and bool(mine.cause) == bool(theirs.cause)
    return bool(alike and mine.size and theirs.size and least < theirs.size / mine.size < most)


def _same_kind(first: Fault, other: Fault) -> bool:
    mine, theirs = first.symptom, other.symptom
    # Ignore where the fault starts if only some prompts fail or only a few positions are wild, since such
    # runs cannot show it reliably.
    told = {mine.kind, theirs.kind}.isdisjoint((Kind.PROMPTS, Kind.WILD))
    return mine.kind.general == theirs.kind.general and not (told and mine.starts_late != theirs.starts_late)


def _same_size(first: Fault, other: Fault, within: float) -> bool:
    kinds = {first.symptom.kind, other.symptom.kind}
    if not kinds.isdisjoint((*BROKEN, Kind.PRECISION)):
        return True
    if Kind.SCALE in kinds:
        return 1 / ACROSS_PROMPTS < _scale(first) / _scale(other) < ACROSS_PROMPTS
    return 1 / within < _size(first) / _size(other) < within


def _overlap(first: Fault, other: Fault) -> bool:
    return not first.prompts.isdisjoint(other.prompts)


def _worse(fault: Fault, other: Fault) -> bool:
    """On the prompts that they share: more error than `other` has, or more broken logits in a row."""
    shared = only(other.errors, fault.errors)
    for kind in BROKEN:
        if not (other.repeats and other.breaks_alike) and _broken_share(other.errors, kind):
            # They move from run to run, so only their number can be compared.
            now, then = (_broken_rows(only(each.errors, shared), kind) for each in (fault, other))
            if now > ACROSS_PROMPTS * max(then, _broken_rows(other.errors, kind), CORRELATED):
                return True
            continue
        for prompt_id, theirs in shared.items():
            mine = fault.errors[prompt_id]
            here, there = in_common(positions_of(mine), positions_of(theirs))
            if np.any(mine[kind.value][here] > theirs[kind.value][there]):
                return True
    # Where the fault spares a position, the two differ as honest runs do, at the coarser precision.
    # In 16 bits, honest runs at one precision are so alike that more room would hide a second fault.
    room = 1.0 if fault.precision == other.precision and fault.precision in LAST_BIT else ACROSS_PROMPTS
    usual = {
        p: each.at_least(fault.honest.get(p), room).at_least(other.honest.get(p))
        for p, each in usual_of(shared).items()
    }
    comparison = compare(fault.errors, Yardstick(Basis.LIKE, "", usual, NO_LARGER), _Z, fault.routing)
    return bool(comparison and (comparison.symptom or (comparison.unproven and not fault.guesses)))


def _is_shifted(fault: Fault, other: Fault, gaps: "_Gaps") -> bool:
    """Whether two runs' next-token log-probabilities are further apart than rounding explains.

    A small fault hardly changes the size of a large one's error, but it moves these by its own full size.
    """
    shifts = []
    for p in fault.errors.keys() & other.errors.keys() & fault.honest.keys() & other.honest.keys():
        here, there = in_common(positions_of(fault.errors[p]), positions_of(other.errors[p]))
        mine, theirs = fault.errors[p][here], other.errors[p][there]
        honest = fault.honest[p].at_least(other.honest[p])
        peak = np.interp(mine["position"], honest.position, np.fmax(honest.peak, np.median(honest.peak)))
        unit = np.fmax(peak, AMPLIFIED * theirs["rms_error"])
        shift = np.abs(mine["next_logprob"] - theirs["next_logprob"]) / unit
        steady = ~np.isin(mine["position"], gaps.pairs.position[gaps.flipped & (gaps.pairs.prompt == p)])
        shifts.append(shift[np.isfinite(shift) & steady])
    # Prompts with few rows, as of a call that generates, count together.
    short = np.concatenate([np.zeros(0), *(each for each in shifts if len(each) < 2 * CORRELATED)])
    every = np.concatenate([np.zeros(0), *shifts])
    if len(every) and np.count_nonzero(every > max(2 * SHIFT, _STANDS_OUT * np.median(every))) >= _SEVERAL:
        return True
    if _SEVERAL <= len(short) < 2 * CORRELATED and np.median(short) > SHIFT:
        return True
    return any(np.quantile(each, 0.8) > SHIFT for each in (*shifts, short) if len(each) >= 2 * CORRELATED)


@dataclass(frozen=True)
class _Gaps:
    """Two runs' errors side by side, with the honest error at each position as their unit."""

    pairs: Pairs
    unit: Floats
    #: The rows in which one of the two has sent a token to another expert, or is in the wake of that.
    flipped: Mask
    in_16_bits: bool

    @classmethod
    def between(cls, fault: Fault, other: Fault) -> "_Gaps | None":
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
        if longest < 2 * CORRELATED or np.median(np.abs(ratio)) <= _ROLLED:
            return False
        # Neighbours give the scatter, since a trend along the prompt would widen the plain deviation.
        scatter = np.median(np.abs(np.diff(ratio))) / 0.954
        halves = np.array_split(ratio[np.argsort(position, kind="stable")], 2)
        return all(abs(part.mean()) < _Z * scatter / np.sqrt(len(part)) for part in (ratio, *halves))

    def _within(self, gap: Floats) -> bool:
        gap = np.where(self.flipped, 0.0, gap)
        by_prompt = (np.quantile(gap[span], 0.8) for span in self.pairs.spans if gap[span].max() > _ROUNDING)
        most = np.clip(_GROSS * self.pairs.spread / self.unit, 2 * _ROUNDING, _ONE_POSITION * _ROUNDING)
        several = self.in_16_bits and np.count_nonzero(gap > _ONE_POSITION) >= _SEVERAL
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
    return _flipped(fault, pairs, np.fmax(gap, unit), unit, shared)


def _flipped(fault: Fault, pairs: Pairs, error: Floats, usual: Floats, disturbed: Floats) -> Mask:
    """The rows in which flips account for `error` being above `usual`."""
    if fault.routing is None:
        return np.zeros(len(pairs), bool)
    ones = np.ones(len(pairs))
    held = replace(pairs, error=error, peak=error, usual_error=usual, usual_peak=usual, allowance=ones)
    listed = is_listed(fault.errors)
    return flipped_rows(held, fault.routing, _Z, disturbed=disturbed, listed=listed, guess=fault.guesses)


def _fits_new_prompts(known: Fault, fault: Fault, *, within: float = ACROSS_PROMPTS) -> bool:
    """On each prompt that `known` lacks, no part of the error is larger than it was at such positions."""
    new = only(fault.errors, fault.errors.keys() - known.errors.keys())
    if not new:
        return True
    if any(_broken_share(new, kind) > within * _broken_share(known.errors, kind) for kind in BROKEN):
        return False
    seen = _Profile.of(known.errors)
    # For each octave of positions, the largest error that the known fault had there or earlier.
    ceiling = np.zeros((64, seen.parts.shape[1]))
    np.maximum.at(ceiling, seen.octave, seen.parts)
    ceiling = np.maximum.accumulate(ceiling)
    # A scale error is the same on every prompt, so it needs less room than the rest.
    room = np.array([NO_LARGER.size if known.symptom.kind == Kind.SCALE else within, within, within])
    for prompt_id, rows in new.items():
        mine = _Profile.of({prompt_id: rows})
        limit = ceiling[mine.octave] * room
        if honest := fault.honest.get(prompt_id):
            level = np.median(honest.peak) / np.nanmedian(rows["reference_spread"])
            limit = np.fmax(limit, ACROSS_PROMPTS * level)
        over = mine.parts / np.fmax(limit, 2.0**-23)
        octaves = mine.octave
        if fault.routing and over.max(initial=0) > 1 and (pairs := pair({prompt_id: rows}, usual_of(new))):
            usual = np.fmax(limit[:, 1], 2.0**-23) * pairs.spread
            steady = ~_flipped(fault, pairs, pairs.error, usual, usual)
            over, octaves = over[steady], octaves[steady]
        if len(over) and over.max() > _ONE_POSITION:
            return False
        if any(np.median(over[octaves == octave], axis=0).max() > 1 for octave in set(octaves)):
            return False
    return True


@dataclass(frozen=True)
class _Profile:
    """Errors as shares of the logits' spread, so that different prompts can be compared."""

    #: 0 for the first 4 positions, 1 for the next 4, 2 for the next 8, and so on.
    octave: Ints
    #: For each position: the scale error, the error that is left without it, and the largest single error.
    parts: Floats

    @classmethod
    def of(cls, errors: Errors) -> "_Profile":
        pairs = pair(errors, usual_of(errors))
        if pairs is None:
            return cls(np.zeros(0, np.int64), np.zeros((0, 3)))
        rest = np.sqrt(np.fmax((pairs.error / pairs.spread) ** 2 - pairs.scale**2, 0))
        octave = np.log2(np.fmax(pairs.position, 2)).astype(np.int64) - 1
        return cls(octave, np.column_stack([np.abs(pairs.scale), rest, pairs.peak / pairs.spread]))


def _broken_share(errors: Errors, kind: Kind) -> float:
    return max((float(np.mean(rows[kind.value] > 0)) for rows in errors.values()), default=0.0)


def _broken_rows(errors: Errors, kind: Kind) -> int:
    return sum(int(np.count_nonzero(rows[kind.value])) for rows in errors.values())


def most_nonfinite(fault: Fault) -> int:
    """The most logits in one row that are NaN or infinite."""
    return max(int(rows["nonfinite"].max()) for rows in fault.errors.values())


def _failing(fault: Fault) -> Pairs | None:
    errors = only(fault.errors, fault.prompts) or fault.errors
    return pair(errors, usual_of(errors))


def _size(fault: Fault) -> float:
    """The error where it is large, as a share of the logits' spread."""
    pairs = _failing(fault)
    if pairs is None:
        return np.nan
    relative = pairs.error / pairs.spread
    return float(relative.max() if fault.symptom.kind == Kind.WILD else np.quantile(relative, 0.9))


def _scale(fault: Fault) -> float:
    pairs = _failing(fault)
    return (float(np.median(pairs.scale)) or np.nan) if pairs else np.nan
