"""`farm status`."""

from collections import Counter
from typing import Annotated

import typer
from rich.text import Text

from farm.cli import options
from farm.cli.ci_files import write_markdown
from farm.cli.output import print_json, print_table, say, verdict_cell
from farm.cli.summary import print_sweep, tally
from farm.errors import BadInput
from farm.store.database import Database
from farm.store.migrate import open_database
from farm.store.outcomes import SweepSummary, recent_sweeps, sweep_result
from farm.store.stored_runs import sweep_runs
from farm.text import counted
from farm.verdict.words import VERDICTS


def run(
    sweep_id: Annotated[
        int | None,
        typer.Argument(parser=options.number, metavar="SWEEP", help="Show every run of this sweep."),
    ] = None,
    limit: Annotated[
        int, typer.Option(parser=options.number, metavar="N", help="How many sweeps to list.")
    ] = 20,
    markdown: options.Markdown = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    if markdown and sweep_id is None:
        raise BadInput(
            "--markdown writes one sweep's summary. Name it, as in `farm status 12 --markdown FILE`"
        )
    database = open_database(db)
    if sweep_id is None:
        _list(database, limit, as_json=as_json)
        return
    sweep = database.read(lambda connection: sweep_result(connection, sweep_id))
    if markdown:
        options.check_writable(markdown)
        write_markdown(markdown, [sweep])
    if as_json:
        print_json(sweep)
        return
    print_sweep(sweep, every_run=True)
    if sweep.state != "finished":
        say(f"The sweep is {sweep.state}, with {_done(database, sweep_id)}.", "bold")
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
