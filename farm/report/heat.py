"""A prompt's tokens, each graded by the error in the logits that follow it."""

from dataclasses import dataclass

import numpy as np

from farm.report import limits
from farm.report.regression import Where

LEVELS = 4


@dataclass(frozen=True)
class Token:
    position: int
    id: int
    text: str | None
    error: float
    #: 0 is within rounding, LEVELS is the worst, and None is a row with NaN or infinity.
    level: int | None


@dataclass(frozen=True)
class Heat:
    tokens: list[Token]
    #: The largest error of each level from 1 up. Empty if every token is within rounding.
    steps: list[float]
    #: How many tokens the whole prompt has.
    length: int


def heat(where: Where) -> Heat:
    """Levels are even steps up to the worst error. By ratio, a gross fault would be one flat colour."""
    errors = where.measured["rms_error"]
    rounding = np.nan_to_num(where.expected.error) * where.expected.size if where.expected else 0.0
    beyond = np.isfinite(errors) & (errors > rounding)
    steps = np.linspace(0, errors[beyond].max(), LEVELS + 1)[1:] if beyond.any() else np.empty(0)
    levels = np.where(beyond, np.searchsorted(steps, errors) + 1, 0)
    centre = where.worst if where.named is None else where.named
    start = max(0, min(centre - limits.TOKENS // 2, len(errors) - limits.TOKENS))
    tokens = [
        Token(at, *where.tokens[at], errors[at], int(levels[at]) if np.isfinite(errors[at]) else None)
        for at in range(start, min(len(errors), start + limits.TOKENS))
    ]
    return Heat(tokens, steps.tolist(), len(errors))
