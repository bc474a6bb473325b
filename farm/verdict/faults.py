"""When two failing runs show the same fault, and how much an accepted fault allows.

Runs of one model are compared position by position on the prompts that they share. Where they share
none, only the kind and the size of their errors can be compared.
"""

from dataclasses import replace

import numpy as np

from farm.measure.positions import Positions
from farm.verdict.audits.sampler_change import same_sampler
from farm.verdict.audits.tokenizer import edits
from farm.verdict.gaps import (
    ACROSS_PROMPTS,
    ONE_POSITION,
    ROLLED,
    RUINED,
    SAME_Z,
    SEVERAL,
    Fault,
    Gaps,
    Profile,
    divergence,
    flips_explain,
    has_more_wild_rows,
    has_new_gross_rows,
    is_shifted,
    wild_share,
)
from farm.verdict.rules.pairing import (
    Errors,
    Pairs,
    in_common,
    only,
    pair,
    positions_of,
    usual_of,
)
from farm.verdict.rules.sanity import BROKEN
from farm.verdict.rules.size import CORRELATED
from farm.verdict.rules.symptoms import REMARKS, Kind, Symptom
from farm.verdict.rules.tolerances import LAST_BIT, Tolerance
from farm.verdict.rules.yardstick import Basis, Yardstick, compare
from farm.verdict.wrong_tokens import WrongTokens
from farm_workers.audits.observations import SamplerAudit, TokenizerAudit

#: A fault is "no larger" within the limits that a 16-bit series has against its own history.
NO_LARGER = Tolerance(1.25, 0.1)
#: Less than the smallest ratio that is called a regression, so an honest run is clear of it.
_STILL_WRONG = 1.1
#: With no twin, rounding is taken to be up to this share of a fault's error.
ROUGH_SHAPE = 0.3
#: One fault's errors correlate by at least this much, if the fault is as large as the rounding beneath it.
_ALIGNED = 0.35
#: Of a new prompt's rows, this share may be over their limit, for each multiple that the limit allows.
_MANY_OVER = 0.025
#: One fault's error differs by up to these factors between precisions and between models.
_ACROSS_PRECISIONS, _ACROSS_MODELS = 3.0, 10.0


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
    if _is_on_other_logits(fault, accepted):
        return False
    if _worse(fault, accepted) or not _fits_new_prompts(accepted, fault):
        return False
    return _has_accepted_errors(accepted, fault)


def _is_on_other_logits(fault: Fault, other: Fault) -> bool:
    more = most_nonfinite(fault) > ACROSS_PROMPTS * most_nonfinite(other)
    return more or not WrongTokens.of(other).cover(fault)


def _is_alike_on_other_prompts(accepted: Fault, fault: Fault, rate: float) -> bool:
    """With no prompt in common, any two faults of one size look alike.

    So a likeness counts only for a kind that is easy to recognise, or in the software that was accepted.
    """
    recognisable = fault.symptom.kind in (*BROKEN, Kind.SCALE) or fault.software_id == accepted.software_id
    return recognisable and similar(accepted, fault, rate)


def _has_accepted_errors(accepted: Fault, fault: Fault) -> bool:
    """Whether the errors are the accepted ones, give or take rounding, or a smaller copy of them."""
    gaps = Gaps.between(fault, accepted) if accepted.repeats else None
    if gaps and gaps.are_rounding() and not is_shifted(fault, accepted, gaps):
        return True
    if gaps:
        return _same_kind(accepted, fault) and gaps.is_smaller_copy()
    # A different fault's errors scatter too widely for a test of significance, so a quantile is used.
    pairs = (
        pair(only(fault.errors, accepted.prompts), usual_of(accepted.errors)) if accepted.repeats else None
    )
    larger = pairs is not None and np.quantile(pairs.log_ratio, 0.8) > np.log(ACROSS_PROMPTS)
    gross = pairs is not None and not fault.routing and has_new_gross_rows(pairs)
    moved = pairs is not None and not fault.routing and _points_elsewhere(fault, accepted)
    return _same_kind(accepted, fault) and not (larger or gross or moved or _diverges(fault, accepted))


def _diverges(fault: Fault, accepted: Fault) -> bool:
    """Whether the likely tokens are far more wrong than they were, on the prompts that both have."""
    shared = fault.errors.keys() & accepted.errors.keys()
    if not (shared and accepted.repeats) or fault.routing:
        return False
    now, then = (
        np.nansum([np.nansum(divergence(each.errors[p])) for p in shared]) for each in (fault, accepted)
    )
    return bool(0 < ACROSS_PROMPTS * then < now)


