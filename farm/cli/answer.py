"""The answer of `farm check` in plain words, for someone who knows none of the farm's."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from farm.cli.output import say, verdict_cell
from farm.results import RunResult, SweepResult
from farm.text import names
from farm.verdict.words import ACCEPTED, PASSES, VERDICTS, Verdict

#: Stands for a pass that rests only on a run which nothing could check.
_UNVERIFIED = "unverified"
_URGENCY = (*VERDICTS[:3], _UNVERIFIED, *VERDICTS[3:])
#: By a target's most urgent verdict. `{paths}` are those that have it.
_MEANINGS = {
    Verdict.REGRESSION: "is wrong on {paths}. It is further from the reference than its settings explain.",
    Verdict.ERROR: "was not checked on {paths}. The cause is below.",
    Verdict.NEW: "ran, but nothing shows how much error is normal for it. The reason is below.",
    _UNVERIFIED: "is no worse than it was, but nothing has shown how much error is normal for it.",
    ACCEPTED: "has a fault on {paths}, which has been accepted.",
    Verdict.SKIPPED: "cannot run this model. The reason is below.",
}
_RIGHT = "is right. It differs from a high-precision reference by no more than {rounding} explains."
_RIGHT_QUANTISED = (
    "computes its quantised weights correctly. Quantising itself costs a mean KL of {cost:.2g}."
)
#: By the most urgent verdict of all.
_HEADLINES = {
    Verdict.REGRESSION: "No: {models} is wrong on {engines}.",
    Verdict.ERROR: "No answer: {models} could not be checked on {engines}.",
    Verdict.NEW: "No answer: {models} could not be judged on {engines}.",
    _UNVERIFIED: "Unchanged: {models} is as it was on {engines}, which nothing could check.",
    ACCEPTED: "Yes, apart from an accepted fault of {models} on {engines}.",
    Verdict.SKIPPED: "No answer: {models} cannot run on {engines}.",
}
_YES = "Yes: {models} is right on {engines}."


def print_answer(
    sweep: SweepResult, precisions: Mapping[int, str | None], *, unquantised: bool = False
) -> None:
    """`precisions` are by run. `unquantised` says that the model is a plain miniature of a quantised one."""
    verdict, runs = _most_urgent(sweep.runs)
    headline = _HEADLINES.get(verdict, _YES).format(
        models=names(run.model for run in runs), engines=names(run.engine for run in runs)
    )
    say(headline, f"bold {verdict_cell(verdict).style}")
    by_target: dict[str, list[RunResult]] = defaultdict(list)
    for run in sweep.runs:
        by_target[run.target].append(run)
    for own in by_target.values():
        version = next((run.engine_version for run in own if run.engine_version), None)
        meaning = _meaning(own, precisions.get(own[0].run_id))
        say(f"  {' '.join(filter(None, (own[0].engine, version)))} {meaning}")
    if unquantised:
        say("  The miniature leaves out the checkpoint's quantisation, so that was not checked.")
    say()


def _meaning(runs: Sequence[RunResult], precision: str | None) -> str:
    verdict, having = _most_urgent(runs)
    if verdict not in PASSES:
        paths = {run.path: None for run in having}
        return _MEANINGS[verdict].format(paths=f"the {names(paths)} path{'s' * (len(paths) > 1)}")
    costs = [run.mean_kl for run in having if run.mean_kl is not None and run.dequantised_mean_kl is not None]
    return (
        _RIGHT_QUANTISED.format(cost=max(costs))
        if costs
        else _RIGHT.format(rounding=f"{precision or ''} rounding".strip())
    )


def _most_urgent(runs: Sequence[RunResult]) -> tuple[str, list[RunResult]]:
    """The verdict, and the runs that have it. All kinds of pass count as one."""

    def verdict_of(run: RunResult) -> str:
        if run.unverified and run.shown in PASSES:
            return _UNVERIFIED
        return Verdict.NOISE if run.shown in PASSES else run.shown or Verdict.ERROR

    verdict = min(map(verdict_of, runs), key=_URGENCY.index)
    return verdict, [run for run in runs if verdict_of(run) == verdict]
