"""The verdicts, and the exit status that a set of them earns."""

from collections.abc import Iterable
from enum import StrEnum

from farm.errors import Exit


class Verdict(StrEnum):
    """The most urgent first."""

    REGRESSION = "regression"
    ERROR = "error"
    NEW = "new"
    IMPROVED = "improved"
    NOISE = "noise"
    IDENTICAL = "identical"
    SKIPPED = "skipped"


class Change(StrEnum):
    """What a run changed, beside its `against` run."""

    BROKEN = "broken"
    FIXED = "fixed"
    #: The same fault on both sides.
    BOTH = "both"
    #: No fault on either.
    SAME = "same"


#: What tables print in place of the verdict of a run that a finding allows.
ACCEPTED = "accepted"
PASSES = (Verdict.IDENTICAL, Verdict.NOISE, Verdict.IMPROVED)
#: Nothing was found wrong, unless the run is an accepted one.
SOUND = (*PASSES, Verdict.NEW)
#: All that tables print, the most urgent first.
VERDICTS = (*list(Verdict)[:3], ACCEPTED, *list(Verdict)[3:])


def shown(verdict: str | None, accepted: bool) -> str | None:
    return ACCEPTED if accepted else verdict


def exit_status(verdicts: Iterable[str | None]) -> Exit:
    """For one sweep's verdicts, as they are shown. None stands for a run that was never judged."""
    found = set(verdicts)
    if Verdict.REGRESSION in found:
        return Exit.REGRESSION
    if found & {Verdict.ERROR, Verdict.NEW, None} or found <= {Verdict.SKIPPED}:
        return Exit.NO_ANSWER
    return Exit.OK


def gated(verdict: str | None, change: str | None) -> str | None:
    """What the verdict of a run with `against` counts as, when only what it broke is to fail."""
    if change == Change.BOTH and verdict == Verdict.REGRESSION:
        return ACCEPTED
    # With no answer from the other target, there is no telling whose fault it is.
    return Verdict.ERROR if change is None and verdict == Verdict.REGRESSION else verdict


def worst(statuses: Iterable[Exit]) -> Exit:
    """For several sweeps: a regression outweighs a missing answer."""
    found = set(statuses)
    return next((status for status in (Exit.REGRESSION, Exit.NO_ANSWER) if status in found), Exit.OK)
