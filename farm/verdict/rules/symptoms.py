"""What is wrong with a run, in plain words: the kinds of symptom, and how an error is described."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from farm.verdict.rules.pairing import Floats, Ints, Mask, Pairs

#: How many positions on either side of an onset are looked at to tell whether it is abrupt.
_NEAR = 4
#: An error "grows" if it rises this much from a run's first tenth of positions to its last.
#: Faults that do not grow vary by up to 2.
_GROWTH = 3.0


class Kind(StrEnum):
    NONFINITE = "nonfinite"
    CONSTANT = "constant"
    PRECISION = "precision"
    SCALE = "scale"
    #: A few logits of each row are wrong.
    VOCABULARY = "vocabulary"
    #: The error is too large: everywhere, from a position on, more and more, on some prompts,
    #: at a few positions, or so much that nothing of the reference is left.
    SIZE = "size"
    STEP = "step"
    GROWTH = "growth"
    PROMPTS = "prompts"
    WILD = "wild"
    UNRELATED = "unrelated"
    #: The error is no larger than rounding's, but part of it is the signature of a known fault.
    SIGNATURE = "signature"
    SAMPLER = "sampler"
    #: The sampler follows its logits, but takes what is not passed from another source than it did.
    DEFAULTS = "defaults"
    TOKENIZER = "tokenizer"
    REPLIES = "replies"
    #: The engine no longer does what it used to.
    DROPPED = "dropped"
    #: The run is further from the reference than its target's `budget` allows, though nothing may be wrong.
    BUDGET = "budget"

    @property
    def general(self) -> "Kind":
        """One fault can be described in any of these ways, depending on the prompts that it meets."""
        shapes = (Kind.STEP, Kind.GROWTH, Kind.PROMPTS, Kind.WILD, Kind.UNRELATED)
        return Kind.SIZE if self in shapes else self


#: What can be wrong with a run apart from its logits.
REMARKS = (Kind.PRECISION, Kind.BUDGET, Kind.DROPPED)


@dataclass(frozen=True)
class Symptom:
    kind: Kind
    #: In plain words, as the start of a reason.
    text: str
    #: How many times the usual error, where that has a meaning.
    ratio: float | None = None
    #: Where to look first.
    prompt_id: int | None = None
    position: int | None = None
    #: The known fault that accounts for the error, as in "as if `sliding_window` were ignored".
    cause: str | None = None
    #: The signature that stands out most in the error, and the size that fits it. For what was dropped: which
    #: sampler, or the share of the prompts if it is not all of them.
    signature: str | None = None
    size: float | None = None

    @property
    def extent(self) -> float:
        """The share of the prompts that it may be true of."""
        return self.size if self.kind == Kind.DROPPED and self.size else 1.0

    @property
    def starts_late(self) -> bool:
        """Most faults spare the first few positions. One that spares more is of a window or a cache."""
        return self.kind == Kind.STEP and (self.position or 0) > _NEAR


def times(ratio: float) -> str:
    """A ratio to two figures: 1.4, 58, 1,200, 3.1e6."""
    if ratio >= 1e5:
        mantissa, exponent = f"{ratio:.1e}".split("e")
        return f"{mantissa}e{int(exponent)}"
    rounded = float(f"{ratio:.2g}")
    return f"{rounded:,.0f}" if rounded >= 10 else f"{ratio:.2f}" if ratio < 1.5 else f"{rounded:.1f}"


def describe_size(pairs: Pairs, size: float, usual: str) -> Symptom:
    """Whether it starts at a position, grows, keeps to some prompts or is everywhere."""
    ratio = pairs.log_ratio
    bad = ratio > max(np.log(size), np.quantile(ratio, 0.98) / 2)
    affected = np.zeros(len(pairs), dtype=bool)
    for span in pairs.spans:
        affected[span] = _is_affected(bad[span])
    if not affected.any():
        affected = np.ones(len(pairs), dtype=bool)
    onset = _step(pairs, affected, size)
    after = affected & (pairs.position >= onset)
    # Most faults of attention spare the first position, which says less than how they go on.
    if onset <= _NEAR:
        early, late = np.quantile(pairs.position[after], (0.1, 0.9))
        ending = after & (pairs.position >= late)
        first, last = _level(ratio, after & (pairs.position <= early)), _level(ratio, ending)
        if last / first > _GROWTH and late - early > 2 * _NEAR:
            text = f"error grows with position, from {times(first)} to {times(last)} times {usual}"
            return _at(pairs, Kind.GROWTH, text, last, ending)
    if onset:
        high = _level(ratio, after)
        text = f"correct up to position {onset}, then {times(high)} times {usual}"
        return _at(pairs, Kind.STEP, text, high, after & (pairs.position == onset))
    level = _level(ratio, affected)
    # A prompt of a token or two is right under many faults, and says nothing of where one lies.
    spared = ~affected & (pairs.position >= _NEAR)
    if spared.any() and _level(ratio, spared) < size:
        count = len(np.unique(pairs.prompt[affected]))
        text = f"{times(level)} times {usual} on {count} of {len(pairs.spans)} prompts"
        return _at(pairs, Kind.PROMPTS, text, level, affected)
    return _at(pairs, Kind.SIZE, f"{times(level)} times {usual}", level, affected)


def describe_wild(pairs: Pairs, wild: Mask, usual: str) -> Symptom:
    ratio = np.fmax(pairs.error / pairs.usual_error, pairs.peak / pairs.usual_peak)
    worst = int(np.argmax(np.where(wild, ratio, 0)))
    text = f"{wild.sum()} of {len(pairs)} positions wild, with up to {times(ratio[worst])} times {usual}"
    return Symptom(Kind.WILD, text, float(ratio[worst]), int(pairs.prompt[worst]), int(pairs.position[worst]))


def describe_vocabulary(pairs: Pairs, usual: str) -> Symptom:
    """For error that sits in a few logits of each row."""
    level = float(np.median(pairs.peak / pairs.usual_peak))
    token = int(np.bincount(pairs.peak_token).argmax())
    text = f"a few logits in each row have {times(level)} times {usual}, most often that of token {token}"
    return _at(pairs, Kind.VOCABULARY, text, level, pairs.peak_token == token)


def _is_affected(bad: Mask) -> bool:
    return bool(bad.mean() > 0.2 or bad[-_NEAR:].all())


def _step(pairs: Pairs, affected: Mask, size: float) -> int:
    """The first wrong position, if those before it are right and the change is abrupt; else 0."""
    position, ratio = pairs.position[affected], pairs.log_ratio[affected]
    onset = _onset(position, ratio)

    def level(start: float, end: float) -> float:
        return _level(ratio, (start <= position) & (position < end))

    low, high = level(0, onset), level(onset, np.inf)
    jump = level(onset, onset + _NEAR) / level(onset - _NEAR, onset)
    if not onset or low >= size or high / low <= 2 or jump <= (high / low) ** 0.6:
        return 0
    # A window's first victims lose only a token or two, so the best split can come a little late.
    earliest = max(1, onset - _NEAR)
    while onset > earliest and level(onset - 1, onset) > 2 * max(low, 1.0):
        onset -= 1
    return onset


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


def _at(pairs: Pairs, kind: Kind, text: str, ratio: float, part: Mask) -> Symptom:
    worst = int(np.argmax(np.where(part, pairs.log_ratio, -np.inf)))
    return Symptom(kind, text, ratio, int(pairs.prompt[worst]), int(pairs.position[worst]))


def has_further_symptoms(symptoms: Sequence[Symptom], known: Sequence[Symptom]) -> bool:
    """Whether more things are wrong. Each dropped sampler counts by itself."""
    if _is_broken_and_wrong(symptoms) and not _is_broken_and_wrong(known):
        return True
    allowed = {(each.kind, each.signature): each.extent for each in known}
    return any(s.extent > allowed.get((s.kind, s.signature), 0) for s in symptoms if s.kind in REMARKS)


def _is_broken_and_wrong(symptoms: Sequence[Symptom]) -> bool:
    """Whether some rows are NaN or constant, and the others have too much error."""
    kinds = {each.kind for each in symptoms} - set(REMARKS)
    return len(kinds) > 1 and not kinds.isdisjoint((Kind.NONFINITE, Kind.CONSTANT))
