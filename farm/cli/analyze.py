"""`farm analyze`."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import typer

from farm.cli import options
from farm.cli.bars import showing_progress
from farm.cli.output import print_json, say
from farm.cli.summary import print_sweep, tally
from farm.errors import BadInput, Exit
from farm.results import SweepResult
from farm.store.database import Database
from farm.store.judgements import judged_sweeps
from farm.store.migrate import open_database
from farm.store.outcomes import sweep_result
from farm.sweep.judge import judge_again
from farm.verdict.words import worst


def run(
    sweep: Annotated[
        int | None,
        typer.Argument(parser=options.number, metavar="SWEEP", help="By default all of them, oldest first."),
    ] = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> Exit:
    database = open_database(db)
    sweep_ids = database.read(judged_sweeps) if sweep is None else [sweep]
    if not sweep_ids:
        raise BadInput(f"{database} has no finished sweep to judge")
    results = analyze(database, sweep_ids, as_json=as_json)
    if sweep is not None and not as_json:
        print_sweep(results[0])
    # Each job's latest sweep says how things stand. Its older ones are history, and a trial is no part of it.
    counted = (each for each in results if sweep is not None or not each.trial)
    return worst({each.job: each.status() for each in sorted(counted, key=lambda e: e.sweep_id)}.values())


def analyze(database: Database, sweep_ids: Sequence[int], *, as_json: bool) -> list[SweepResult]:
    results = []
    for sweep_id in sweep_ids:
        read = partial(sweep_result, sweep_id=sweep_id)
        before = database.read(read)
        with showing_progress(f"judging sweep {sweep_id}"):
            judge_again(database, sweep_id)
        results.append(after := database.read(read))
        if as_json:
            print_json(after)
        else:
            changed = sum(old.shown != new.shown for old, new in zip(before.runs, after.runs, strict=True))
            counts = Counter(str(run.shown) for run in after.runs)
            say(f"Sweep {sweep_id} ({after.job}): {tally(counts)}; {changed} changed")
    return results
