"""`farm status`."""

import argparse

from farm.cli import options
from farm.cli.output import print_json, print_table, say, verdict_cell
from farm.cli.summary import print_sweep, tally
from farm.store.migrate import open_database
from farm.store.outcomes import recent_sweeps, sweep_result
from farm.verdict.words import VERDICTS


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sweep", nargs="?", type=options.identifier, metavar="SWEEP", help="show this sweep's runs"
    )
    parser.add_argument(
        "--limit", type=options.identifier, default=20, metavar="N", help="sweeps to list (default: 20)"
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    database = open_database(args.db)
    if args.sweep is not None:
        result = database.read(lambda connection: sweep_result(connection, args.sweep))
        (print_json if args.json else print_sweep)(result)
        return
    sweeps = database.read(lambda connection: recent_sweeps(connection, args.limit))
    if args.json:
        print_json(sweeps)
    elif not sweeps:
        say(f"{database} has no sweeps yet. Start one with `farm submit JOB`.")
    else:
        print_table(
            ["sweep", "job", "started (UTC)", "state", "verdicts"],
            (
                [
                    sweep["sweep_id"],
                    sweep["job"] + (" (trial)" if sweep["trial"] else ""),
                    sweep["started_at"],
                    sweep["state"],
                    verdict_cell(
                        next((v for v in VERDICTS if v in sweep["verdicts"]), None), tally(sweep["verdicts"])
                    ),
                ]
                for sweep in sweeps
            ),
        )
