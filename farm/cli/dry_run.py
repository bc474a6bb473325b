"""What `farm submit --dry-run` prints."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from farm.cli.output import duration, print_json, print_table, say, size
from farm.engines import READABLE, traits
from farm.plan import Cell, Plan
from farm.sweep.forecast import Forecast
from farm.text import counted, names


def print_forecast(plan: Plan, found: Forecast, *, as_json: bool) -> None:
    if as_json:
        print_json(_as_json(plan, found))
        return
    say(f"Dry run: {plan.name}\n", "bold")
    _print_runs(plan, found.cells)
    say("\nWhat it adds to the disk", "bold")
    print_table(
        None,
        [
            (size(found.storage_bytes), "database"),
            *((size(file.bytes), f"download: {file.name}") for file in found.downloads),
            *((size(file.bytes), f"cache: {file.name}") for file in found.cache),
            (size(found.disk_bytes), "in all"),
        ],
    )
    memory = found.estimate.reference_memory
    largest = max(memory, key=memory.__getitem__)
    say(f"\nMemory for the reference: about {size(memory[largest])} ({largest}).")
    say(f"Time: roughly {duration(found.seconds)} on {counted(found.cpus, 'core')}, not counting downloads.")
    if later := [cost for cost in found.estimate.signatures.values() if not cost.up_front]:
        tokens = sum(cost.tokens for cost in later)
        say(
            f"If runs fail, looking for the cause takes longer: the reference scores up to {tokens:,} tokens."
        )
    say(f"\nIt {'does not fit' if found.problems else 'fits'} this machine.", "bold")
    for problem in found.problems:
        say(f"  {problem}")
    for warning in _warnings(plan):
        say(f"\nWarning: {warning}", "yellow")


def _warnings(plan: Plan) -> Iterator[str]:
    for model in plan.models:
        method = model.reference.quantisation
        if method and method not in READABLE and traits(model.reference.target.engine).streams_weights:
            yield (
                f"{model.name} will have no reference, since the farm cannot read the quant_method "
                f"{method!r} of {model.reference.source.location}. Name an unquantised model in "
                "`reference: {source: ...}`."
            )


def _print_runs(plan: Plan, cells: Sequence[Cell]) -> None:
    rows: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    skipped: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        (skipped[cell.skip] if cell.skip else rows[cell.model, cell.target]).append(cell)
    tokens = {model.name: sum(len(prompt.ids) for prompt in model.prompts) for model in plan.models}
    print_table(
        ("model", "target", "paths", "tokens"),
        (
            (model, target, ", ".join(cell.path for cell in own), f"{tokens[model]:,}")
            for (model, target), own in rows.items()
        ),
    )
    say(f"\n{counted(sum(map(len, rows.values())), 'run')} on each kind of hardware.")
    for reason, own in skipped.items():
        where = "; ".join(names(getattr(cell, key) for cell in own) for key in ("model", "target", "path"))
        say(f"Skipped, {counted(len(own), 'run')} ({where}): {reason}")


def _as_json(plan: Plan, found: Forecast) -> dict[str, Any]:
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
        for cell in found.cells
    ]
    return {
        "job": plan.name,
        "runs": runs,
        "logits": found.estimate.logits,
        "storage_bytes": found.storage_bytes,
        "downloads": found.downloads,
        "cache": found.cache,
        "disk_bytes": found.disk_bytes,
        "reference_memory": found.estimate.reference_memory,
        "signatures": found.estimate.signatures,
        "seconds": round(found.seconds),
        "fits": not found.problems,
        "problems": found.problems,
        "warnings": list(_warnings(plan)),
    }
