"""The tables of an imported result: honest runs, how near they came to each limit, and planted faults."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from farm.errors import Exit
from farm.store.stored_runs import Run, RunState
from farm.store.sweep_history import History
from farm.sweep import yardsticks
from farm.sweep.projecting import is_screened
from farm.verdict.rules.pairing import pair
from farm.verdict.rules.routing import flipped_rows
from farm.verdict.rules.scale import scale_of
from farm.verdict.rules.signatures import Fit, critical_t, fits
from farm.verdict.rules.yardstick import Basis, Yardstick, compare
from farm.verdict.words import PASSES, Verdict
from scorecard.faults import change_in

_HELD_TO = {Basis.TWIN: "rounding on a CPU", Basis.AGAINST: "an earlier run"}
_OUTCOMES = {
    Exit.OK: "The check passed.",
    Exit.REGRESSION: "The check failed.",
    Exit.NO_ANSWER: "The check is incomplete.",
}


@dataclass(frozen=True)
class Report:
    text: str
    status: Exit


@dataclass(frozen=True)
class _Reading:
    """One run against one yardstick. The limits include the run's own margin for chance."""

    size: float
    ratio: float
    ratio_limit: float
    #: The scale error and its limit, where that is tested.
    scale: tuple[float, float] | None


def report(connection: Connection, sweep_id: int) -> Report:
    history = History(connection, sweep_id)
    scored = [run for run in history.runs if run.state == RunState.SCORED]
    planted = [run for run in scored if change_in(run.model)]
    honest = [run for run in scored if not change_in(run.model)]
    alarms = [run for run in honest if run.verdict not in PASSES]
    missed = [run for run in planted if run.verdict != Verdict.REGRESSION]
    # The runs of a target that the bundle was run without have no node.
    tried = [run for run in history.runs if run.node]
    unscored = Counter(run.reason for run in tried if run.state != RunState.SCORED)
    hardware = sorted({f"{run.hardware}, transformers {run.engine_version}" for run in scored})
    absent = [t.name for t in history.plan.targets if t.name not in {run.target for run in tried}]
    problems = [
        f"- {kind}: {run.model}, {run.target}, {run.path}: {run.reason}"
        for kind, runs in (("False alarm", alarms), ("Missed", missed))
        for run in runs
    ]
    problems += [f"- Not scored, {count} of the runs: {reason}" for reason, count in unscored.items()]
    status = Exit.REGRESSION if alarms or missed else Exit.NO_ANSWER if unscored or absent else Exit.OK
    parts = [
        _OUTCOMES[status],
        f"On {'; '.join(hardware) or 'nothing'}: {len(alarms)} false alarms in {len(honest)} honest runs, "
        f"{len(missed)} of {len(planted)} planted faults missed, and {unscored.total()} runs not scored.",
        f"Left out: {', '.join(absent)}." if absent else "",
        _honest_table(honest),
        _limits_table(history, honest),
        _signatures_table(history, honest),
        _faults_table(history, planted),
        "\n".join(problems),
    ]
    return Report("\n\n".join(filter(None, parts)), status)


def _honest_table(runs: Sequence[Run]) -> str:
    paths = list(dict.fromkeys(run.path for run in runs))
    total = Counter((run.target, run.path) for run in runs)
    passed = Counter((run.target, run.path) for run in runs if run.verdict in PASSES)
    same = Counter(run.target for run in runs if run.verdict == Verdict.IDENTICAL)
    rows = (
        [
            name,
            *(f"{passed[name, p]} of {total[name, p]}" if total[name, p] else "" for p in paths),
            str(same[name]),
        ]
        for name in dict.fromkeys(run.target for run in runs)
    )
    return table(["Honest runs that passed", *paths, "Same bits as the earlier run"], rows)


def _limits_table(history: History, runs: Sequence[Run]) -> str:
    readings: dict[tuple[str, str], list[_Reading]] = defaultdict(list)
    for run in runs:
        for yardstick in _yardsticks(history, run):
            if reading := _read(history, run, yardstick):
                name = f"{run.dtype}, {history.arithmetic(run)}"
                readings[str(name), _HELD_TO.get(yardstick.basis, "a like run")].append(reading)
    rows = []
    for (name, held_to), found in sorted(readings.items()):
        largest = max(found, key=lambda reading: reading.ratio)
        scales = [reading.scale for reading in found if reading.scale]
        nearest = max(scales, key=lambda scale: scale[0] / scale[1], default=None)
        ratios = [f"{largest.ratio:.2f}", f"{largest.size:g}", f"{largest.ratio_limit:.2f}"]
        rows.append(
            [name, held_to, *ratios, *([f"{value:.1e}" for value in nearest] if nearest else ["", ""])]
        )
    header = ["Honest runs in", "Held to", "Largest ratio", "Limit", "With its margin"]
    return table([*header, "Scale error nearest its limit", "That limit"], rows)


def _signatures_table(history: History, runs: Sequence[Run]) -> str:
    clearest: dict[str, list[Fit]] = defaultdict(list)
    for run in runs:
        if is_screened(history, run) and (projection := history.projection(run)):
            clearest[str(run.precision)] += fits(projection)[:1]
    largest = {name: max(found, key=lambda fit: fit.z) for name, found in sorted(clearest.items()) if found}
    limit = f"{critical_t(history.rate):.1f}"
    rows = ([name, fit.signature, f"{fit.z:.1f}", limit] for name, fit in largest.items())
    return table(["Honest runs in", "Clearest signature", "Its z", "Limit"], rows)


def _faults_table(history: History, runs: Sequence[Run]) -> str:
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for run in runs:
        kind, size = change_in(run.model) or ("", 0)
        outcome = "caught" if run.verdict == Verdict.REGRESSION else f"**{run.verdict}**"
        twin = next(each for each in _yardsticks(history, run) if each.basis == Basis.TWIN)
        outcome += f", ratio {reading.ratio:,.1f}" if (reading := _read(history, run, twin)) else ""
        cells[kind][run.target] = f"{size:g}: {outcome}"
    targets = list(dict.fromkeys(run.target for run in runs))
    return table(
        ["Fault", *targets], ([kind, *(row.get(name, "") for name in targets)] for kind, row in cells.items())
    )


def _yardsticks(history: History, run: Run) -> list[Yardstick]:
    against = (yardsticks.against(history, run, other) for other in history.against(run))
    return [*yardsticks.yardsticks(history, run, [], []), *against]


def _read(history: History, run: Run, yardstick: Yardstick) -> _Reading | None:
    errors, tolerance = history.errors(run.id), yardstick.tolerance
    comparison = compare(errors, yardstick, history.z, history.routing(run))
    pairs = pair(errors, yardstick.usual, grows=tolerance.grows)
    if comparison is None or pairs is None:
        return None
    if (routing := history.routing(run)) and not (flipped := flipped_rows(pairs, routing, history.z)).all():
        pairs = pairs.without(flipped)
    scale = None if tolerance.scale is None else scale_of(pairs, tolerance.scale, history.z)
    found = (abs(scale.error), scale.limit) if scale else None
    return _Reading(tolerance.size, comparison.ratio, comparison.detectable_ratio, found)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines]) if lines else ""
