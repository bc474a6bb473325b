"""`farm submit`."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from farm.cli import ending, options
from farm.cli.bars import showing_progress
from farm.cli.dry_run import print_forecast
from farm.errors import BadInput, Exit
from farm.fleet.cluster import open_cluster
from farm.job import load_job
from farm.job.entries import Job
from farm.job.planner import plan_job
from farm.nightly.news import notify
from farm.plan import Plan
from farm.store.adoptions import adoptions_at
from farm.store.database import Database
from farm.store.migrate import open_database
from farm.sweep.driver import run_sweep
from farm.sweep.forecast import forecast
from farm.sweep.layout import check_disk

PLANNING = "finding the models, and hashing any weights that are new"


def run(
    files: Annotated[list[Path], typer.Argument(metavar="JOB", help="A job file, or - for standard input.")],
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Only say what would run, and the disk, memory and time it needs."),
    ] = False,
    trial: options.Trial = False,
    tag: options.Tags = None,
    gate: ending.Gate = False,
    strict: ending.Strict = False,
    junit: ending.Junit = None,
    markdown: options.Markdown = None,
    address: options.Address = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> Exit:
    tags = options.tags(tag)
    # Every file is checked before the first is run.
    jobs = [_read(file, db) for file in files]
    with showing_progress("finding the models" if dry_run else PLANNING):
        plans = [plan_job(job, peek=dry_run) for job in jobs]
    if dry_run:
        ending.check_gate(gate, plans)
        for plan in plans:
            print_forecast(plan, forecast(plan, db), as_json=as_json)
        return Exit.OK
    end = ending.Ending(as_json, gate, strict, junit, markdown)
    end.check(plans)
    run_plans(plans, end.show, db=db, address=address, trial=trial, tags=tags)
    return end.status


def run_plans(
    plans: Sequence[Plan],
    show: Callable[[Database, int], None],
    *,
    db: str | None,
    address: str | None,
    trial: bool = False,
    tags: Mapping[str, str] | None = None,
) -> None:
    """Runs each as a sweep, and gives `show` its number once it is judged."""
    with ExitStack() as stack:
        with showing_progress("opening the database and Ray"):
            database = open_database(db, create=True)
            for plan in plans:
                check_disk(database, plan)
            cluster = stack.enter_context(open_cluster(address))
        for plan in plans:
            with showing_progress() as progress:
                sweep_id = run_sweep(database, cluster, plan, progress, trial=trial, tags=tags or {})
            notify(database, sweep_id)
            show(database, sweep_id)


def _read(file: Path, db: str | None) -> Job:
    try:
        return load_job(file, partial(adoptions_at, db))
    except BadInput:
        if _names_a_model(file):
            raise BadInput(f"{file} is not a job file. To check a model, run: farm check {file}") from None
        raise


def _names_a_model(path: Path) -> bool:
    if os.path.exists(path):
        return path.suffix == ".gguf" or os.path.isfile(path / "config.json")
    like_a_hub_id = len(path.parts) == 2 and not os.path.isdir(path.parent)
    return path.suffix not in (".yaml", ".yml", ".json") and (like_a_hub_id or ":" in path.parts[0])
