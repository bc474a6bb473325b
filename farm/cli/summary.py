"""A sweep's result: a grid of verdicts with the reasons for failures, or JUnit XML."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from rich.text import Text

from farm.cli.output import counted, print_table, say, verdict_cell
from farm.results import RunResult, SweepResult
from farm.text import printable
from farm.verdict.words import ACCEPTED, VERDICTS

_LOG_LINES = 8
_MOST_NAMES = 3
#: A longer grid would push its failures off a terminal of 24 lines, so only they are shown.
_MOST_ROWS = 12
_FAILURES = ("regression", "error")
_JUNIT_OUTCOMES = {"regression": "failure", "error": "error", None: "error", "skipped": "skipped"}


def print_sweep(sweep: SweepResult, *, every_run: bool = False) -> None:
    """Unless `every_run` is set, a large sweep shows its failures and counts the rest."""
    say(f"Sweep {sweep.sweep_id}: {sweep.job}{' (trial)' if sweep.trial else ''}", "bold")
    whole = every_run or len(set(map(_row, sweep.runs))) <= _MOST_ROWS
    shown = sweep.runs if whole else _around_failures(sweep.runs)
    if shown:
        _print_grid(shown)
    # A sweep that skipped every run exits 3, so it has to say why.
    explained = sweep.runs if all(run.shown == "skipped" for run in sweep.runs) else shown
    for verdict in (*_FAILURES, ACCEPTED, "skipped"):
        _print_reasons(verdict, [run for run in explained if run.shown == verdict])
    for note in sweep.notes:
        say(f"\nNote: {note}")
    counts = Counter(run.shown or "unjudged" for run in sweep.runs)
    say(f"\n{counted(len(sweep.runs), 'run')}: {tally(counts)}.", "bold")
    if hidden := len(sweep.runs) - len(shown):
        say(f"Not shown: {counted(hidden, 'run')} that did not fail. See all: farm status {sweep.sweep_id}")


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
                max((run.mean_kl for run in group if run.mean_kl is not None), default=None),
                max((run.max_abs_diff for run in group if run.max_abs_diff is not None), default=None),
            ]
            for index, group in enumerate(rows.values())
        ),
        optional=2,
    )


def _engine(group: Sequence[RunResult]) -> str:
    return (
        f"{group[0].engine} {next((run.engine_version for run in group if run.engine_version), '')}".strip()
    )


def _verdict(run: RunResult | None) -> Text:
    return Text("") if run is None else verdict_cell(run.shown) + Text(f" #{run.run_id}", "not bold dim")


def _print_reasons(verdict: str, runs: Sequence[RunResult]) -> None:
    groups: dict[object, list[RunResult]] = defaultdict(list)
    for run in runs:
        groups[run.finding_id or run.reason].append(run)
    for group in groups.values():
        first = group[0]
        where = "; ".join(
            _names([getattr(run, field) for run in group]) for field in ("model", "target", "path")
        )
        finding = f", finding {first.finding_id}" if first.finding_id else ""
        say(f"\n{verdict.capitalize()}{finding}: {where}", str(verdict_cell(verdict).style))
        say(f"  {first.reason}")
        for line in (first.log or "").splitlines()[-_LOG_LINES:]:
            say(f"  | {line}", "dim")
        if verdict in _FAILURES:
            say(f"  Details: farm show {first.run_id}", "dim")


def _names(values: Sequence[str]) -> str:
    names = list(dict.fromkeys(values))
    more = len(names) - _MOST_NAMES
    return ", ".join(names) if more <= 1 else f"{', '.join(names[:_MOST_NAMES])} and {more} more"


def write_junit(path: Path, sweeps: Sequence[SweepResult], *, strict: bool) -> None:
    """A suite for each sweep, and a case for each run."""
    root = Element("testsuites")
    for sweep in sweeps:
        suite = SubElement(root, "testsuite", name=printable(sweep.job), id=str(sweep.sweep_id))
        for run in sweep.runs:
            outcome = "error" if strict and run.verdict == "new" else _JUNIT_OUTCOMES.get(run.verdict)
            _add_case(suite, run, outcome)
        suite.set("tests", str(len(sweep.runs)))
        for tag, attribute in (("failure", "failures"), ("error", "errors"), ("skipped", "skipped")):
            suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _add_case(suite: Element, run: RunResult, outcome: str | None) -> None:
    name = printable(f"{run.target} {run.path} on {run.hardware or 'no node'}")
    case = SubElement(suite, "testcase", classname=printable(run.model), name=name)
    if outcome:
        SubElement(case, outcome, message=printable(run.reason or "")).text = printable(
            run.log or "", lines=True
        )
    SubElement(case, "system-out").text = printable(
        f"run {run.run_id} on {run.node}: {run.shown}; {run.reason}"
    )
