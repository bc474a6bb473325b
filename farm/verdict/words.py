"""The verdicts, and the exit status that a set of them earns."""

from collections.abc import Iterable

from farm.errors import Exit

PASSES = ("identical", "noise", "improved")
#: The verdicts that train a baseline.
SOUND = (*PASSES, "new")
#: The most urgent first.
VERDICTS = ("regression", "error", "new", "improved", "noise", "identical", "skipped")


def exit_status(verdicts: Iterable[str | None], *, strict: bool = False) -> Exit:
    """For one sweep. None stands for a run that was never judged."""
    found = set(verdicts)
    if "regression" in found:
        return Exit.REGRESSION
    if found & {"error", None} or found <= {"skipped"} or (strict and "new" in found):
        return Exit.NO_ANSWER
    return Exit.OK


def worst(statuses: Iterable[Exit]) -> Exit:
    """For several sweeps: a regression outweighs a missing answer."""
    found = set(statuses)
    return next((status for status in (Exit.REGRESSION, Exit.NO_ANSWER) if status in found), Exit.OK)
