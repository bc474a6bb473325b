"""A run that is made of several calls has the worst of their decisions."""

from collections.abc import Mapping
from dataclasses import replace

from farm.text import names
from farm.verdict.decide import Decision
from farm.verdict.words import PASSES, VERDICTS, Change, Verdict, shown


def worst_call(calls: Mapping[str, Decision]) -> str:
    """Of several that are as bad, one that a candidate broke, and then the one with the most error."""

    def rank(name: str) -> tuple[int, bool, float]:
        each = calls[name]
        urgency = VERDICTS.index(shown(each.verdict, each.allowed_by is not None))
        return urgency, each.change != Change.BROKEN, -(each.error_ratio or 0)

    return min(calls, key=rank)


def decide_whole(calls: Mapping[str, Decision]) -> Decision:
    """`calls` are by name, and at least one of them was scored."""
    worst = calls[worst_call(calls)]
    made = [each for each in calls.values() if each.verdict != Verdict.SKIPPED]
    alike = [name for name, each in calls.items() if each.reason == worst.reason]
    if worst.symptoms or worst.verdict not in PASSES:
        reason = worst.reason if len(alike) == len(made) > 1 else f"with {names(alike)}: {worst.reason}"
    else:
        reason = f"each of {len(made)} calls passed; the worst: {worst.reason}" if made[1:] else worst.reason
    changes = {each.change for each in calls.values()}
    teaches = all(each.teaches for each in made)
    return replace(
        worst,
        # A call that was dropped, and accepted, does not make the whole run a skipped one.
        verdict=Verdict.NOISE if worst.verdict == Verdict.SKIPPED else worst.verdict,
        reason=reason,
        teaches=teaches and not worst.symptoms,
        verified=all(each.verified for each in made),
        unverified=any(each.unverified for each in made),
        sets_level=teaches and all(each.sets_level for each in made),
        # Wrong bits are remembered by the call that gave them.
        condemned=frozenset(),
        change=next(
            (c for c in (Change.BROKEN, Change.BOTH, Change.FIXED, Change.SAME) if c in changes), None
        ),
    )
