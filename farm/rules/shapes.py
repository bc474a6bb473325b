"""Puts into words an error that has been found too large."""

import numpy as np

from farm.rules.pairing import Floats, Ints, Mask, Pairs
from farm.rules.symptoms import Symptom, times


def describe_size(pairs: Pairs, size: float, usual: str) -> Symptom:
    """Whether it starts at a position, grows, keeps to some prompts or is everywhere."""
    ratio = pairs.log_ratio
    bad = ratio > max(np.log(size), np.quantile(ratio, 0.98) / 2)
    prompts = np.unique(pairs.prompt)
    affected = np.isin(pairs.prompt, [p for p in prompts if _is_affected(bad[pairs.prompt == p])])
    if not affected.any():
        affected = np.ones(len(pairs), dtype=bool)
    onset = _onset(pairs.position[affected], ratio[affected])
    before, after = affected & (pairs.position < onset), affected & (pairs.position >= onset)
    if before.any():
        low, high = _level(ratio, before), _level(ratio, after)
        at_once = _level(ratio, after & (pairs.position < onset + 4)) / low
        just_before = _level(ratio, before & (pairs.position >= onset - 4)) / low
        if low < size and high / low > 2 and at_once / just_before > (high / low) ** 0.6:
            text = f"correct up to position {onset}, then {times(high)} times {usual}"
            return _at(pairs, "step", text, high, after & (pairs.position == onset))
        if high / low > 2 and onset > 4:
            last = _level(ratio, affected & (pairs.position >= np.quantile(pairs.position[affected], 0.9)))
            first = _level(ratio, affected & (pairs.position <= np.quantile(pairs.position[affected], 0.1)))
            text = f"error grows with position, from {times(first)} to {times(last)} times {usual}"
            return _at(pairs, "growth", text, last, after)
    level = _level(ratio, affected)
    # A prompt of a token or two is right under many faults, and says nothing of where one lies.
    spared = ~affected & (pairs.position >= 4)
    if spared.any() and _level(ratio, spared) < size:
        count = len(np.unique(pairs.prompt[affected]))
        text = f"{times(level)} times {usual} on {count} of {len(prompts)} prompts"
        return _at(pairs, "prompts", text, level, affected)
    return _at(pairs, "size", f"{times(level)} times {usual}", level, affected)


def describe_wild(pairs: Pairs, wild: Mask, usual: str) -> Symptom:
    ratio = np.fmax(pairs.error / pairs.usual_error, pairs.peak / pairs.usual_peak)
    worst = int(np.argmax(np.where(wild, ratio, 0)))
    text = f"{wild.sum()} of {len(pairs)} positions wild, with up to {times(ratio[worst])} times {usual}"
    return Symptom("wild", text, float(ratio[worst]), int(pairs.prompt[worst]), int(pairs.position[worst]))


def describe_vocabulary(pairs: Pairs, usual: str) -> Symptom:
    """For error that sits in a few logits of each row."""
    level = float(np.median(pairs.peak / pairs.usual_peak))
    token = int(np.bincount(pairs.peak_token).argmax())
    text = f"a few logits in each row have {times(level)} times {usual}, most often that of token {token}"
    return _at(pairs, "vocabulary", text, level, pairs.peak_token == token)


def _is_affected(bad: Mask) -> bool:
    return bool(bad.mean() > 0.2 or bad[-4:].all())


def _onset(position: Ints, ratio: Floats) -> int:
    """The position that best splits the log ratios into a low part and a high one; 0 if none does."""
    counts, sums = np.cumsum(np.bincount(position)), np.cumsum(np.bincount(position, ratio))
    early, late = counts[:-1], counts[-1] - counts[:-1]
    with np.errstate(invalid="ignore", divide="ignore"):
        gain = np.nan_to_num(((sums[-1] - sums[:-1]) / late - sums[:-1] / early) * np.sqrt(early * late))
    if not len(gain) or gain.max() <= 0:
        return 0
    return int(position[position > gain.argmax()].min())


def _level(ratio: Floats, part: Mask) -> float:
    return float(np.exp(np.median(ratio[part]))) if part.any() else 1.0


def _at(pairs: Pairs, kind: str, text: str, ratio: float, part: Mask) -> Symptom:
    worst = int(np.argmax(np.where(part, pairs.log_ratio, -np.inf)))
    return Symptom(kind, text, ratio, int(pairs.prompt[worst]), int(pairs.position[worst]))
