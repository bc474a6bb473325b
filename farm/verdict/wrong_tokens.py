"""Which tokens a fault falls on, since a mask or a bias can move to others without changing its size."""

from collections import Counter
from typing import NamedTuple, Self

import numpy as np

from farm.verdict.gaps import ACROSS_PROMPTS, SEVERAL, Fault

#: A row's error is in a few logits if its largest is this many times its RMS. Noise has up to 5.5 times.
_CONCENTRATED = 8.0
#: Such an error counts from this many times rounding's largest, or with no twin from this share of the
#: logits' spread. These and the limits below are set by judgement.
_ABOVE_ROUNDING, _OF_THE_SPREAD = 4.0, 0.25
#: A fault keeps to certain tokens if this many account for this share of those rows.
_MOST_TOKENS, _NEARLY_ALL = 8, 0.9


class WrongTokens(NamedTuple):
    #: Empty unless the fault keeps to a few tokens.
    tokens: tuple[int, ...]
    #: The share of the rows with NaN or infinity in which that decides the top token.
    lost_tops: float

    @classmethod
    def of(cls, fault: Fault) -> Self:
        counts = _worst_tokens(fault)
        usual = {token: count for token, count in counts.most_common(_MOST_TOKENS) if count >= SEVERAL}
        keeps = sum(usual.values()) >= _NEARLY_ALL * counts.total()
        lost, broken = _lost_tops(fault)
        return cls(tuple(sorted(usual)) if keeps else (), lost / max(broken, 1))

    def cover(self, fault: Fault) -> bool:
        counts = _worst_tokens(fault)
        others = sum(count for token, count in counts.items() if token not in self.tokens)
        if self.tokens and others >= max(SEVERAL, (1 - _NEARLY_ALL) * ACROSS_PROMPTS * counts.total()):
            return False
        lost, broken = _lost_tops(fault)
        return not lost or (self.lost_tops > 0 and lost < SEVERAL + broken * ACROSS_PROMPTS * self.lost_tops)


def _worst_tokens(fault: Fault) -> Counter[int]:
    """Of each row in which a few logits are plainly wrong."""
    counts: Counter[int] = Counter()
    for prompt_id, rows in fault.errors.items():
        honest, peak = fault.honest.get(prompt_id), rows["peak_error"]
        least = _ABOVE_ROUNDING * honest.peak.max() if honest else _OF_THE_SPREAD * rows["reference_spread"]
        few = peak > np.fmax(least, _CONCENTRATED * rows["rms_error"])
        counts.update(rows["peak_token"][few | (rows["nonfinite"] > 0)].tolist())
    return counts


def _lost_tops(fault: Fault) -> tuple[int, int]:
    rows = np.concatenate([each[each["nonfinite"] > 0] for each in fault.errors.values()])
    # NaN or plus infinity becomes the top token, and a mask can take the reference's.
    decides = (rows["peak_token"] == rows["top_token"]) | (rows["peak_token"] == rows["reference_top_token"])
    return int(np.count_nonzero(decides)), len(rows)
