"""`farm submit`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from farm.cli import ending, options
from farm.cli.bars import showing_progress
from farm.cli.output import counted, print_json, print_table, say, size
from farm.errors import Exit
from farm.fleet.cluster import open_cluster
from farm.job import load_job
from farm.job.estimate import estimate
from farm.job.planner import plan_job
from farm.nightly.news import notify
from farm.plan import Plan
from farm.store.adoptions import adoptions_at
from farm.store.migrate import open_database
from farm.sweep.driver import run_sweep
from farm.sweep.layout import check_disk


def run(
    jobs: Annotated[list[Path], typer.Argument(metavar="JOB", help="A job file, or - for standard input.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the runs, and their storage and memory.")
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
    plans = [plan_job(job) for job in [load_job(path, partial(adoptions_at, db)) for path in jobs]]
    if dry_run:
        ending.check_gate(gate, plans)
        for plan in plans:
            _preview(plan, as_json=as_json)
        return Exit.OK
    end = ending.Ending(as_json, gate, strict, junit, markdown)
    end.check(plans)
    database = open_database(db, create=True)
    for plan in plans:
        check_disk(database, plan)
    with open_cluster(address) as cluster:
        for plan in plans:
            with showing_progress() as progress:
                sweep_id = run_sweep(database, cluster, plan, progress, trial=trial, tags=tags)
            notify(database, sweep_id)
            end.show(database, sweep_id)
    return end.status


def _preview(plan: Plan, *, as_json: bool) -> None:
    cost = estimate(plan)
    models = {model.name: model for model in plan.models}
    runs = [
        {
            "model": cell.model,
            "target": cell.target,
            "path": cell.path,
            "prompts": len(cell.slots),
            "tokens": sum(len(models[cell.model].prompts[slot].ids) for slot in cell.slots),
            "skipped": cell.skip,
        }
        for cell in plan.cells
    ]
    if as_json:
        needs = {
            "logits": cost.logits,
            "storage_bytes": cost.stored_bytes,
            "reference_memory": cost.reference_memory,
            "signatures": cost.signatures,
        }
        print_json({"job": plan.name, "runs": runs} | needs)
        return
    say(f"Dry run: {plan.name}\n", "bold")
    print_table(runs[0], (run.values() for run in runs))
    largest = max(cost.reference_memory, key=cost.reference_memory.__getitem__)
    dtype = models[largest].reference.target.dtype or "float64"
    say(f"\n{counted(cost.runs, 'run')} on each kind of hardware, scoring {cost.logits:,} logits.")
    say(f"Storage: up to {size(cost.stored_bytes)}, of which references take {size(cost.reference_bytes)}.")
    say(f"Memory for the reference: about {size(cost.reference_memory[largest])} ({largest} in {dtype}).")
    for up_front, when in ((True, "once"), (False, "only if a run fails")):
        if costs := [each for each in cost.signatures.values() if each.up_front == up_front]:
            say(
                f"Signatures for {counted(len(costs), 'model')}, {when}: the reference scores "
                f"{sum(each.tokens for each in costs):,} more tokens, "
                f"and stores {size(sum(each.storage_bytes for each in costs))}."
            )
