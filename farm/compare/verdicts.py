"""From the measured difference to a verdict."""

from dataclasses import replace

import numpy as np

from farm.compare.differences import Measured
from farm.compare.noise import FLOAT32, LADDER, Limit
from farm.results import CompareResult
from farm.verdict.decide import Case, Decision, decide
from farm.verdict.rules.pairing import Usual, pair, positions_of
from farm.verdict.rules.routing import Routing
from farm.verdict.rules.symptoms import times
from farm.verdict.rules.tolerances import PEAK, Tolerance
from farm.verdict.rules.yardstick import Basis, Yardstick
from farm.verdict.words import Verdict

MAY_BE_FLIPS = (
    "a few positions are far off, as when rounding sends a token to another expert. "
    "Only the model's reference can tell that from a fault, so run a job"
)
#: Standard errors that make a regression. A sweep needs more, but a limit already lies beyond honest runs.
_Z = 3.0
#: The honest scale error, as a share of the limit. Top tokens alone show a scale less clearly.
_SCALE_SHARE, _TOP_SCALE_SHARE = 0.1, 0.3
#: Numbers that must agree before agreement means anything. At float32 two cannot do so by chance.
_ENOUGH, _ENOUGH_AT_FLOAT32 = 4, 2
#: Rounding in the files that is this many times the limit would hide most faults of that precision.
_TOO_COARSE = 20


def settled(measured: Measured) -> CompareResult | None:
    """The verdict, if it needs no yardstick."""
    decision = decide(Case(measured.errors, from_reference=False))
    if decision.symptoms:
        return CompareResult(
            decision.verdict, located(decision, measured), None, None, None, measured.metrics
        )
    if measured.identical:
        return CompareResult(
            "identical", "the same numbers on both sides", None, None, None, measured.metrics
        )
    return None


def located(decision: Decision, measured: Measured) -> str:
    """The reason, with where to look."""
    symptom = next(iter(decision.symptoms), None)
    if symptom is None or symptom.prompt_id is None:
        return decision.reason
    return f"{symptom.text} (see prompt {measured.labels[symptom.prompt_id]}, position {symptom.position})"


def by_limit(measured: Measured, limit: Limit, *, routed: bool) -> CompareResult:
    result = _held_to(measured, limit, routed=routed)
    if result.verdict != "regression":
        return result
    notes = []
    if (
        not routed
        and limit.error > FLOAT32.error
        and _held_to(measured, limit, routed=True).reason == MAY_BE_FLIPS
    ):
        notes.append(
            "If the model routes tokens to experts, rounding may have done this: say so with --routed."
        )
    elif coarser := _explaining(measured, limit.error, routed=routed):
        notes.append(
            f"It would be noise for {coarser.name}. Check that both sides ran at the stated precision."
        )
    return replace(result, notes=tuple(notes))


def without_precision(measured: Measured, *, routed: bool) -> CompareResult:
    """Only what is noise at every precision, or at none, has a verdict."""
    limit = _explaining(measured, 0.0, routed=routed)
    result = _held_to(measured, limit or LADDER[-1], routed=routed)
    if limit is None or limit is FLOAT32:
        return result
    reason = f"this would be noise for {limit.name}, but no precision is stated. Give --precision"
    return CompareResult("inconclusive", reason, None, None, None, measured.metrics)


def _explaining(measured: Measured, above: float, *, routed: bool) -> Limit | None:
    coarser = (limit for limit in LADDER if limit.error > above)
    return next(
        (each for each in coarser if _held_to(measured, each, routed=routed).verdict == "noise"), None
    )


def _held_to(measured: Measured, limit: Limit, *, routed: bool) -> CompareResult:
    error = limit.top_error if measured.top_only else limit.error
    share = _TOP_SCALE_SHARE if measured.top_only else _SCALE_SHARE
    usual = {
        place: Usual(positions_of(rows), *(np.full(len(rows), each) for each in (error, PEAK * error, 0.0)))
        for place, rows in measured.errors.items()
    }
    name = f"the limit for {limit.name}"
    tolerance = Tolerance(1.0, share if limit.same_weights else None, grows=limit.grows)
    yardstick = Yardstick(Basis.PRECISION, name, usual, tolerance)
    # A file may say nothing of some positions, as llama-perplexity's does of each chunk's first half.
    known = {place: rows[np.isfinite(rows["rms_error"])] for place, rows in measured.errors.items()}
    errors = {place: rows for place, rows in known.items() if len(rows)}
    found = decide(
        Case(errors, [yardstick], z=_Z, routing=Routing() if routed else None, from_reference=False)
    )
    assert found.detectable_ratio is not None, "rows that are not broken have a finite error"
    ratio = measured.metrics.median_error / error
    detectable = found.detectable_ratio + measured.slack / error

    def verdict(word: str, reason: str) -> CompareResult:
        return CompareResult(word, reason, name, ratio, detectable, measured.metrics)

    if found.symptoms:
        return verdict(found.verdict, located(found, measured))
    if found.verdict == Verdict.ERROR:
        return verdict("inconclusive", MAY_BE_FLIPS)
    if measured.freedom < (_ENOUGH_AT_FLOAT32 if limit is FLOAT32 else _ENOUGH):
        return verdict("inconclusive", "too few tokens are on both sides to tell. Save the top 5 or more")
    if measured.slack > _TOO_COARSE * error:
        return verdict(
            "inconclusive",
            f"the numbers are rounded by {times(measured.slack / error)} times {name}. Save more digits",
        )
    # With no margin for chance, would the whole be over the limit?
    if _over(measured, yardstick):
        return verdict(
            "inconclusive",
            f"{times(ratio)} times {name}, which is too close to call. Compare more positions, or run a job",
        )
    return verdict("noise", f"{ratio:.2f} times {name}")


def _over(measured: Measured, yardstick: Yardstick) -> bool:
    pairs = pair(measured.errors, yardstick.usual, grows=yardstick.tolerance.grows)
    return pairs is not None and bool(np.median(pairs.error / pairs.usual_error / pairs.allowance) > 1)
