"""A sweep's result: what each candidate changed, a grid of verdicts, and the reasons for failures."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from farm.cli.changes import Contest, contests, told_apart
from farm.cli.output import print_table, say, verdict_cell
from farm.errors import Exit
from farm.results import RunResult, SweepResult
from farm.text import counted, names
from farm.verdict.words import ACCEPTED, VERDICTS, Change

_LOG_LINES = 8
#: A longer grid would push its failures off a terminal of 24 lines, so only they are shown.
_MOST_ROWS = 12
_FAILURES = ("regression", "error", "new")
_HOW_TO_CHECK = (
    "To have such a run checked, give a server its `dtype` and `arithmetic`, name the quantised weights in "
    "the job, or put a target that you trust under `against`."
)
GATE = {
    Exit.OK: "The gate passes: nothing was broken that you have not accepted.",
    Exit.REGRESSION: "The gate fails: something was broken.",
    Exit.NO_ANSWER: "The gate has no answer: a run ended in an error, did not run, or could not be checked.",
}


def print_sweep(sweep: SweepResult, *, every_run: bool = False) -> None:
    """Unless `every_run` is set, a large sweep shows its failures and counts the rest."""
    say(f"Sweep {sweep.sweep_id}: {sweep.job}{' (trial)' if sweep.trial else ''}", "bold")
    found = list(contests(sweep))
    for contest in found:
        _print_contest(contest)
    if found:
        say()
    whole = every_run or len(set(map(_row, sweep.runs))) <= _MOST_ROWS
    shown = sweep.runs if whole else _around_failures(sweep.runs)
    if shown:
        _print_grid(shown)
    # A sweep that skipped every run exits 3, so it has to say why.
    explained = sweep.runs if all(run.shown == "skipped" for run in sweep.runs) else shown
    told = explained_by(sweep, found)
    untold = [run for run in told_apart(explained) if run.run_id not in told]
    for verdict in (*_FAILURES, ACCEPTED, "skipped"):
        _print_reasons(verdict, [run for run in untold if run.shown == verdict])
    for note in sweep.notes:
        say(f"\nNote: {note}")
    say()
    for place, line in enumerate(totals(sweep)):
        say(line, "" if place else "bold")
    if hidden := len(sweep.runs) - len(shown):
        say(f"Not shown: {counted(hidden, 'run')} that did not fail. See all: farm status {sweep.sweep_id}")


def totals(sweep: SweepResult) -> Iterator[str]:
    """The verdicts, how much was checked, and what the rest means."""
    counts = Counter(run.shown or "unjudged" for run in sweep.runs)
    yield f"{counted(len(sweep.runs), 'run')}: {tally(counts)}."
    calls = [call for run in sweep.runs for call in run.calls]
    skipped = sum(call.verdict == "skipped" for call in calls)
    of_calls = f" Of the calls within them, {skipped} of {len(calls)} were skipped." if calls else ""
    rest = len(sweep.runs) - sweep.checked - sweep.skipped
    unchecked = f", and {rest} could not be checked" if rest else ""
    yield f"Checked {sweep.checked} of {len(sweep.runs)}, skipped {sweep.skipped}{unchecked}.{of_calls}"
    if counts["new"]:
        kept = "A trial records no baseline." if sweep.trial else "Each `new` run is recorded as a baseline."
        yield f"{kept} {_HOW_TO_CHECK}"
    if unverified := sum(run.unverified for run in sweep.runs):
        yield f"{counted(unverified, 'run')} passed only by an unverified baseline, which fails `--strict`."


def _row(run: RunResult) -> tuple[str, str, str | None]:
    return run.model, run.target, run.node or run.hardware


def _around_failures(runs: Sequence[RunResult]) -> list[RunResult]:
    """The part of the grid that is left when only the rows and paths with a failure are kept."""
    failed = [run for run in runs if run.verdict in _FAILURES]
    rows, paths = set(map(_row, failed)), {run.path for run in failed}
    return [run for run in runs if _row(run) in rows and run.path in paths]


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(
        f"{counts[verdict]} {verdict}" for verdict in (*VERDICTS, "unjudged") if counts.get(verdict)
    )


def _print_grid(runs: Sequence[RunResult]) -> None:
    paths = list(dict.fromkeys(run.path for run in runs))
    rows: dict[tuple[str, str, str | None], list[RunResult]] = defaultdict(list)
    for run in runs:
        rows[_row(run)].append(run)
    columns: dict[str, list[str | None]] = {
        "model": [group[0].model for group in rows.values()],
        "target": [group[0].target for group in rows.values()],
        "engine": [_engine(group) for group in rows.values()],
        "hardware": [
            next((r.hardware for r in group if r.engine_version), group[0].hardware)
            for group in rows.values()
        ],
        "node": [group[0].node for group in rows.values()],
    }
    # What every row shares is said once, above the grid.
    shared = [name for name, values in columns.items() if len(set(values)) == 1 and name != "target"]
    say(", ".join(str(columns[name][0]) for name in shared if name != "node" and columns[name][0]) + "\n")
    shown = [name for name in columns if name not in shared]
    print_table(
        [*shown, *paths, "mean KL", "max diff"],
        (
            [
                *(columns[name][index] for name in shown),
                *(_verdict(next((run for run in group if run.path == path), None)) for path in paths),
                *_distances(group),
            ]
            for index, group in enumerate(rows.values())
        ),
        optional=2,
    )
    if any(run.dequantised_mean_kl is not None for run in runs):
        say("For quantised weights, KL is the engine's own error, which is what was judged.", "dim")


def _distances(runs: Sequence[RunResult]) -> list[float | None]:
    """Mean KL and the largest difference. What quantising costs would say nothing about the verdict."""
    if own := [run.dequantised_mean_kl for run in runs if run.dequantised_mean_kl is not None]:
        return [max(own), None]
    columns = ([run.mean_kl for run in runs], [run.max_abs_diff for run in runs])
    return [max((value for value in each if value is not None), default=None) for each in columns]


def _engine(group: Sequence[RunResult]) -> str:
    return (
        f"{group[0].engine} {next((run.engine_version for run in group if run.engine_version), '')}".strip()
    )


def _verdict(run: RunResult | None) -> Text:
    return Text("") if run is None else verdict_cell(run.shown) + Text(f" #{run.run_id}", "not bold dim")


def _print_reasons(verdict: str, runs: Sequence[RunResult]) -> None:
    for group in grouped(runs):
        first = group[0]
        finding = f", finding {first.finding_id}" if first.finding_id else ""
        say(f"\n{verdict.capitalize()}{finding}: {extent(group)}", str(verdict_cell(verdict).style))
        say(f"  {first.reason}")
        for line in (first.log or "").splitlines()[-_LOG_LINES:]:
            say(f"  | {line}", "dim")
        if verdict in _FAILURES:
            say(f"  Details: farm show {first.run_id}", "dim")


def grouped(runs: Sequence[RunResult]) -> list[list[RunResult]]:
    """Runs that show one finding, or have one reason, together."""
    groups: dict[object, list[RunResult]] = defaultdict(list)
    for run in runs:
        groups[run.finding_id or run.reason].append(run)
    return list(groups.values())


def extent(runs: Sequence[RunResult]) -> str:
    return "; ".join(names([getattr(run, field) for run in runs]) for field in ("model", "target", "path"))


def _print_contest(contest: Contest) -> None:
    say(f"\n{contest.target} against {contest.against}: {contest.answer}.", "bold")
    for entry in contest.entries:
        style = str(verdict_cell(entry.change).style)
        heading = f"  {entry.change}, {counted(len(entry.runs), 'run')}: {entry.where}"
        if not entry.shown_by:
            say(f"{heading} ({entry.what})", style)
            continue
        first = entry.shown_by[0]
        say(heading + (f" (finding {first.finding_id})" if first.finding_id else ""), style)
        say(f"    {entry.what}")
        say(f"    Details: farm show {first.run_id}", "dim")


def explained_by(sweep: SweepResult, found: Sequence[Contest]) -> set[int]:
    """The runs whose faults those contests describe, on either side."""
    entries = [entry for contest in found for entry in contest.entries]
    shared = {
        (run.against, run.model, run.path) for e in entries if e.change == Change.BOTH for run in e.runs
    }
    others = (
        run
        for run in told_apart(sweep.runs)
        if (run.target, run.model, run.path) in shared and not run.against
    )
    return {run.run_id for run in (*others, *(run for entry in entries for run in entry.shown_by))}
