"""What is wrong whatever the precision, and so needs no yardstick."""

from dataclasses import replace

import numpy as np

from farm.measure.positions import Positions
from farm.verdict.rules.pairing import Errors, Floats, Mask, Usual, pair, positions_of
from farm.verdict.rules.size import WHOLE, noise_of
from farm.verdict.rules.symptoms import Kind, Symptom, describe_size, describe_wild, times

#: A constant row has a relative error of 1. Five-bit canaries have 0.23.
_UNRELATED = 0.9
#: Other logits of the same spread have 1.41. Another expert leaves some of a row as it was. Set by judgement.
_BEYOND_A_FLIP = 1.2
#: No 16-bit rounding gives this relative error, which is twice that of five-bit weights.
_GROSS = 0.5
#: Rows are many if they are this share of a run's, and at least this number. Both are set by judgement.
_MANY_SHARE, _MANY = 0.1, 4
#: This share is enough where the median error is below this. Both are set by judgement.
_FEW_SHARE, _FINE = 0.01, 0.05
#: A logit is wrong by itself at this many times its row's RMS error. Noise has up to 5.5 times.
_ALONE = 12.0
#: Wide, because the error of quantised weights varies with the text and has no twin to pair it with.
_STEP = 4.0
#: A group of prompts may have this many times the error of the worst of at least `_SEVERAL` earlier ones. A
#: server's own text goes on from the same prompts, so it varies less. Both are set by judgement.
_OTHER_TEXT, _SAME_TEXT, _SEVERAL = 2.0, 1.5, 3
#: Nor may this share of its rows be that far above all but the worst few of the earlier rows.
_HIGH_SHARE, _HIGH_ROW = 0.05, 0.98
#: Fewer positions than this say too little about the level of a whole text's error.
_FEWEST = 16
#: Each kind of broken row is counted in the field of that name.
BROKEN = {Kind.NONFINITE: "NaN or infinity", Kind.CONSTANT: "constant logits"}


def broken_rows(errors: Errors) -> Symptom | None:
    for kind, what in BROKEN.items():
        found = [
            (prompt_id, positions_of(rows)[rows[kind.value] > 0])
            for prompt_id, rows in errors.items()
            if rows[kind.value].any()
        ]
        if found:
            count = sum(len(positions) for _, positions in found)
            total = sum(map(len, errors.values()))
            return Symptom(
                kind, f"{what} at {count} of {total} positions", None, found[0][0], int(found[0][1][0])
            )
    return None


def unrelated(errors: Errors) -> Symptom | None:
    rows = np.concatenate(list(errors.values()))
    if np.median(rows["rms_error"] - _UNRELATED * rows["reference_spread"]) > 0:
        return Symptom(Kind.UNRELATED, "the logits bear no relation to the reference's")
    return None


def partly_unrelated(errors: Errors, *, routed: bool) -> Symptom | None:
    """Many rows are unrelated while most are far better, which coarse weights would not explain."""
    rows = _later_rows(errors)
    wrong = rows > (_BEYOND_A_FLIP if routed else _UNRELATED)
    if not wrong.any():
        return None
    # The finer the other rows are, the fewer it takes.
    several = wrong.sum() >= max(_SEVERAL, _FEW_SHARE * len(rows)) and np.median(rows) < _FINE
    if not (several or (_are_many(wrong) and np.median(rows) <= _UNRELATED / _STEP)):
        return None
    return Symptom(Kind.UNRELATED, f"{wrong.sum()} rows of logits bear no relation to the reference's")


def unlike_coarse_weights(errors: Errors) -> Symptom | None:
    """Coarse weights add noise to every logit. They neither single out a few nor multiply them all."""
    if not has_level(errors):
        return None
    rows = np.concatenate(list(errors.values()))
    alone = rows["peak_error"] > np.fmax(_STEP * rows["reference_spread"], _ALONE * rows["rms_error"])
    if _are_many(alone):
        return Symptom(
            Kind.VOCABULARY, f"a few logits in {alone.sum()} rows are far outside their rows' spread"
        )
    scale = float(np.median(np.nan_to_num(rows["scale_error"])))
    if abs(scale) > max(_UNRELATED / _STEP, _UNRELATED * _level(rows)):
        way = "large" if scale > 0 else "small"
        return Symptom(Kind.SCALE, f"logits are {abs(scale):.0%} too {way}, as with a wrong temperature")
    return None


def gross_step(errors: Errors, z: float) -> Symptom | None:
    return step(errors, z) if _are_many(_later_rows(errors) > _GROSS) else None


def _later_rows(errors: Errors) -> Floats:
    """Relative errors, but for each prompt's first row: many models have almost no spread there."""
    return np.concatenate([[], *(_relative(rows[positions_of(rows) > 0]) for rows in errors.values())])


