"""A sweep at a glance: a grid of verdicts, then whatever needs a person's attention."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from rich.text import Text

from farm.cli.output import print_table, say, verdict_cell
from farm.results import RunResult, SweepResult
from farm.verdict.words import VERDICTS

_LOG_LINES = 8
_MOST_NAMES = 3


def print_sweep(sweep: SweepResult) -> None:
    say(f"Sweep {sweep.sweep_id}: {sweep.job}{' (trial)' if sweep.trial else ''}", "bold")
    _print_grid(sweep.runs)
    for verdict in ("regression", "error", "skipped"):
        _print_reasons(verdict, [run for run in sweep.runs if run.verdict == verdict])
    for note in sweep.notes:
        say(f"\nNote: {note}")
    state = "" if sweep.state == "finished" else f" The sweep is {sweep.state}."
    counts = Counter(run.verdict or "unjudged" for run in sweep.runs)
    say(f"\n{len(sweep.runs)} run{'s' * (len(sweep.runs) != 1)}: {tally(counts)}.{state}", "bold")


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(
        f"{counts[verdict]} {verdict}" for verdict in (*VERDICTS, "unjudged") if counts.get(verdict)
    )


def _print_grid(runs: Sequence[RunResult]) -> None:
    paths = list(dict.fromkeys(run.path for run in runs))
    rows: dict[tuple[str, str, str | None], list[RunResult]] = defaultdict(list)
    for run in runs:
        rows[run.model, run.target, run.node or run.hardware].append(run)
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
    return Text("") if run is None else verdict_cell(run.verdict) + Text(f" #{run.run_id}", "not bold dim")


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
        if verdict != "skipped":
            say(f"  More: farm show {first.run_id}", "dim")


def _names(values: Sequence[str]) -> str:
    names = list(dict.fromkeys(values))
    more = len(names) - _MOST_NAMES
    return ", ".join(names) if more <= 1 else f"{', '.join(names[:_MOST_NAMES])} and {more} more"
