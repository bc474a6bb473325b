"""`farm check`."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from farm.cli import options
from farm.cli.answer import print_answer
from farm.cli.bars import showing_progress
from farm.cli.ending import Ending
from farm.cli.output import say
from farm.cli.submit import PLANNING, run_plans
from farm.errors import BadInput, Exit
from farm.job import job_from_dict
from farm.job.check_job import check_job
from farm.job.planner import plan_job
from farm.models.miniatures import is_quantised
from farm.store.adoptions import adoptions_at
from farm.store.database import Database
from farm.store.outcomes import sweep_result
from farm.store.stored_runs import sweep_runs

_NIGHTLY = {"schedule": "0 2 * * *"}


def run(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A hub id, a folder, a GGUF file, mini:ORG/MODEL or canary:NAME."
        ),
    ],
    engine: Annotated[
        list[str] | None,
        typer.Option(metavar="E", help="Such as vllm. May be repeated. By default, all that are installed."),
    ] = None,
    dtype: Annotated[
        str | None, typer.Option(metavar="D", help="Such as float32. By default, each engine's own choice.")
    ] = None,
    quant: Annotated[str | None, typer.Option(metavar="Q", help="For llama.cpp, such as q4_k_m.")] = None,
    device: Annotated[
        str | None, typer.Option(metavar="D", help="Such as cuda or vulkan. By default, cpu.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(
            metavar="U", help="Check this running server. Give its --engine, and --dtype or --quant."
        ),
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="JOB", help="Also write this check as a job file, to run nightly.")
    ] = None,
    address: options.Address = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> Exit:
    if save and os.path.exists(model):
        # A job's relative paths start at its own folder.
        model = os.path.abspath(model)
    job = check_job(model, engine or (), dtype=dtype, quant=quant, device=device, url=url)
    # The saved job has its file's name, so its first night carries on from this sweep.
    name = save.stem if save else f"check {model}"
    with showing_progress(PLANNING):
        plan = plan_job(job_from_dict(job | {"name": name}, Path.cwd(), "check", partial(adoptions_at, db)))
        sources = (each.source for each in plan.models if each.source.kind == "mini")
        unquantised = any(is_quantised(source.location, source.revision) for source in sources)
    if save:
        _save(save, job | _NIGHTLY)
    end = Ending(as_json)

    def show(database: Database, sweep_id: int) -> None:
        if not as_json:
            precisions = {
                run.id: run.precision for run in database.read(partial(sweep_runs, sweep_id=sweep_id))
            }
            result = database.read(partial(sweep_result, sweep_id=sweep_id))
            print_answer(result, precisions, unquantised=unquantised)
        end.show(database, sweep_id)

    run_plans([plan], show, db=db, address=address)
    if save and not as_json:
        say(f"\nSaved the job. `farm submit {save}` runs it again, and `farm scheduler {save}` nightly.")
    return end.status


def _save(file: Path, job: dict[str, Any]) -> None:
    options.check_writable(file)
    text = yaml.safe_dump(job, sort_keys=False, allow_unicode=True, width=110).encode()
    if file.exists() and file.read_bytes() != text:
        raise BadInput(f"--save: {file} exists, and holds something else. Name a new file")
    file.write_bytes(text)