def _points_elsewhere(fault: Fault, accepted: Fault) -> bool:
    """Whether a prompt's next tokens err otherwise, as under another fault of the same size."""
    if accepted.symptom.kind in REMARKS:
        return False
    shifts = []
    for prompt_id in accepted.prompts & fault.prompts & accepted.errors.keys() & fault.errors.keys():
        both = [each.errors[prompt_id] for each in (fault, accepted)]
        rows = (each[at] for each, at in zip(both, in_common(*map(positions_of, both)), strict=True))
        gaps = [each["next_logprob"] - each["reference_next_logprob"] for each in rows]
        shifts.append(np.nan_to_num(gaps, posinf=0, neginf=0))
    # Also all together, since a call that generates has only a few rows of each prompt.
    return any(
        np.count_nonzero(mine * theirs) >= 2 * CORRELATED
        and mine @ theirs < _ALIGNED * np.linalg.norm(mine) * np.linalg.norm(theirs)
        for mine, theirs in (*shifts, np.hstack([np.zeros((2, 0)), *shifts]))
    )


def shares(errors: Errors, fault: Fault, rate: float) -> bool:
    """Whether a run that nothing could judge has the errors of a faulty one, and no others."""
    own = replace(fault, errors=errors)
    return not _worse(fault, own) and allows(fault, own, None, rate)


def is_repeated(first: Fault, again: Fault) -> bool:
    """Whether a rerun with other bits has the same errors all the same, as a GPU's kernels may give."""
    gaps = Gaps.between(again, first) if first.errors and again.errors else None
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
    if not later.guesses and _is_on_other_logits(later, first):
        return False
    if not first.repeats and similar(first, later, rate, within=ACROSS_PROMPTS):
        return later.guesses or not _worse(later, first)
    if _worse(later, first) or _worse(first, later):
        return False
    # Beside the coarser run's rounding, every slight fault of the finer run would look like its fault.
    if first.precision != later.precision and not _same_size(first, later, _ACROSS_PRECISIONS):
        return False
    if not (_fits_new_prompts(first, later) and _fits_new_prompts(later, first, within=_ACROSS_MODELS)):
        return False
    gaps = Gaps.between(later, first)
    if gaps and gaps.are_rounding():
        return not is_shifted(later, first, gaps)
    # Two faults of one kind and size would pass this test, so it may group runs but excuses none.
    return later.guesses and _same_kind(first, later) and (gaps is None or gaps.is_rolled_again())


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
    return pairs is not None and bool(np.quantile(np.abs(pairs.log_ratio), 0.6) < ROLLED)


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
    comparison = compare(fault.errors, Yardstick(Basis.LIKE, "", usual, NO_LARGER), SAME_Z, fault.routing)
    return bool(comparison and (comparison.symptom or (comparison.unproven and not fault.guesses)))


def _fits_new_prompts(known: Fault, fault: Fault, *, within: float = ACROSS_PROMPTS) -> bool:
    """On each prompt that `known` lacks, no part of the error is larger than it was at such positions."""
    had = known.errors.keys() if fault.guesses else known_prompts(known, fault.errors)
    new = only(fault.errors, fault.errors.keys() - had)
    if not new:
        return True
    if any(_broken_share(new, kind) > within * _broken_share(known.errors, kind) for kind in BROKEN):
        return False
    share = wild_share(known)
    if any(has_more_wild_rows(fault, prompt_id, share) for prompt_id in new):
        return False
    seen = Profile.of(known.errors)
    # For each octave of positions, the largest error that the known fault had there or earlier.
    ceiling = np.zeros((64, seen.parts.shape[1]))
    np.maximum.at(ceiling, seen.octave, seen.parts)
    ceiling = np.maximum.accumulate(ceiling)
    # A scale error is the same on every prompt, so it needs less room than the rest.
    room = np.array([NO_LARGER.size if known.symptom.kind == Kind.SCALE else within, within, within])
    for prompt_id, rows in new.items():
        mine = Profile.of({prompt_id: rows})
        limit = ceiling[mine.octave] * room
        if honest := fault.honest.get(prompt_id):
            level = np.median(honest.peak) / np.nanmedian(rows["reference_spread"])
            limit = np.fmax(limit, ACROSS_PROMPTS * level)
        over = mine.parts / np.fmax(limit, 2.0**-23)
        octaves, ruined = mine.octave, mine.parts[:, 1] > RUINED
        if fault.routing and over.max(initial=0) > 1 and (pairs := pair({prompt_id: rows}, usual_of(new))):
            usual = np.fmax(limit[:, 1], 2.0**-23) * pairs.spread
            steady = ~flips_explain(fault, pairs, pairs.error, usual, usual)
            over, octaves, ruined = over[steady], octaves[steady], ruined[steady]
        if over.max(initial=0) > ONE_POSITION or over[ruined, 1].max(initial=0) > 1:
            return False
        if np.count_nonzero(over[:, 1] > 1) >= max(SEVERAL, _MANY_OVER * within * len(over)):
            return False
        if any(np.median(over[octaves == octave], axis=0).max() > 1 for octave in set(octaves)):
            return False
    return True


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
