"""Do two runs that are wrong show the same pattern of error?"""

from collections.abc import Mapping

import numpy as np

from farm.verdict.rules.compare import Yardstick, compare
from farm.verdict.rules.pairing import Errors, Usual, pair
from farm.verdict.rules.tolerances import Tolerance

_ALIKE = Tolerance(1.5, 0.3)
_Z = 4.0
#: Two runs with one fault differ by their rounding alone: the square root of 2 times the usual error
#: at most, with room for the positions where rounding is unlucky.
_ROUNDING = 6.0


def usual_of(errors: Errors) -> dict[int, Usual]:
    return {prompt_id: Usual.of([rows]) for prompt_id, rows in errors.items()}


def resembles(errors: Errors, other: Errors, *, routed: bool = False) -> bool:
    """On the prompts that they share, neither has more error than the other, or other broken rows."""
    shared = errors.keys() & other.keys()
    for prompt_id in shared:
        count = min(len(errors[prompt_id]), len(other[prompt_id]))
        mine, theirs = errors[prompt_id][:count], other[prompt_id][:count]
        if np.any((mine["nonfinite"] > 0) != (theirs["nonfinite"] > 0)) or np.any(
            mine["constant"] != theirs["constant"]
        ):
            return False
    comparisons = (
        compare(first, Yardstick("pattern", "", usual_of(second), _ALIKE), _Z, routed=routed)
        for first, second in ((errors, other), (other, errors))
    )
    return bool(shared) and not any(comparison and comparison.symptom for comparison in comparisons)


def differs_by_rounding(errors: Errors, other: Errors, honest: Mapping[int, Usual]) -> bool:
    """The stricter test, which sees a second, smaller fault on top of the first."""
    mine, theirs = pair(errors, honest, grows=True), pair(other, honest, grows=True)
    if mine is None or theirs is None or len(mine) != len(theirs):
        return True
    gap = np.abs(mine.error - theirs.error) / (mine.usual_error * mine.allowance)
    return bool(np.quantile(gap, 0.8) <= _ROUNDING)


def agree(errors: Errors, other: Errors) -> bool:
    """Whether two runs are so much closer to each other than to the reference that both err alike."""
    pairs = pair(errors, usual_of(other))
    return pairs is not None and bool(np.quantile(np.abs(pairs.log_ratio), 0.6) < 0.02)