def _are_many(rows: Mask) -> bool:
    return bool(rows.sum() >= max(_MANY, _MANY_SHARE * len(rows)))


def step(errors: Errors, z: float) -> Symptom | None:
    """A jump in the error, judged against the run's own earlier positions."""
    rows = np.concatenate(list(errors.values()))
    position = np.concatenate([positions_of(each) for each in errors.values()])
    start = 8
    while position.max() >= start + 3:
        early = rows[(position >= 1) & (position < start)]
        pairs = pair(errors, _at_level(errors, _level(early))) if len(early) else None
        if pairs is not None and (later := pairs.position >= start).any():
            limit = _STEP * noise_of(pairs, z, 0.0).margin(pairs, later)
            if np.median(pairs.log_ratio[later]) > np.log(limit):
                return describe_size(pairs, _STEP, "the error of its first positions")
        start *= 2
    return None


def has_level(*runs: Errors) -> bool:
    return all(sum(map(len, each.values())) >= _FEWEST for each in runs)


def above_other_prompts(errors: Errors, others: Errors, z: float, *, same_text: bool) -> Symptom | None:
    """Far more error than the target had on other text."""
    if not has_level(errors, others):
        return None
    level = _level(np.concatenate(list(others.values())))
    pairs = pair(errors, _at_level(errors, level))
    if pairs is None:
        return None
    limit = _STEP
    if same_text or min(len(errors), len(others)) >= _SEVERAL:
        worst = np.fmax.reduce([_level(rows) for rows in others.values()]) / level if level else 1.0
        limit = min(limit, (_SAME_TEXT if same_text and len(errors) >= _SEVERAL else _OTHER_TEXT) * worst)
    ratio = float(np.exp(np.median(pairs.log_ratio)))
    if ratio <= limit * noise_of(pairs, z, 0.0).margin(pairs, WHOLE):
        return None
    return Symptom(
        Kind.SIZE, f"{times(ratio)} times the error that earlier runs had with other prompts", ratio
    )


def peaks_above_other_prompts(errors: Errors, others: Errors) -> Symptom | None:
    """Many rows have a logit that is far worse than any on other text, though the rest of the row is not."""
    if not has_level(errors, others):
        return None
    mine, theirs = (np.concatenate(list(each.values())) for each in (errors, others))
    limit = _OTHER_TEXT * np.fmax.reduce(theirs["peak_error"])
    level = np.fmax.reduce(theirs["rms_error"])
    wrong = (mine["peak_error"] > limit) & (mine["rms_error"] < _OTHER_TEXT * level)
    if not _are_many(wrong):
        return None
    ratio = float(np.median(mine["peak_error"][wrong]) / np.nanmedian(theirs["peak_error"]))
    text = f"a few logits in {wrong.sum()} rows have {times(ratio)} times the error of other prompts"
    return Symptom(Kind.VOCABULARY, text, ratio)


def is_at_level(errors: Errors, others: Errors) -> bool:
    """Whether text that a server wrote can pass on the strength of its error on other text."""
    if not has_level(errors, others) or wild_beside_other_prompts(errors, others):
        return False
    mine, theirs = (_relative(np.concatenate(list(each.values()))) for each in (errors, others))
    if mine.max(initial=0) > max(_GROSS, _OTHER_TEXT * theirs.max(initial=0)):
        return False
    over = np.count_nonzero(mine > _SAME_TEXT * np.quantile(theirs, _HIGH_ROW)) if len(theirs) else len(mine)
    return bool(over < max(_FEWEST / 2, _HIGH_SHARE * len(mine)))


def wild_beside_other_prompts(errors: Errors, others: Errors) -> Symptom | None:
    """Single rows that are far worse than any that the target had on other text."""
    if not has_level(others):
        return None
    rows = np.concatenate(list(others.values()))
    pairs = pair(errors, _at_level(errors, level := _level(rows)))
    if pairs is None or not level:
        return None
    worst = np.fmax.reduce(rows["rms_error"] / rows["reference_spread"])
    wild = pairs.error / pairs.spread > _STEP * max(_STEP * level, worst)
    # The peaks are the run's own, so only the error tells the worst row.
    return describe_wild(pairs, wild, "the error of other prompts") if wild.any() else None


def _relative(rows: Positions) -> Floats:
    with np.errstate(invalid="ignore", divide="ignore"):
        relative = rows["rms_error"] / rows["reference_spread"]
    known: Floats = relative[np.isfinite(relative)]
    return known


def _level(rows: Positions) -> float:
    return float(np.median(known)) if len(known := _relative(rows)) else np.nan


def _at_level(errors: Errors, level: float) -> dict[int, Usual]:
    return {
        prompt_id: replace(Usual.of([rows]), error=level * rows["reference_spread"])
        for prompt_id, rows in errors.items()
    }
