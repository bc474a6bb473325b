"""`farm bundle`."""

import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from farm.bundle.intake import check, import_result, imported_as
from farm.bundle.pack import pack
from farm.bundle.result import open_result
from farm.cli import ending, options
from farm.cli.bars import showing_progress
from farm.cli.output import print_json, say, size
from farm.errors import Exit
from farm.fleet.cluster import open_cluster
from farm.job import load_job
from farm.job.planner import plan_job
from farm.nightly.news import notify
from farm.store.adoptions import adoptions_at
from farm.store.migrate import open_database
from farm.text import counted


def _pack(
    job: Annotated[Path, typer.Argument(metavar="JOB", help="A job file.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Such as job.pyz.")],
    as_json: options.Json = False,
    db: options.Db = None,
) -> Exit:
    with showing_progress("packing the job"):
        plan = plan_job(load_job(job, partial(adoptions_at, db)))
        options.check_writable(out)
        packed = pack(open_database(db, create=True), plan, out)
    if as_json:
        print_json({"job": plan.name, "file": out} | asdict(packed))
        return Exit.OK
    runs = counted(packed.runs, "run")
    say(f"Packed {runs} of {plan.name} into {out} ({size(out.stat().st_size)}).", "bold")
    if packed.models_needed:
        say(f"The other machine needs these models: {', '.join(packed.models_needed)}.")
    if packed.secrets_left_out:
        say(f"These values were left out, so set them there: {', '.join(packed.secrets_left_out)}.")
    say(f"On the other machine, run: python {out.name} --out RESULT")
    say("Then copy RESULT here, and run: farm bundle import RESULT")
    return Exit.OK


def _import(
    file: Annotated[Path, typer.Argument(metavar="RESULT", help="Written by `python FILE --out RESULT`.")],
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
    result = open_result(file)
    with result.file:
        database = open_database(db)
        checked = check(database, result)
        end = ending.Ending(as_json, gate, strict, junit, markdown)
        end.check([checked.plan])
        sweep_id = database.read(partial(imported_as, checked=checked, trial=trial))
        if sweep_id is None:
            with showing_progress() as progress, open_cluster(address) as cluster:
                sweep_id = import_result(database, cluster, checked, progress, trial=trial, tags=tags)
            notify(database, sweep_id)
        else:
            print(f"This result was imported before, as sweep {sweep_id}.", file=sys.stderr)
    end.show(database, sweep_id)
    return end.status


ACTIONS = {"pack": _pack, "import": _import}
