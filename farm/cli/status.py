"""`farm status`."""

import argparse
from collections import Counter

from rich.text import Text

from farm.cli import options
from farm.cli.ci_files import write_markdown
from farm.cli.output import counted, print_json, print_table, say, verdict_cell
from farm.cli.summary import print_sweep, tally
from farm.errors import BadInput
from farm.store.database import Database
from farm.store.migrate import open_database
from farm.store.outcomes import SweepSummary, recent_sweeps, sweep_result
from farm.store.records import sweep_runs
from farm.verdict.words import VERDICTS


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sweep", nargs="?", type=options.identifier, metavar="SWEEP", help="show every run of this sweep"
    )
    parser.add_argument(
        "--limit", type=options.identifier, default=20, metavar="N", help="sweeps to list (default: 20)"
    )
    options.add_json(parser)
    options.add_markdown(parser)


def run(args: argparse.Namespace) -> None:
    if args.markdown and args.sweep is None:
        raise BadInput(
            "--markdown writes one sweep's summary. Name it, as in `farm status 12 --markdown FILE`"
        )
    database = open_database(args.db)
    if args.sweep is None:
        _list(database, args.limit, as_json=args.json)
        return
    sweep = database.read(lambda connection: sweep_result(connection, args.sweep))
    if args.markdown:
        options.check_writable(args.markdown)
        write_markdown(args.markdown, [sweep])
    if args.json:
        print_json(sweep)
        return
    print_sweep(sweep, every_run=True)
    if sweep.state != "finished":
        say(f"The sweep is {sweep.state}, with {_done(database, args.sweep)}.", "bold")
        say("Runs get their verdicts together, once all of them are done.")


def _list(database: Database, limit: int, *, as_json: bool) -> None:
    sweeps = database.read(lambda connection: recent_sweeps(connection, limit))
    if as_json:
        print_json(sweeps)
    elif not sweeps:
        say(f"{database} has no sweeps yet. Start one with `farm submit JOB`.")
    else:
        print_table(
            ["sweep", "job", "started (UTC)", "state", "verdicts"],
            (
                [
                    sweep.sweep_id,
                    sweep.job + (" (trial)" if sweep.trial else ""),
                    sweep.started_at,
                    sweep.state,
                    _verdicts(sweep) if sweep.state == "finished" else _done(database, sweep.sweep_id),
                ]
                for sweep in sweeps
            ),
        )


def _verdicts(sweep: SweepSummary) -> Text:
    """In the colour of the most urgent."""
    counts = (
        Counter(sweep.verdicts) - Counter(sweep.accepted) + Counter(accepted=sum(sweep.accepted.values()))
    )
    return verdict_cell(next((verdict for verdict in VERDICTS if verdict in counts), None), tally(counts))


def _done(database: Database, sweep_id: int) -> str:
    runs = database.read(lambda connection: sweep_runs(connection, sweep_id))
    return f"{sum(run.state != 'pending' for run in runs)} of {counted(len(runs), 'run')} done"
